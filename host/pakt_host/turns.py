"""One request at a time on each account, but for exits. This only saves work: the witness is what orders them.

A request keeps its turn while it waits for the venue, so an exit waits for none but an earlier try of itself.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator

from pakt_host.job import Failed, Job
from pakt_proto.faults import Code, Fault

_PATIENCE_SECS = 1.0
# A retry of the request under way waits for its answer.
_RETRY_PATIENCE_SECS = 30.0


class Turns:
    def __init__(self) -> None:
        self._under_way: dict[bytes, bytes] = {}
        self._changed = threading.Condition(threading.Lock())

    def run(self, jobs: list[Job], work: Callable[[list[Job]], None], most_secs: float = math.inf) -> None:
        """Calls `work` on rounds of jobs, no two of a round on one account, each account's in order.

        `most_secs` shortens the wait for other callers' turns.
        """
        waiting_since = 0.0
        while jobs:
            with self._changed:
                taken, jobs = self._take(jobs)
                if not taken:
                    waiting_since = waiting_since or time.monotonic()
                    self._changed.wait(_PATIENCE_SECS / 4)
                    jobs = list(self._still_patient(jobs, time.monotonic() - waiting_since, most_secs))
                    continue
            try:
                work(taken)
            finally:
                with self._changed:
                    for job in taken:
                        del self._under_way[_turn_of(job)]
                    self._changed.notify_all()

    def _take(self, jobs: list[Job]) -> tuple[list[Job], list[Job]]:
        taken, left = [], []
        accounts_seen = set()
        for job in jobs:
            if job.account_id in accounts_seen or _turn_of(job) in self._under_way:
                left.append(job)
            else:
                self._under_way[_turn_of(job)] = job.request_hash
                taken.append(job)
            accounts_seen.add(job.account_id)
        return taken, left

    def _still_patient(self, jobs: list[Job], waited_secs: float, most_secs: float) -> Iterator[Job]:
        for job in jobs:
            holder = self._under_way.get(_turn_of(job))
            is_retry = holder == job.request_hash
            patience_secs = _RETRY_PATIENCE_SECS if is_retry else _PATIENCE_SECS
            if holder is None or waited_secs < min(patience_secs, most_secs):
                yield job
            elif is_retry:
                message = "the same request is still under way; retry it unchanged"
                job.state = Failed(Fault(Code.RECOVERY_REQUIRED, message))
            else:
                message = "another request is under way on this account; this one started nothing"
                job.state = Failed(Fault(Code.ACCOUNT_PROOF_IN_PROGRESS, message))


def _turn_of(job: Job) -> bytes:
    return job.request_hash if job.is_exit else job.account_id
