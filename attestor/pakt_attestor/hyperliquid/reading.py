"""Reading facts from the venue: their times, their lifetimes, and the merging of concurrent reads."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from threading import Lock
from typing import Any, Generic, NamedTuple, TypeVar

from pakt_attestor.evidence import Call, next_ticket, unavailable
from pakt_attestor.hyperliquid.budget import Budget, weight_of
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault, invalid
from pakt_venues.http import NotSent
from pakt_venues.hyperliquid.api import Transport
from pakt_venues.hyperliquid.fields import BadReply, integer

T = TypeVar("T")
# Takes seconds.
Sleep = Callable[[float], object]

_MAX_WAIT_MS = 3_000
_POLL_MS = 200
# How long one clearinghouseState goes on dating the replies after it.
_JUST_BEFORE_MS = 1_000
_NOBODY = "0x" + "00" * 20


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


class VenueFault(Fault):
    """The venue gave no usable reply, as opposed to our not having asked."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.EVIDENCE_UNAVAILABLE, message)


@dataclass
class Link:
    """The way to one network's venue."""

    transport: Transport
    budget: Budget | None
    clock: Clock
    sleep: Sleep | None
    # Whether the last request got no reply.
    is_down: bool = False
    # For metrics, metered or not.
    weight_asked: int = 0

    def refresh_wait_ms(self, weight: int, call: Call) -> int:
        # A venue that seems down is asked regardless, so that the cache does not hide the outage.
        if self.budget is None or self.is_down:
            return 0
        return self.budget.wait_until_ample_ms(weight, call.payers)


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


class Reading:
    """The work on one need. Every request to the venue goes through here."""

    __slots__ = (
        "_dated_by",
        "_is_of_marks",
        "_link",
        "_waited_ms",
        "call",
        "for_marks",
        "lapses_ms",
        "payers",
    )

    def __init__(self, link: Link, call: Call, *, for_marks: bool = False) -> None:
        self._link = link
        self.call = call
        # Whether it may draw on the part of the budget that is kept for marks.
        self.for_marks = for_marks
        self._is_of_marks = for_marks
        self.payers = call.payers
        # When the first of the facts used lapses.
        self.lapses_ms = 2**63
        self._dated_by: Fact[Any] | None = None
        self._waited_ms = 0

    def can_use(self, fact: Fact[Any], lifetime_ms: int, not_before_ms: int = 0, after: int = 0) -> bool:
        """`after` is a ticket. A fact read during this call serves it, however short its lifetime."""
        return (
            fact.time_ms >= not_before_ms
            and fact.ticket > after
            and (fact.ticket > self.call.ticket or 0 <= self._link.clock() - fact.started_ms < lifetime_ms)
        )

    def use(self, fact: Fact[T], lifetime_ms: int) -> Fact[T]:
        self.lapses_ms = min(self.lapses_ms, fact.started_ms + lifetime_ms)
        return fact

    def wait_until(self, time_ms: int) -> None:
        """No fact can be newer than our own clock, so asking sooner would waste weight."""
        ahead_ms = time_ms - self._link.clock()
        if ahead_ms > 0 and not self._wait(ahead_ms):
            raise unavailable(f"the facts asked for are {ahead_ms} ms ahead of the attestor's clock")

    def state(self, user: str, dex: str, parse: Callable[[Any], T], not_before_ms: int) -> Fact[T]:
        """Reads clearinghouseState until its time meets the bound."""
        request = {"type": "clearinghouseState", "user": user, "dex": dex}
        while True:
            started_ms, ticket = self._link.clock(), next_ticket()
            venue_ms, value = self.ask(request, lambda reply: (integer(reply, "time", 1), parse(reply)))
            time_ms = min(venue_ms, started_ms)
            if time_ms >= not_before_ms:
                self._dated_by = fact = Fact(value, time_ms, started_ms, ticket)
                return fact
            behind_ms = not_before_ms - time_ms
            if not self._wait(max(behind_ms, _POLL_MS)):
                raise unavailable(f"Hyperliquid's time is {behind_ms} ms short of the facts asked for")

    def undated(self, request: dict[str, Any], parse: Callable[[Any], T], not_before_ms: int = 0) -> Fact[T]:
        """Reads a reply that has no time, and gives it that of a clearinghouseState just before."""
        before = self._dated_by
        if (
            before is None
            or before.time_ms < not_before_ms
            or not 0 <= self._link.clock() - before.started_ms <= _JUST_BEFORE_MS
        ):
            before = self._venue_time(not_before_ms)
        started_ms, ticket = self._link.clock(), next_ticket()
        value = self.ask(request, parse)
        return Fact(value, before.time_ms, started_ms, ticket, ended_ms=self._link.clock())

    def _venue_time(self, not_before_ms: int) -> Fact[None]:
        try:
            return self.state(_NOBODY, "", lambda _: None, not_before_ms)
        except VenueFault:
            # Exits rest on marks, so those must not need account reads. The order book has a time too.
            if self._is_of_marks:
                started_ms, ticket = self._link.clock(), next_ticket()
                with suppress(Fault):
                    book_ms = self.ask({"type": "l2Book", "coin": "BTC"}, lambda r: integer(r, "time", 1))
                    if (time_ms := min(book_ms, started_ms)) >= not_before_ms:
                        return Fact(None, time_ms, started_ms, ticket)
            raise

    def ask(self, request: dict[str, Any], parse: Callable[[Any], T]) -> T:
        link, kind = self._link, request["type"]
        if time.monotonic() > self.call.deadline:
            raise unavailable("Hyperliquid did not answer in time")
        charge = link.budget and link.budget.spend(
            weight_of(kind), for_marks=self.for_marks, payers=self.payers
        )
        link.weight_asked += weight_of(kind)
        try:
            reply = link.transport(request)
        except Exception as error:
            link.is_down = True
            if link.budget and charge and isinstance(error, NotSent):
                link.budget.refund(charge)
            raise VenueFault(f"cannot read Hyperliquid's {kind}: {str(error) or repr(error)}") from None
        link.is_down = False
        try:
            return parse(reply)
        except BadReply as error:
            raise VenueFault(f"Hyperliquid's {kind} reply is unusable: {error}") from None

    def _wait(self, duration_ms: int) -> bool:
        """False, at once, where waiting cannot help."""
        self._waited_ms += duration_ms
        sleep, seconds = self._link.sleep, duration_ms / 1000
        if sleep is None or self._waited_ms > _MAX_WAIT_MS or time.monotonic() + seconds > self.call.deadline:
            return False
        sleep(seconds)
        return True


class SharedFact(Generic[T]):
    """An undated fact that all accounts share."""

    def __init__(self, request: dict[str, Any], parse: Callable[[Any], T]) -> None:
        self._request = request
        self._parse = parse
        self._gate = Gate()
        self._fact: Fact[T] | None = None

    def peek(
        self, reading: Reading, lifetime_ms: int, not_before_ms: int = 0, after: int = 0
    ) -> Fact[T] | None:
        fact = self._fact
        if fact and reading.can_use(fact, lifetime_ms, not_before_ms, after):
            return reading.use(fact, lifetime_ms)
        return None

    def get(self, reading: Reading, lifetime_ms: int, not_before_ms: int = 0, after: int = 0) -> Fact[T]:
        def read() -> Fact[T]:
            fact = self.peek(reading, lifetime_ms, not_before_ms, after)
            if fact is None:
                fact = self._fact = reading.undated(self._request, self._parse, not_before_ms)
            return reading.use(fact, lifetime_ms)

        return self.peek(reading, lifetime_ms, not_before_ms, after) or self._gate.run(reading.call, read)
