"""Carries jobs between enclave, attestor and witness until each has an answer or a fault.

Nothing here is trusted: a mistake in it can lose availability, never a promise.
"""

from collections.abc import Iterable
from functools import partial
from typing import TypeVar

from pakt_host.batcher import Batcher
from pakt_host.evidence import EvidenceCache
from pakt_host.job import ENDS, Doubted, Failed, Inspected, Job, NeedsEvidence, Ready, Snapshot, State
from pakt_host.patience import BESIDE_EXITS_SECS, Background, Patience
from pakt_host.supervisor import EnclaveLink
from pakt_host.turns import Turns
from pakt_host.witness_link import WitnessLink
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import MAX_FRAME_BYTES
from pakt_proto.rpc.services import Attestor
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, StepResult

# A cold account takes three rounds, a refresh one more, and a race with another host a few.
_MAX_ROUNDS = 10
# Far below a frame's limit, so that one caller's bulk never fails a neighbour's request.
_MAX_SHARED_BYTES = MAX_FRAME_BYTES // 8

_State = TypeVar("_State", bound=State)


class Relay:
    def __init__(self, enclave: EnclaveLink, attestor: Attestor, witness: WitnessLink, clock: Clock) -> None:
        self._enclave, self._witness, self._clock = enclave, witness, clock
        self._evidence = EvidenceCache(attestor, clock)
        self._turns = Turns()
        self._batcher = Batcher(self._decide)
        self._background = Background()

    def commit(self, jobs: list[Job]) -> None:
        """Leaves each job Answered or Failed."""
        if any(job.is_exit for job in jobs) and not all(job.is_exit for job in jobs):
            self._turns.run(jobs, partial(self._exits_first, Patience(self._background)), BESIDE_EXITS_SECS)
        else:
            self._turns.run(jobs, self._take_turn)

    def inspect(self, job: Job) -> None:
        """Leaves it Inspected or Failed. It commits nothing, and so needs no turn."""
        self._witness.look_up([job])
        self._finish([job])

    def _take_turn(self, jobs: list[Job]) -> None:
        self._witness.recall(jobs)
        self._finish(jobs)

    def _exits_first(self, patience: Patience, jobs: list[Job]) -> None:
        self._witness.recall(jobs)
        self._finish([job for job in jobs if job.is_exit])
        self._finish([job for job in jobs if not job.is_exit], patience)

    def _finish(self, jobs: list[Job], patience: Patience | None = None) -> None:
        for _ in range(_MAX_ROUNDS):
            if ready := [job for job in jobs if isinstance(job.state, Ready)]:
                self._batcher.run(ready)
            jobs = [job for job in ready if not isinstance(job.state, ENDS)]
            if not jobs:
                return
            self._gather_evidence(_that_are(NeedsEvidence, jobs), patience)
            self._reconsider(_that_are(Doubted, jobs))
        for job, state in _that_are(Ready, jobs).items():
            job.state = Failed(_out_of_rounds(state))

    def _decide(self, jobs: list[Job]) -> None:
        """Ready jobs go once through the enclave, and through the witness with whatever it committed."""
        snapshots = {
            job: self._witness.latest(job, ready.snapshot) for job, ready in _that_are(Ready, jobs).items()
        }
        request = self._batch(snapshots)
        if len(jobs) > 1 and request.ByteSize() > _MAX_SHARED_BYTES:
            self._decide(jobs[: len(jobs) // 2])
            self._decide(jobs[len(jobs) // 2 :])
            return
        try:
            result = self._enclave.call(request).batch
        except Fault as fault:
            for job, snapshot in snapshots.items():
                job.meet_fault(snapshot, fault)
            return
        # Only the steps that committed nothing have a reply in the clear.
        for index, reply in result.results.items():
            self._take_reply(jobs[index], snapshots.pop(jobs[index]), reply)
        if snapshots:
            self._witness.commit(snapshots, result.sealed_commits)

    def _batch(self, snapshots: dict[Job, Snapshot]) -> EnclaveRequest:
        request = EnclaveRequest()
        batch = request.batch
        batch.time_ms = self._clock()
        batch.epoch = self._witness.epoch
        for job, snapshot in snapshots.items():
            job.step.sealed_state = snapshot.sealed_state
            batch.steps.append(job.step)
        at_hand = self._evidence.for_batch(snapshots, batch.time_ms)
        batch.queries.extend(at_hand)
        batch.evidence.extend(at_hand.values())
        return request

    def _take_reply(self, job: Job, snapshot: Snapshot, reply: StepResult) -> None:
        if reply.HasField("fault"):
            fault = Fault.from_message(reply.fault)
            if fault.code == Code.EVIDENCE_UNAVAILABLE:
                self._evidence.forget(job)
            job.meet_fault(snapshot, fault)
        elif reply.needs:
            job.state = NeedsEvidence(snapshot, reply.needs)
        else:
            job.state = Inspected(reply, snapshot.activation)

    def _gather_evidence(self, needy: dict[Job, NeedsEvidence], patience: Patience | None) -> None:
        """Makes each job Ready again: from the cache if it can, and otherwise from the attestor."""
        unmet = {}
        for job, state in needy.items():
            job.state = Ready(state.snapshot)
            if needs := self._evidence.offer_cached(job, state.needs):
                unmet[job] = needs
        # A retry, or a request under a disabled Pakt, should not wait for the venue or spend its budget.
        self._witness.look_up([job for job in unmet if needy[job].snapshot.is_cached])
        for job, failed in _that_are(Failed, unmet).items():
            job.meet_fault(needy[job].snapshot, failed.fault)
        waiting = _that_are(Ready, unmet)
        faults = self._evidence.fetch({job: unmet[job] for job in waiting}, patience)
        for job, ready in waiting.items():
            if job in faults:
                job.meet_fault(ready.snapshot, faults[job])
            else:
                job.state = Ready(ready.snapshot, just_fetched=unmet[job])

    def _reconsider(self, doubted: dict[Job, Doubted]) -> None:
        """A fault stands only if the witness has no stored answer, and the state behind it was the latest."""
        epoch = self._witness.epoch
        self._witness.look_up(list(doubted))
        for job, ready in _that_are(Ready, doubted).items():
            snapshot, fault = doubted[job].snapshot, doubted[job].fault
            was_latest = snapshot.sealed_state == ready.snapshot.sealed_state and epoch == self._witness.epoch
            if was_latest and fault.code != Code.STATE_CONFLICT:
                job.state = Failed(fault)


def _that_are(kind: type[_State], jobs: Iterable[Job]) -> dict[Job, _State]:
    return {job: job.state for job in jobs if isinstance(job.state, kind)}


def _out_of_rounds(ready: Ready) -> Fault:
    if ready.just_fetched:
        problems = (need.problem for need in ready.just_fetched if need.problem)
        return Fault(Code.EVIDENCE_UNAVAILABLE, next(problems, "evidence kept changing"))
    return Fault(Code.ACCOUNT_PROOF_IN_PROGRESS, "other hosts kept changing this account; nothing was signed")
