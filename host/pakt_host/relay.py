"""Carries requests between enclave, attestor and witness until each has an answer or a fault.

Nothing here is trusted: a mistake in it can lose availability, never a promise.
"""

from collections.abc import Callable
from typing import Any

from pakt_host.batcher import Batcher
from pakt_host.evidence import EvidenceCache
from pakt_host.job import Job
from pakt_host.recent import Recent
from pakt_host.supervisor import EnclaveLink
from pakt_host.turns import Turns
from pakt_proto import identity, typed_data
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import MAX_BATCH, MAX_FRAME_BYTES
from pakt_proto.signing import recover_address
from pakt_proto.v1 import witness_service_pb2 as witness_rpc
from pakt_proto.v1.deployment_pb2 import Deployment
from pakt_proto.v1.enclave_pb2 import EnclaveRequest
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.receipt_pb2 import ReceiptInputs

# A cold account takes three rounds, a refresh one more, and a race with another host a few.
_MAX_ROUNDS = 10
_CACHED_STATES = 100_000
# Far below a frame's limit, so that one caller's bulk never fails a neighbour's request.
_MAX_SHARED_BYTES = MAX_FRAME_BYTES // 8


class Relay:
    """`attestor` and `witness` have a method per RPC: a Remote, or the service itself."""

    def __init__(
        self, enclave: EnclaveLink, deployment: Deployment, attestor: Any, witness: Any, clock: Clock
    ) -> None:
        self.deployment_id = identity.deployment_id(deployment)
        self._enclave, self._deployment, self._witness, self._clock = enclave, deployment, witness, clock
        self._evidence = EvidenceCache(attestor, clock)
        self._states: Recent[bytes] = Recent(_CACHED_STATES)
        self._turns = Turns()
        # Two lanes: one batch can be in the enclave while another is at the witness.
        self._batcher = Batcher(self._pass_through, lanes=2, max_items=MAX_BATCH)
        self._epoch = 0

    def commit(self, jobs: list[Job]) -> None:
        self._turns.run(jobs, self._finish)

    def inspect(self, job: Job) -> None:
        """For a step that commits nothing, and so needs no turn."""
        self._finish([job])

    def ask_witness(self, rpc: Callable[[Any], Any], request: Any) -> Any:
        """Registers the deployment first, if the witness does not know it."""
        try:
            return rpc(request)
        except Fault as fault:
            if fault.code != Code.NOT_FOUND:
                raise
        self._witness.RegisterDeployment(witness_rpc.RegisterDeploymentRequest(deployment=self._deployment))
        return rpc(request)

    def _finish(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.sealed_state = self._states.get(job.account_id) if job.request_hash else None
        for _ in range(_MAX_ROUNDS):
            self._look_up([job for job in jobs if job.sealed_state is None])
            if ready := [job for job in jobs if not job.finished]:
                self._batcher.run(ready)
            jobs = [job for job in ready if not job.answer and job.reply is None]
            if not jobs:
                return
            self._gather_evidence([job for job in jobs if job.needs])
            self._reconsider([job for job in jobs if job.fault])
            jobs = [job for job in jobs if not job.finished]
        for job in jobs:
            problem = next((need.problem for need in job.needs if need.problem), "evidence kept changing")
            busy = Fault(
                Code.ACCOUNT_PROOF_IN_PROGRESS, "other hosts kept changing this account; nothing was signed"
            )
            job.fault = Fault(Code.EVIDENCE_UNAVAILABLE, problem) if job.needs else busy

    def _pass_through(self, jobs: list[Job]) -> None:
        """Once through the enclave, and through the witness with whatever it committed."""
        request = EnclaveRequest()
        batch = request.batch
        batch.time_ms, batch.epoch = self._clock(), self._epoch
        for job in jobs:
            job.needs, job.step.sealed_state = (), job.sealed_state or b""
            batch.steps.append(job.step)
        at_hand = self._evidence.for_batch(jobs, batch.time_ms)
        batch.queries.extend(at_hand)
        batch.evidence.extend(at_hand.values())
        if len(jobs) > 1 and request.ByteSize() > _MAX_SHARED_BYTES:
            self._pass_through(jobs[: len(jobs) // 2])
            self._pass_through(jobs[len(jobs) // 2 :])
            return
        try:
            result = self._enclave.call(request).batch
        except Fault as fault:
            _fail(jobs, fault)
            return

        uncommitted = result.results
        for index, reply in uncommitted.items():
            job = jobs[index]
            if reply.HasField("fault"):
                job.fault = Fault.from_message(reply.fault)
                if job.fault.code == Code.EVIDENCE_UNAVAILABLE:
                    self._evidence.forget(job)
            elif reply.needs:
                job.needs = reply.needs
            else:
                job.reply = reply
        if committed := [job for index, job in enumerate(jobs) if index not in uncommitted]:
            self._open_commits(committed, result.sealed_commits)

    def _open_commits(self, jobs: list[Job], sealed_commits: bytes) -> None:
        request = witness_rpc.OpenCommitsRequest(
            deployment_id=self.deployment_id, sealed_commits=sealed_commits
        )
        try:
            response = self.ask_witness(self._witness.OpenCommits, request)
        except Fault as fault:
            for job in jobs:
                self._states.pop(job.account_id, None)
            if fault.code in (Code.UNAVAILABLE, Code.INTERNAL):
                fault = Fault(Code.RECOVERY_REQUIRED, f"retry unchanged to learn the answer: {fault.message}")
            _fail(jobs, fault)
            return
        self._epoch = response.epoch
        for job, result in zip(jobs, response.results, strict=True):
            job.answer = result.answer
            if state := result.sealed_state:
                self._states.put(job.account_id, state)
            elif result.HasField("fault"):
                job.fault = Fault.from_message(result.fault)
            else:
                job.replayed = True

    def _gather_evidence(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._evidence.offer_cached(job)
        jobs = [job for job in jobs if job.needs]
        # A retry, or a request under a disabled Pakt, should not wait for the venue or spend its budget.
        self._look_up([job for job in jobs if not job.looked_up])
        if jobs := [job for job in jobs if not job.finished]:
            self._evidence.fetch(jobs)

    def _reconsider(self, jobs: list[Job]) -> None:
        """A fault stands only if the witness has no stored answer, and the state behind it was the latest."""
        jobs = [
            job for job in jobs if job.request_hash and job.fault and job.fault.code != Code.RECOVERY_REQUIRED
        ]
        before = [(job.fault, job.sealed_state, self._epoch) for job in jobs]
        _fail(jobs, None)
        self._look_up(jobs)
        for job, (fault, state, epoch) in zip(jobs, before, strict=True):
            assert fault
            outdated = (state, epoch) != (job.sealed_state, self._epoch) or fault.code == Code.STATE_CONFLICT
            if not job.finished and not outdated:
                job.fault = fault

    def _look_up(self, jobs: list[Job]) -> None:
        """Reads each account's latest state, and ends the jobs that the witness's record settles."""
        if not jobs:
            return
        request = witness_rpc.ReadAccountsRequest(deployment_id=self.deployment_id)
        for job in jobs:
            wants_activation = job.step.HasField("context")
            request.lookups.add(
                account_id=job.account_id, request_hash=job.request_hash, with_activation=wants_activation
            )
        try:
            response = self.ask_witness(self._witness.ReadAccounts, request)
        except Fault as fault:
            _fail(jobs, fault)
            return
        self._epoch = response.epoch
        for job, stored in zip(jobs, response.accounts, strict=True):
            job.sealed_state, job.looked_up = stored.sealed_state, True
            if job.request_hash and stored.sealed_state:
                self._states.put(job.account_id, stored.sealed_state)
            if stored.HasField("activation"):
                job.activation = stored.activation
            if stored.record.answer:
                self._replay(
                    job, stored.record.answer, ReceiptInputs.FromString(stored.record.inputs).proposal
                )
            elif stored.archived:
                job.fault = Fault(
                    Code.RECEIPT_ARCHIVED, "this request was answered, and its receipt has been archived"
                )
            elif not stored.active and not job.step.HasField("activation"):
                why = (
                    "was disabled or voided; the owner must activate one"
                    if stored.sealed_state
                    else "was never activated"
                )
                job.fault = Fault(Code.PAKT_NOT_ACTIVE, f"this account's Pakt {why}")

    def _replay(self, job: Job, answer: bytes, original: Proposal) -> None:
        proposer = self._signer(original) if job.step.HasField("proposal") else None
        if proposer and proposer != self._signer(job.step.proposal):
            job.fault = Fault(
                Code.INVALID_SIGNATURE, f"the request is not signed by the proposer 0x{proposer.hex()}"
            )
        else:
            job.answer, job.replayed = answer, True

    def _signer(self, proposal: Proposal) -> bytes | None:
        return recover_address(
            typed_data.proposal(self.deployment_id, proposal).digest(), proposal.proposer_signature
        )


def _fail(jobs: list[Job], fault: Fault | None) -> None:
    for job in jobs:
        job.fault = fault
