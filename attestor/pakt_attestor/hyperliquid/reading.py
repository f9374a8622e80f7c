"""Reading facts from the venue: by which route, and with what time."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any, Generic, TypeVar

from pakt_attestor.evidence import Call, next_ticket, unavailable
from pakt_attestor.hyperliquid.budget import Purpose, weight_of
from pakt_attestor.hyperliquid.facts import Fact, Gate, VenueFault
from pakt_attestor.hyperliquid.routes import STATE, Link, Route
from pakt_proto.faults import Fault
from pakt_proto.limits import VENUE_LAG_MS
from pakt_venues.http import NotSent
from pakt_venues.hyperliquid.fields import BadReply, integer

T = TypeVar("T")
Request = dict[str, Any]

_MAX_WAIT_MS = 3_000
_POLL_MS = 200
# How long one reply with a time goes on dating the replies after it, unless the reader allows longer.
JUST_BEFORE_MS = 1_000
NOBODY = "0x" + "00" * 20


class Reading:
    """The work on one need. Every request to the venue goes through here."""

    def __init__(self, link: Link, call: Call, *, user: str = "", ahead_ms: int = 0) -> None:
        self.link = link
        self.call = call
        self.user = user
        self._is_of_marks = not user
        self.purpose = Purpose.ACCOUNT
        self.payers = call.payers
        # Whether the account has so many dexes that it needs the stream.
        self.insists = False
        # When the first of the facts used lapses.
        self.lapses_ms = 2**63
        # Facts that will lapse this soon are read again already.
        self._ahead_ms = ahead_ms
        self._dating = Lock()
        self._waited_ms = 0

    def can_use(self, fact: Fact[Any], lifetime_ms: int, not_before_ms: int = 0, after: int = 0) -> bool:
        """`after` is a ticket. A fact read during this call serves it, however short its lifetime."""
        if fact.time_ms < not_before_ms or (after and fact.ticket <= after):
            return False
        return fact.ticket > self.call.ticket or fact.is_within(
            lifetime_ms - self._ahead_ms, self.link.clock()
        )

    def use(self, fact: Fact[T], lifetime_ms: int) -> Fact[T]:
        self.lapses_ms = min(self.lapses_ms, min(fact.started_ms, self.link.clock()) + lifetime_ms)
        return fact

    def would_leave(self, share: float, weight: int) -> bool:
        """Whether that share of the budget would remain."""
        budget = self.link.budget
        return budget is None or budget.would_leave(share, weight, self.purpose, self.payers)

    def wait_until(self, time_ms: int) -> None:
        """No fact can be newer than our own clock, so asking sooner would waste weight."""
        ahead_ms = time_ms - self.link.clock()
        if ahead_ms > 0:
            self._waited_ms += ahead_ms
            if not self._wait(ahead_ms, self._waited_ms):
                raise unavailable(f"the facts asked for are {ahead_ms} ms ahead of the attestor's clock")

    def state(self, dex: str, parse: Callable[[Any], T], not_before_ms: int) -> Fact[T]:
        """The account's clearinghouseState on one dex."""
        request = {"type": STATE, "user": self.user, "dex": dex}
        return self.dated(request, lambda reply: (integer(reply, "time", 1), parse(reply)), not_before_ms)

    def dated(
        self, request: Request, parse: Callable[[Any], tuple[int, T]], not_before_ms: int, free: bool = False
    ) -> Fact[T]:
        """Reads a reply that has a time, which `parse` returns first, until that time meets the bound."""
        return self._by_best_route(
            request, lambda route: self._dated(route, request, parse, not_before_ms), free
        )

    def undated(
        self,
        request: Request,
        parse: Callable[[Any], T],
        not_before_ms: int = 0,
        *,
        slack_ms: int = 0,
        free: bool = False,
    ) -> Fact[T]:
        """Reads a reply that has no time, and gives it that of an earlier reply by the same route.

        That may be another call's, up to `slack_ms` old. An older time is always true of a later reply.
        """

        def read(route: Route) -> Fact[T]:
            time_ms = self._time_of(route, not_before_ms, slack_ms)
            started_ms, ticket = self.link.clock(), next_ticket()
            value = self._ask(route, request, parse)
            return Fact(value, time_ms, started_ms, ticket, ended_ms=self.link.clock())

        return self._by_best_route(request, read, free)

    def _by_best_route(self, request: Request, read: Callable[[Route], T], free: bool) -> T:
        """If it must be `free`, the public API is not asked."""
        link, kind = self.link, request["type"]
        if link.users and self.user and "user" in request and not self._ahead_ms:
            link.users.slots.note(self.user, weight_of(kind))
        for shortcut in link.shortcuts(kind, self.user, insists=self.insists):
            with suppress(VenueFault):
                return read(shortcut)
        if free:
            raise VenueFault(f"neither a node nor the stream serves {kind}")
        return read(link)

    def _dated(
        self, route: Route, request: Request, parse: Callable[[Any], tuple[int, T]], not_before_ms: int
    ) -> Fact[T]:
        waited_ms = self._waited_ms
        while True:
            started_ms, ticket = self.link.clock(), next_ticket()
            venue_ms, value = self._ask(route, request, parse)
            time_ms = min(venue_ms, started_ms)
            if route is not self.link and started_ms - time_ms > VENUE_LAG_MS:
                route.note(STATE, served=False)
                raise VenueFault(f"the node or stream is {started_ms - time_ms} ms behind")
            if time_ms >= not_before_ms:
                route.last_dated = Fact(None, time_ms, started_ms, ticket)
                return Fact(value, time_ms, started_ms, ticket)
            behind_ms = not_before_ms - time_ms
            waited_ms += max(behind_ms, _POLL_MS)
            if not self._wait(max(behind_ms, _POLL_MS), waited_ms):
                message = f"Hyperliquid's time is {behind_ms} ms short of the facts asked for"
                raise unavailable(message) if route is self.link else VenueFault(message)

    def _time_of(self, route: Route, not_before_ms: int, slack_ms: int) -> int:
        # Reads that run together share one request for the time.
        with self._dating:
            known = route.last_dated
            if known and known.time_ms >= not_before_ms:
                is_of_this_call = known.ticket > self.call.ticket
                if known.is_within(max(slack_ms, JUST_BEFORE_MS if is_of_this_call else 0), route.clock()):
                    return known.time_ms
            return self._read_time(route, not_before_ms)

    def _read_time(self, route: Route, not_before_ms: int) -> int:
        def read(request: Request) -> int:
            dated = self._dated(
                route, request, lambda reply: (integer(reply, "time", 1), None), not_before_ms
            )
            return dated.time_ms

        # On the stream, nobody would take up a slot.
        user = self.user if route.transport is self.link.users else NOBODY
        try:
            return read({"type": STATE, "user": user, "dex": ""})
        except VenueFault:
            if route is not self.link:
                raise
            # Exits rest on marks, so those must not need account reads. The order book has a time too.
            if self._is_of_marks:
                with suppress(Fault):
                    return read({"type": "l2Book", "coin": "BTC"})
            raise

    def _ask(self, route: Route, request: Request, parse: Callable[[Any], T]) -> T:
        kind = request["type"]
        if time.monotonic() > self.call.deadline:
            raise unavailable("Hyperliquid did not answer in time")
        # What all accounts share is not held against the one that happened to need it.
        user = self.user if "user" in request else ""
        charge = route.budget and route.budget.spend(weight_of(kind), self.purpose, self.payers, user)
        route.weight_asked += weight_of(kind)
        try:
            reply = route.transport(request)
        except Exception as error:
            route.note(kind, served=False)
            if route.budget and charge and isinstance(error, NotSent):
                route.budget.refund(charge)
            raise VenueFault(f"cannot read Hyperliquid's {kind}: {str(error) or repr(error)}") from None
        route.note(kind, served=True)
        try:
            return parse(reply)
        except BadReply as error:
            raise VenueFault(f"Hyperliquid's {kind} reply is unusable: {error}") from None

    def _wait(self, duration_ms: int, in_all_ms: int) -> bool:
        """False, at once, where waiting cannot help."""
        sleep, seconds = self.link.sleep, duration_ms / 1000
        if sleep is None or in_all_ms > _MAX_WAIT_MS or time.monotonic() + seconds > self.call.deadline:
            return False
        sleep(seconds)
        return True


class SharedFact(Generic[T]):
    """An undated fact that all accounts share. If it must be `free`, the public API is not asked for it."""

    def __init__(self, request: Request, parse: Callable[[Any], T], *, free: bool = False) -> None:
        self._request = request
        self._parse = parse
        self._free = free
        self._gate = Gate()
        self._fact: Fact[T] | None = None

    def peek(
        self, reading: Reading, lifetime_ms: int, not_before_ms: int = 0, after: int = 0
    ) -> Fact[T] | None:
        fact = self._fact
        return fact if fact and reading.can_use(fact, lifetime_ms, not_before_ms, after) else None

    def get(self, reading: Reading, lifetime_ms: int, not_before_ms: int = 0, after: int = 0) -> Fact[T]:
        def read() -> Fact[T]:
            fact = self.peek(reading, lifetime_ms, not_before_ms, after)
            if fact is None:
                fact = self._fact = reading.undated(
                    self._request, self._parse, not_before_ms, free=self._free
                )
            return fact

        return self.peek(reading, lifetime_ms, not_before_ms, after) or self._gate.run(reading.call, read)
