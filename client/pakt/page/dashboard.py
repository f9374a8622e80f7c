"""What the page shows of an account. Each part is read by itself, and carries its age."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from pakt import timeline
from pakt.account import Account
from pakt.connection import Connection
from pakt.drafting.registry import registry_of
from pakt.onboarding import pakts, steps
from pakt.onboarding.latest import latest_activation
from pakt.onboarding.venue import Venue
from pakt.page.equity import EquityPoints, Point
from pakt.page.feed import Feed
from pakt.page.funds import Funds
from pakt.page.history import History, Trail
from pakt.page.limits import limits_view
from pakt.profile import Profile
from pakt.signed_pakt import Decoded, decoded
from pakt_attestation.enclave import VerifiedEnclave, attest
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.receipt_pb2 import ChainHead

# The witness's head costs the venue nothing. The rest shares its rate limit with the agent.
_HEAD_MS = 3_000
_FIGURES_MS = 15_000
_SLOW_MS = 60_000
_REATTEST_MS = 600_000
# Enough to find a disable behind later key exports.
_OWNER_EVENTS = 10
_CHART_POINTS = 300


class _Signed(NamedTuple):
    """The latest activation, in force or not, and what the owner should know of the enclave."""

    signature: bytes
    # None if there never was one, or its receipt is archived.
    activation: Activation | None
    warnings: list[str]


class Dashboard:
    def __init__(self, profile: Profile, clock: Clock) -> None:
        # It follows the latest Pakt's markets and sub-account.
        self.profile = profile
        self._clock = clock
        self._connecting, self._following = threading.Lock(), threading.Lock()
        self._connection: Connection | None = None
        self._enclave: VerifiedEnclave | None = None
        self._registry = registry_of(profile, clock)
        self._equity_points = EquityPoints()
        self._funds: Funds | None = None
        # When the witness last acknowledged a disable that was made from this page.
        self._disabled_ms = 0
        self._head = Feed(self._read_head, clock, _HEAD_MS)
        self._signed = Feed(self._read_signed, clock, _FIGURES_MS)
        self._limits = Feed(self._read_limits, clock, _FIGURES_MS)
        self._trail = Feed(self._read_trail, clock, _FIGURES_MS)
        self._equity = Feed(self._read_equity, clock, _SLOW_MS)
        self._api_wallet = Feed(self._read_api_wallet, clock, 2 * _FIGURES_MS)
        self._follow(profile)

    def view(self) -> dict[str, Any]:
        for feed in self._feeds():
            feed.look()
        status, as_of_ms = self._last_status()
        is_known = self._is_known()
        is_loading = status == "loading" and not (self._head.problem or self._signed.problem)
        on_venue = self._on_hyperliquid
        return {
            "status": status if is_known or is_loading else "unknown",
            "last_status": status,
            "status_ms": as_of_ms,
            "status_problem": self._head.problem or self._signed.problem,
            "facts": steps.account_facts(self.profile),
            "pakt": self._signed.view(self._signed_view),
            "limits": self._limits.view(),
            "venue": self._holdings.view() if on_venue else None,
            "api_wallet": self._api_wallet.view() if self._has_api_wallet else None,
            "equity": self._equity_view() if on_venue else None,
            # Their rows are asked for a page at a time.
            "trail": self._trail.view(lambda _: True),
            "fills": self._fills.view(lambda _: True) if on_venue else None,
        }

    def history(self) -> History:
        return History(self._trail.latest.data or (), self._fills.latest.data or [])

    def note_disable(self) -> None:
        self._disabled_ms = self._clock()

    def activated_since(self, time_ms: int) -> bool:
        """Whether the witness has been seen, since then, to hold a Pakt that was signed since then."""
        head, activation = self._head.latest, self._in_force()
        return bool(activation and time_ms < min(activation.signed_at_ms, head.time_ms))

    def expire(self) -> None:
        for feed in self._feeds():
            feed.expire()

    def read_now(self) -> dict[str, Any]:
        """The view, after reading each part again."""
        for feed in (self._head, self._signed):
            feed.expire()
            feed.look()
            feed.wait()
        self.expire()
        self.view()
        for feed in self._feeds():
            feed.wait()
        return self.view()

    def close(self) -> None:
        for resource in (self._connection, self._funds):
            if resource:
                resource.close()

    @property
    def _on_hyperliquid(self) -> bool:
        # An Ethereum account's empty Hyperliquid balance would read as a loss of everything.
        return bool(self.profile.hyperliquid_url) and self.profile.markets != []

    @property
    def _has_api_wallet(self) -> bool:
        return self._on_hyperliquid and self.profile.kind == "delegated"

    def _feeds(self) -> list[Feed[Any]]:
        feeds: list[Feed[Any]] = [self._head, self._signed, self._limits, self._trail]
        if self._on_hyperliquid:
            feeds += [self._holdings, self._fills, self._equity]
        if self._has_api_wallet:
            feeds.append(self._api_wallet)
        return feeds

    def _follow(self, profile: Profile) -> None:
        """Starts the venue's figures afresh, since those of other markets or another address would mislead."""
        with self._following:
            if self._funds:
                self._funds.close()
            self.profile, self._funds = profile, None
            self._holdings = Feed(lambda: self._open_funds().holdings(), self._clock, _FIGURES_MS)
            self._fills = Feed(lambda: self._open_funds().fills(), self._clock, _SLOW_MS)

    def _open_funds(self) -> Funds:
        with self._following:
            self._funds = self._funds or Funds(self.profile, self._clock)
            return self._funds

    def _names(self) -> Callable[[int], str]:
        return timeline.market_names(self._registry)

    # The status.

    def _last_status(self) -> tuple[str, int]:
        """What was last learnt, however long ago, and when."""
        head = self._head.latest
        # The witness's acknowledgement outranks any reading that began before it.
        if self._disabled_ms and self._disabled_ms >= head.time_ms:
            return "disabled", self._disabled_ms
        if head.data is None:
            return "loading", 0
        if not head.data.active:
            return "disabled" if _ends_in_disable(head.data) else "inactive", head.time_ms
        activation = self._in_force()
        if activation is None:
            return "loading", 0
        if decoded(activation.canonical_ssz).pakt.valid_until * 1000 <= self._clock():
            return "expired", head.time_ms
        return self._ability_to_trade(), head.time_ms

    def _ability_to_trade(self) -> str:
        """Under an active Pakt. Green needs a fresh word from everything that an order depends on."""
        api_wallet, limits = self._api_wallet.fresh, self._limits.fresh
        if api_wallet and not api_wallet["works"]:
            return "blocked"
        needed: list[Feed[Any]] = [self._signed, self._limits]
        if self._on_hyperliquid:
            needed.append(self._holdings)
        if self._has_api_wallet:
            needed.append(self._api_wallet)
        if any(feed.problem for feed in needed) or (limits and limits["unreadable"]):
            return "unconfirmed"
        if not limits or not all(feed.fresh for feed in needed):
            return "checking"
        return "capped" if any(cap["room_usd"] <= 0 for cap in limits["loss_caps"]) else "active"

    def _is_known(self) -> bool:
        """Whether the last status still stands. A Pakt can be activated or disabled from anywhere."""
        status, as_of_ms = self._last_status()
        is_recent = self._clock() - as_of_ms <= self._head.fresh_for_ms
        return status != "loading" and is_recent and self._head.latest.error_ms <= as_of_ms

    def _in_force(self) -> Activation | None:
        head, signed = self._head.latest.data, self._signed.latest.data
        if not (head and head.active and signed and signed.activation):
            return None
        return signed.activation if signed.activation.owner_signature == head.activation_signature else None

    # The feeds.

    def _account(self) -> Account:
        with self._connecting:
            self._connection = self._connection or Connection(self.profile, self._clock)
            return self._connection.account()

    def _latest_pakt(self) -> Decoded | None:
        self._signed.wait()
        signed = self._signed.latest.data
        return decoded(signed.activation.canonical_ssz) if signed and signed.activation else None

    def _read_head(self) -> ChainHead:
        before, head = self._head.latest, self._account().head(_OWNER_EVENTS)
        if before.data and _consent_of(before.data) != _consent_of(head):
            self.expire()
        elif before.error:
            for feed in (self._signed, self._limits, self._trail, self._equity):
                feed.expire()
        return head

    def _read_signed(self) -> _Signed:
        account, known = self._account(), self._signed.latest.data
        head = account.head()
        if known and known.signature == head.activation_signature:
            activation = known.activation
        else:
            try:
                activation = latest_activation(account)
            except Fault as fault:
                if head.active or fault.code != Code.RECEIPT_ARCHIVED:
                    raise
                activation = None
        if activation:
            profile = self.profile.changed(**pakts.scope_of(decoded(activation.canonical_ssz).pakt))
            if profile != self.profile:
                self._follow(profile)
        signature = activation.owner_signature if activation else head.activation_signature
        return _Signed(signature, activation, self._upgrade_warnings(account))

    def _signed_view(self, signed: _Signed) -> dict[str, Any]:
        facts, warnings = {}, list(signed.warnings)
        if activation := self._in_force():
            proposer = activation.proposer if any(activation.proposer) else None
            facts = {
                "Pakt root": activation.pakt_root.hex(),
                "Who may propose": steps.who_may_propose(proposer),
            }
            if proposer is None:
                warnings.append(steps.NO_PROPOSER)
        sub_account = self.profile.sub_account
        return {"facts": facts, "warnings": warnings, "sub_account": sub_account and f"0x{sub_account.hex()}"}

    def _upgrade_warnings(self, account: Account) -> list[str]:
        """A page may stay open for days, and an upgrade be announced meanwhile."""
        connection = account.connection
        self._enclave = self._enclave or connection.enclave
        if self._clock() - self._enclave.witness.time_ms > _REATTEST_MS:
            self._enclave = attest(connection.host.GetAttestation, self.profile.pins, self._clock())
        return steps.upgrade_warnings(self._enclave)

    def _read_limits(self) -> dict[str, Any]:
        """Empty if no Pakt is in force."""
        active = pakts.active_pakt(self._account(), marks_only=False)
        return limits_view(active.pakt.policy(), active.context, self._names()) if active else {}

    def _read_trail(self) -> Trail:
        name_of = self._names()
        return Trail(timeline.trail(self._account(), name_of, timeline.MAX_OWNER_EVENTS), name_of)

    def _read_equity(self) -> list[Point]:
        account, pakt = self._account(), self._latest_pakt()
        return self._equity_points.read(account, account.head(), pakt.policy) if pakt else []

    def _equity_view(self) -> dict[str, Any]:
        """The receipts' points, and then the page's own readings, which need no host."""
        live = self._funds.equity_points() if self._funds else []
        # Thinned from the newest, which is always kept.
        thinned = live[:: -(len(live) // _CHART_POINTS + 1)]
        return self._equity.view() | {"data": sorted([*(self._equity.latest.data or ()), *thinned])}

    def _read_api_wallet(self) -> dict[str, Any]:
        agent = Venue(self.profile).approval()
        until_ms = agent.valid_until_ms if agent else None
        return {
            "approved": agent is not None,
            "works": agent is not None and (until_ms is None or until_ms > self._clock()),
            "name": agent.name if agent else "",
            "until_ms": until_ms,
        }


def _consent_of(head: ChainHead) -> tuple[bool, bytes]:
    return head.active, head.activation_signature


def _ends_in_disable(head: ChainHead) -> bool:
    """Otherwise no Pakt was ever activated, or a new epoch has voided it."""
    return any(
        not event.HasField("key_export") and event.after_sequence == head.sequence for event in head.events
    )
