"""Reads one account again and again, and says what is new. A source that fails hides no other."""

from collections.abc import Callable
from typing import Any

from pakt import timeline
from pakt.account import Account
from pakt.connection import Connection
from pakt.drafting.registry import registry_of
from pakt.onboarding import pakts
from pakt.onboarding.latest import Latest, latest_pakt
from pakt.onboarding.venue import Venue
from pakt.perps import loss_caps
from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.records import Position
from pakt.perps.stops import with_triggers
from pakt.profile import Profile
from pakt.watching import findings
from pakt.watching.findings import Finding
from pakt.watching.stop_outs import read_fills, stop_outs
from pakt_attestation.enclave import attest
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import CLOCK_TOLERANCE_MS
from pakt_venues.hyperliquid.fields import BadReply

# For what changes over days. The venue's rate limit may be shared with the agent.
_SELDOM_MS = 600_000


class Watcher:
    """Events count from when it is made. Conditions are reported when they begin, and not while they last."""

    def __init__(self, profile: Profile, clock: Clock) -> None:
        self._profile, self._clock = profile, clock
        self._registry = registry_of(profile, clock)
        self._connection: Connection | None = None
        self._perps: HyperliquidVenue | None = None
        self._latest: Latest | None = None
        self._activation = b""
        self._events_from_ms = self._fills_from_ms = clock()
        self._seen_events: set[tuple[Any, ...]] = set()
        self._seen_fills: set[int] = set()
        self._had_stop: set[str] = set()
        self._due_ms: dict[str, int] = {}
        # By what was read to find them.
        self._conditions: dict[str, list[Finding]] = {}
        self._failures: dict[str, Finding] = {}

    @property
    def standing(self) -> list[Finding]:
        """The conditions that held when each was last read, and what cannot be read now."""
        return [*(each for found in self._conditions.values() for each in found), *self._failures.values()]

    def poll(self) -> list[Finding]:
        known = {(each.kind, each.subject) for each in self.standing}
        self._check("the Pakt", self._pakt)
        self._check("upgrades", self._upgrades, every_ms=_SELDOM_MS)
        events = self._read("receipts", self._receipts) or []
        if self._profile.hyperliquid_url and self._profile.markets != []:
            self._check("loss caps", self._loss_caps)
            self._check("positions", self._positions)
            events += self._read("fills", self._stop_outs) or []
            if self._profile.kind == "delegated":
                self._check("the API wallet", self._api_wallet, every_ms=_SELDOM_MS)
        return [*events, *(each for each in self.standing if (each.kind, each.subject) not in known)]

    def close(self) -> None:
        for resource in (self._connection, self._perps):
            if resource:
                resource.close()

    def _check(self, source: str, read: Callable[[], list[Finding]], every_ms: int = 0) -> None:
        if self._clock() >= self._due_ms.get(source, 0) and (found := self._read(source, read)) is not None:
            self._conditions[source] = found
            self._due_ms[source] = self._clock() + every_ms if every_ms else 0

    def _read(self, source: str, read: Callable[[], list[Finding]]) -> list[Finding] | None:
        """Silence must never pass for good news, so a failure is a finding too."""
        try:
            found = read()
        except (Fault, BadReply) as error:
            is_forged = isinstance(error, Fault) and error.code == Code.VERIFICATION_FAILED
            problem = error.message if isinstance(error, Fault) else str(error)
            kind = "verification_failed" if is_forged else "cannot_read"
            self._failures[source] = Finding(kind, source, f"Cannot watch {source}: {problem}")
            return None
        self._failures.pop(source, None)
        return found

    def _account(self) -> Account:
        self._connection = self._connection or Connection(self._profile, self._clock)
        return self._connection.account()

    def _pakt(self) -> list[Finding]:
        account = self._account()
        head = account.head()
        if head.activation_signature != self._activation:
            self._latest, self._activation = latest_pakt(account), head.activation_signature
            if self._latest:
                self._profile = self._profile.changed(**pakts.scope_of(self._latest.pakt))
            if self._perps:
                # The new Pakt may trade another sub-account.
                self._perps.close()
                self._perps = None
        if self._latest:
            self._latest = self._latest._replace(in_force=head.active)
        until_ms = self._latest.pakt.valid_until * 1000 if self._latest else 0
        return findings.of_pakt(in_force=head.active, valid_until_ms=until_ms, now_ms=self._clock())

    def _upgrades(self) -> list[Finding]:
        host = self._account().connection.host
        return findings.of_enclave(attest(host.GetAttestation, self._profile.pins, self._clock()))

    def _receipts(self) -> list[Finding]:
        limit = timeline.DEFAULT_LIMIT
        while True:
            events = timeline.events(self._account(), limit, self._registry)
            if len(events) < limit or events[-1]["time_ms"] < self._events_from_ms:
                break
            limit *= 4
        recent = {
            (each["sequence"], each["event"], each["time_ms"]): each
            for each in reversed(events)
            if each["time_ms"] >= self._events_from_ms
        }
        new = [each for key, each in recent.items() if key not in self._seen_events]
        self._seen_events = set(recent)
        if events:
            # The host dates receipts, so a later one may bear a slightly earlier time.
            self._events_from_ms = max(self._events_from_ms, events[0]["time_ms"] - 2 * CLOCK_TOLERANCE_MS)
        return findings.of_timeline(new)

    def _loss_caps(self) -> list[Finding]:
        if not (self._latest and self._latest.in_force):
            return []
        caps = loss_caps.read(self._account(), self._latest.pakt.policy())
        if caps is None:
            raise Fault(Code.UNAVAILABLE, "the host does not say how much of them is used")
        return findings.of_loss_caps(caps)

    def _positions(self) -> list[Finding]:
        # Twice, since a stop that fires between the reads of positions and of orders looks missing.
        return self._unprotected() and self._unprotected()

    def _unprotected(self) -> list[Finding]:
        positions = self._read_positions()
        self._had_stop = {
            each.market for each in positions if each.covered_by_stop or each.market in self._had_stop
        }
        kinds = [each.kind for each in self._latest.pakt.constraints] if self._latest else []
        is_required = "require_stop_loss" in kinds
        return findings.of_positions(
            each for each in positions if is_required or each.market in self._had_stop
        )

    def _read_positions(self) -> list[Position]:
        perps = self._perps = self._perps or Venue(self._profile).perps()
        positions = [each for each in perps.positions() if self._is_traded(each.market)]
        triggers = perps.triggers([each.market for each in positions])
        return [with_triggers(each, triggers) for each in positions]

    def _is_traded(self, market: str) -> bool:
        markets = self._profile.markets
        if not (isinstance(markets, list) and self._registry):
            return True
        return self._registry.resolve(market).asset in markets

    def _stop_outs(self) -> list[Finding]:
        venue = Venue(self._profile)
        fills = read_fills(venue, self._fills_from_ms)
        found = stop_outs(venue, [each for each in fills if each.tid not in self._seen_fills])
        self._seen_fills = {each.tid for each in fills}
        self._fills_from_ms = max([self._fills_from_ms, *(each.time for each in fills)])
        return findings.of_stop_outs(found)

    def _api_wallet(self) -> list[Finding]:
        return findings.of_api_wallet(Venue(self._profile).approval(), self._clock())
