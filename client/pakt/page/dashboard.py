"""What the page shows of an account. It is read in the background, so that Disable never waits for it."""

import threading
import time
from collections.abc import Callable
from typing import Any

from pakt import timeline
from pakt.account import Account
from pakt.connection import Connection
from pakt.context import context_to_json
from pakt.drafting.registry import registry_of
from pakt.link import Link
from pakt.onboarding import pakts, steps
from pakt.onboarding.venue import Venue
from pakt.perps import to_json
from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.stops import with_triggers
from pakt.profile import Profile
from pakt_attestation.enclave import VerifiedEnclave, attest
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault

# The page shares the venue's rate limit with the agent.
_REFRESH_SECS = 15
_REATTEST_MS = 600_000


class _Feed:
    """Reads only while someone looks. After a failure it keeps the last data, and says how old that is."""

    def __init__(self, read: Callable[[], Any], clock: Clock) -> None:
        self._read, self._clock = read, clock
        self._busy = threading.Lock()
        self._latest: dict[str, Any] = {"data": None, "time_ms": None, "error": None}
        self.due = 0.0

    def view(self) -> dict[str, Any]:
        if time.monotonic() >= self.due and self._busy.acquire(blocking=False):
            self.due = time.monotonic() + _REFRESH_SECS
            threading.Thread(target=self._refresh, daemon=True).start()
        return self._latest

    def _refresh(self) -> None:
        try:
            self._latest = {"data": self._read(), "time_ms": self._clock(), "error": None}
        except Exception as error:
            fault = error if isinstance(error, Fault) else Fault(Code.INTERNAL, type(error).__name__)
            self._latest = self._latest | {"error": fault.message}
        finally:
            self._busy.release()


class Dashboard:
    def __init__(self, profile: Profile, clock: Clock) -> None:
        self._profile, self._clock = profile, clock
        self._connecting = threading.Lock()
        self._connection: Connection | None = None
        self._enclave: VerifiedEnclave | None = None
        self._perps: HyperliquidVenue | None = None
        self._registry = registry_of(profile, clock)
        self._feeds = {"pakt": _Feed(self._pakt, clock), "timeline": _Feed(self._timeline, clock)}
        self._venue_feed = _Feed(self._venue, clock)
        # An Ethereum account's empty Hyperliquid balance would read as a loss of everything.
        self._on_hyperliquid = True
        # Disables made from this page. The witness's acknowledgement outranks any reading begun before it.
        self._disables = 0

    def note_disable(self) -> None:
        self._disables += 1

    def view(self) -> dict[str, Any]:
        feeds = {name: feed.view() for name, feed in self._feeds.items()}
        if self._profile.hyperliquid_url and self._on_hyperliquid:
            feeds["venue"] = self._venue_feed.view()
        return {"facts": steps.account_facts(self._profile), "status": self._status(feeds["pakt"]), **feeds}

    def expire(self) -> None:
        for feed in (*self._feeds.values(), self._venue_feed):
            feed.due = 0

    def close(self) -> None:
        for resource in (self._connection, self._perps):
            if resource:
                resource.close()

    def _status(self, feed: dict[str, Any]) -> str:
        active = feed["data"] and feed["data"]["active"]
        if self._disables and (not active or active["after_disables"] < self._disables):
            return "disabled"
        if feed["error"] or not feed["data"]:
            return "unknown" if feed["error"] else "loading"
        return "inactive" if not active else "expired" if active["expired"] else "active"

    def _account(self) -> Account:
        with self._connecting:
            self._connection = self._connection or Connection(self._profile, self._clock)
            return self._connection.account()

    def _pakt(self) -> dict[str, Any]:
        after_disables = self._disables
        account = self._account()
        active = pakts.active_pakt(account, marks_only=False)
        warnings = self._upgrade_warnings(account.connection)
        if active is None:
            return {"active": None, "warnings": warnings}
        self._on_hyperliquid = pakts.is_on_hyperliquid(active.pakt)
        context = context_to_json(active.context)
        if problem := active.context.account_unavailable:
            warnings.append(f"The account cannot be read, so only exits can be signed: {problem}")
        return {
            "active": {
                "root": active.root.hex(),
                "proposer": steps.who_may_propose(active.proposer),
                "after_disables": after_disables,
                "expired": active.pakt.valid_until * 1000 <= self._clock(),
                "headroom": context["headroom"],
                "live_reservations": context["live_reservations"],
            },
            "warnings": warnings + ([] if active.proposer else [steps.NO_PROPOSER]),
        }

    def _upgrade_warnings(self, connection: Link) -> list[str]:
        """A page may stay open for days, and an upgrade be announced meanwhile."""
        self._enclave = self._enclave or connection.enclave
        if self._clock() - self._enclave.witness.time_ms > _REATTEST_MS:
            self._enclave = attest(connection.host.GetAttestation, self._profile.pins, self._clock())
        return steps.upgrade_warnings(self._enclave)

    def _timeline(self) -> list[dict[str, Any]]:
        return timeline.events(self._account(), registry=self._registry)

    def _venue(self) -> dict[str, Any]:
        perps = self._perps = self._perps or Venue(self._profile).perps()
        positions = perps.positions()
        triggers = perps.triggers([position.market for position in positions])
        return {
            "account": to_json(perps.account()),
            "positions": to_json([with_triggers(position, triggers) for position in positions]),
        }
