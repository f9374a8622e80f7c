"""A fact from the venue, how long it lasts, and the merging of concurrent reads of it."""

import time
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

from pakt_attestor.evidence import Call, next_ticket, unavailable
from pakt_proto.faults import Code, Fault, invalid

T = TypeVar("T")


@dataclass(frozen=True)
class Lifetimes:
    """How long each fact is served after its read began. Zero reads it again for every call."""

    marks_ms: int = 3_000
    positions_ms: int = 3_000
    orders_ms: int = 30_000
    settings_ms: int = 60_000
    mode_ms: int = 60_000
    fees_ms: int = 600_000
    # The list of dexes, and the names and lots that accounts are read with.
    listings_ms: int = 600_000
    # A market's margin tiers, funding and the rest, while its mark comes from elsewhere.
    terms_ms: int = 60_000
    # A need that says how old a slow fact may be can extend its lifetime up to this.
    extended_ms: int = 86_400_000

    def __post_init__(self) -> None:
        if min(astuple(self)) < 0:
            raise invalid("a fact's lifetime cannot be negative")

    @classmethod
    def uniform(cls, lifetime_ms: int) -> "Lifetimes":
        return cls(*[lifetime_ms] * len(fields(cls)))


class Fact(NamedTuple, Generic[T]):
    value: T
    # What evidence states: the earlier of the venue's time and the start of the read.
    time_ms: int
    # When the read began, by our clock and by ticket.
    started_ms: int
    ticket: int
    # When the reply arrived, if it has no time of its own.
    ended_ms: int = 0

    def is_within(self, lifetime_ms: int, now_ms: int) -> bool:
        """Not if it was stamped by a clock that has since been put back."""
        return max(self.started_ms, self.ended_ms) <= now_ms < self.started_ms + lifetime_ms


class VenueFault(Fault):
    """The venue gave no usable reply, as opposed to our not having asked."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.EVIDENCE_UNAVAILABLE, message)


class Gate:
    """Admits one reader at a time. Those who waited find its facts, or share its failure."""

    __slots__ = ("_failure", "_lock")

    def __init__(self) -> None:
        self._lock = Lock()
        self._failure = (0, "")

    def run(self, call: Call, read: Callable[[], T]) -> T:
        if not self._lock.acquire(timeout=max(call.deadline - time.monotonic(), 0)):
            raise unavailable("Hyperliquid did not answer in time")
        try:
            failed_at, message = self._failure
            if failed_at > call.ticket:
                raise unavailable(message)
            return read()
        except VenueFault as fault:
            self._failure = (next_ticket(), fault.message)
            raise
        finally:
            self._lock.release()

    def run_if_free(self, read: Callable[[], None]) -> None:
        """For a read that nobody waits for, and whose failure nobody shares."""
        if self._lock.acquire(blocking=False):
            try:
                read()
            finally:
                self._lock.release()
