"""One deployment's record at the witness, and what it means for a job."""

from collections.abc import Callable

from pakt_host.batcher import Batcher
from pakt_host.job import Answered, Failed, Job, Ready, Snapshot
from pakt_host.upstream import CredentialRefused
from pakt_proto import identity, typed_data
from pakt_proto.faults import Code, Fault
from pakt_proto.rpc.services import Reply, Request, Witness
from pakt_proto.signing import recover_address
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.deployment_pb2 import Deployment
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.receipt_pb2 import ReceiptInputs
from pakt_service.caches import Cache

_CACHED_STATES = 100_000


class WitnessLink:
    def __init__(self, witness: Witness, deployment: Deployment) -> None:
        self.deployment_id = identity.deployment_id(deployment)
        # As of the witness's last answer to a job.
        self.epoch = 0
        self._witness = witness
        self._deployment = deployment
        self._states: Cache[bytes, bytes] = Cache(_CACHED_STATES)
        self._lookups = Batcher(self._read)

    def ask(self, method: Callable[[Request], Reply], request: Request) -> Reply:
        """Registers the deployment first, if the witness does not know it."""
        try:
            return method(request)
        except Fault as fault:
            if fault.code != Code.NOT_FOUND:
                raise
        self._witness.RegisterDeployment(rpc.RegisterDeploymentRequest(deployment=self._deployment))
        return method(request)

    def read_accounts(self, *lookups: rpc.AccountLookup) -> rpc.ReadAccountsResponse:
        request = rpc.ReadAccountsRequest(deployment_id=self.deployment_id, lookups=lookups)
        return self.ask(self._witness.ReadAccounts, request)

    def open_commits(self, sealed_commits: bytes) -> rpc.OpenCommitsResponse:
        request = rpc.OpenCommitsRequest(deployment_id=self.deployment_id, sealed_commits=sealed_commits)
        return self.ask(self._witness.OpenCommits, request)

    def recall(self, jobs: list[Job]) -> None:
        """Jobs that commit may start from the cache, because the witness refuses an outdated commit."""
        unknown = []
        for job in jobs:
            if sealed_state := self._states.get(job.account_id):
                job.state = Ready(Snapshot(sealed_state, is_cached=True))
            else:
                unknown.append(job)
        self.look_up(unknown)

    def latest(self, job: Job, snapshot: Snapshot) -> Snapshot:
        """An exit may have changed the account while this job waited."""
        sealed_state = self._states.get(job.account_id) if job.commits else None
        if sealed_state and sealed_state != snapshot.sealed_state:
            return Snapshot(sealed_state, is_cached=True)
        return snapshot

    def look_up(self, jobs: list[Job]) -> None:
        """Makes each job Ready with its account's latest state, unless the witness's record ends it."""
        if jobs:
            self._lookups.run(jobs)

    def _read(self, jobs: list[Job]) -> None:
        try:
            response = self.read_accounts(*map(_lookup, jobs))
        except Fault as fault:
            if isinstance(fault, CredentialRefused) and len(jobs) > 1:
                # One account outside the credential's scope must not fail those that shared its call.
                self._read(jobs[: len(jobs) // 2])
                self._read(jobs[len(jobs) // 2 :])
                return
            for job in jobs:
                job.state = Failed(fault)
            return
        self.epoch = response.epoch
        for job, stored in zip(jobs, response.accounts, strict=True):
            if not stored.sealed_state:
                self._states.pop(job.account_id)
            elif job.commits:
                self._states.put(job.account_id, stored.sealed_state)
            job.state = self._state_from(stored, job)

    def commit(self, jobs: dict[Job, Snapshot], sealed_commits: bytes) -> None:
        """Has the witness store the enclave's decisions, and so open their answers."""
        try:
            response = self.open_commits(sealed_commits)
        except Fault as fault:
            if fault.code in (Code.UNAVAILABLE, Code.INTERNAL):
                fault = Fault(Code.RECOVERY_REQUIRED, f"retry unchanged to learn the answer: {fault.message}")
            for job, snapshot in jobs.items():
                self._states.pop(job.account_id)
                job.meet_fault(snapshot, fault)
            return
        self.epoch = response.epoch
        for job, result in zip(jobs, response.results, strict=True):
            if sealed_state := result.sealed_state:
                self._states.put(job.account_id, sealed_state)
            if result.HasField("fault"):
                job.meet_fault(jobs[job], Fault.from_message(result.fault))
            elif answer := result.answer:
                job.state = Answered(answer, replayed=not sealed_state)

    def _state_from(self, stored: rpc.StoredAccount, job: Job) -> Ready | Answered | Failed:
        if stored.record.answer:
            return self._replay(stored, job)
        if stored.archived:
            message = "this request was answered, and its receipt has been archived"
            return Failed(Fault(Code.RECEIPT_ARCHIVED, message))
        if not stored.active and not job.step.HasField("activation"):
            voided = "was disabled or voided; the owner must activate one"
            why = voided if stored.sealed_state else "was never activated"
            return Failed(Fault(Code.PAKT_NOT_ACTIVE, f"this account's Pakt {why}"))
        activation = stored.activation if stored.HasField("activation") else None
        return Ready(Snapshot(stored.sealed_state, is_cached=False, activation=activation))

    def _replay(self, stored: rpc.StoredAccount, job: Job) -> Answered | Failed:
        if job.step.HasField("proposal"):
            proposer = self._signer(ReceiptInputs.FromString(stored.record.inputs).proposal)
            if proposer and proposer != self._signer(job.step.proposal):
                message = f"the request is not signed by the proposer 0x{proposer.hex()}"
                return Failed(Fault(Code.INVALID_SIGNATURE, message))
        return Answered(stored.record.answer, replayed=True)

    def _signer(self, proposal: Proposal) -> bytes | None:
        digest = typed_data.proposal(self.deployment_id, proposal).digest()
        return recover_address(digest, proposal.proposer_signature)


def _lookup(job: Job) -> rpc.AccountLookup:
    return rpc.AccountLookup(
        account_id=job.account_id, request_hash=job.request_hash, with_activation=job.step.HasField("context")
    )
