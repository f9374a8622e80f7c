"""A queue for the enclave or the witness. Jobs that arrive together share a round trip, and a lone one never waits."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pakt_host.job import Job

# A batch's time is what the next exit waits, so it is well below what the enclave would take.
_MAX_JOBS = 128
# While exits wait, other jobs get this much of each batch: enough that a flood of exits starves nobody.
_OTHERS_BESIDE_EXITS = 8
# One batch can be in the enclave while another is at the witness.
_LANES = 2


class _Ticket:
    """One caller's jobs."""

    __slots__ = ("done", "error", "unfinished")

    def __init__(self, jobs: int) -> None:
        self.unfinished = jobs
        self.error: BaseException | None = None
        # Held until the last is finished.
        self.done = threading.Lock()
        self.done.acquire()


class _Entry(NamedTuple):
    job: Job
    ticket: _Ticket


class _FairQueue:
    """Tenants take turns, one job each."""

    def __init__(self) -> None:
        self._by_tenant: dict[str, deque[_Entry]] = {}

    def add(self, entry: _Entry) -> None:
        self._by_tenant.setdefault(entry.job.tenant.name, deque()).append(entry)

    def take(self, most: int, committing: set[bytes]) -> list[_Entry]:
        """Passes over commits on the accounts in `committing`, and adds the accounts of those that it takes."""
        taken: list[_Entry] = []
        passed_over = []
        while self._by_tenant and len(taken) < most:
            tenant = next(iter(self._by_tenant))
            waiting = self._by_tenant.pop(tenant)
            entry = waiting.popleft()
            if waiting:
                self._by_tenant[tenant] = waiting
            if not entry.job.commits:
                taken.append(entry)
            elif entry.job.account_id in committing:
                passed_over.append(entry)
            else:
                committing.add(entry.job.account_id)
                taken.append(entry)
        for entry in reversed(passed_over):
            self._by_tenant.setdefault(entry.job.tenant.name, deque()).appendleft(entry)
        return taken


class Batcher:
    """Exits go first. No account has two commits under way, since the witness would refuse the second."""

    def __init__(self, work: Callable[[list[Job]], None]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._exits = _FairQueue()
        self._others = _FairQueue()
        self._committing: set[bytes] = set()
        self._free_lanes = _LANES
        self._helpers = ThreadPoolExecutor(_LANES, "batcher")

    def run(self, jobs: list[Job]) -> None:
        """A caller who finds a lane free does the work of all who wait, until its own is done."""
        ticket = _Ticket(len(jobs))
        with self._lock:
            for job in jobs:
                (self._exits if job.goes_first else self._others).add(_Entry(job, ticket))
            batch = self._next_batch()
        while batch and ticket.unfinished:
            batch = self._work_on(batch)
        if batch:
            self._helpers.submit(self._drain, batch)
        ticket.done.acquire()
        if ticket.error:
            raise ticket.error

    def _drain(self, batch: list[_Entry]) -> None:
        while batch:
            batch = self._work_on(batch)

    def _work_on(self, batch: list[_Entry]) -> list[_Entry]:
        """Returns the lane's next batch."""
        try:
            self._work([entry.job for entry in batch])
        except BaseException as error:
            for entry in batch:
                entry.ticket.error = error
        with self._lock:
            for job, ticket in batch:
                if job.commits:
                    self._committing.remove(job.account_id)
                ticket.unfinished -= 1
                if not ticket.unfinished:
                    ticket.done.release()
            self._free_lanes += 1
            return self._next_batch()

    def _next_batch(self) -> list[_Entry]:
        """Takes a lane, unless it returns nothing."""
        if not self._free_lanes:
            return []
        batch = self._exits.take(_MAX_JOBS - _OTHERS_BESIDE_EXITS, self._committing)
        batch += self._others.take(_OTHERS_BESIDE_EXITS if batch else _MAX_JOBS, self._committing)
        if batch:
            self._free_lanes -= 1
        return batch
