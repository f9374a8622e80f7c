"""A venue account's attested facts."""

from copy import copy

from msgspec import Struct

from pakt_enclave.units import VALUE_PER_MICRO
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.hyperliquid_pb2 import (
    TRIGGER_STOP_LIMIT,
    TRIGGER_STOP_MARKET,
    TRIGGER_TAKE_PROFIT,
    OpenOrder,
)

_STANDARD_MODES = ("default", "disabled")
_UNIFIED_MODE = "unifiedAccount"
_KNOWN_TRIGGERS = (TRIGGER_STOP_MARKET, TRIGGER_STOP_LIMIT, TRIGGER_TAKE_PROFIT)

FACTS = ("the account mode", "fees", "open orders", "positions")
# When each of those was read.
FactTimes = tuple[int, int, int, int]


class PendingLeg(Struct, array_like=True, gc=False):
    """A resting, signed or proposed order that may yet add to a position."""

    asset: int
    is_buy: bool
    size: int
    # Zero for an owner's order that has no limit.
    price: int
    builder_fee: int = 0
    settled_ms: int = 0
    has_triggers: bool = False
    # Of its attached stop; zero if it has none.
    stop_price: int = 0


class Position(Struct, gc=False):
    size: int
    # What the venue valued it at, in the equity that it reported.
    value: int
    # Its own equity; None when it is cross.
    isolated_margin: int | None
    # It did not change while the open orders were read, nor since.
    steady: bool


class Setting(Struct, gc=False):
    leverage: int
    isolated: bool
    time_ms: int


class TriggerOrder(Struct, gc=False):
    asset: int
    oid: int
    is_buy: bool
    # Zero for the whole position.
    size: int
    trigger_price: int
    # No take-profit.
    is_stop: bool
    # Also reduce-only, active, at market, and able to fill at its trigger.
    is_live_stop: bool


class Account:
    """Prices and sizes are in units of 10^-8, and values in 10^-16 dollars."""

    def __init__(self, evidence: Evidence) -> None:
        facts = evidence.hyperliquid_account
        self.mode = facts.mode
        self.unified = self.mode == _UNIFIED_MODE
        self.taker_rate_e8 = facts.taker_rate_e8
        positions_ms = facts.positions_time_ms
        self.times_ms: FactTimes = (
            facts.mode_time_ms,
            facts.fees_time_ms,
            facts.orders_time_ms,
            positions_ms,
        )
        self.settings = {s.asset: Setting(s.leverage, s.isolated, s.time_ms) for s in facts.settings[:]}

        # Those whose setting was read on its own, and not with a position.
        self.flat_assets = list(self.settings)

        self.positions: dict[int, Position] = {}
        self.isolated: list[int] = []
        for position in facts.positions[:]:
            asset, isolated = position.asset, position.isolated
            margin = position.isolated_margin_usd_micro * VALUE_PER_MICRO if isolated else None
            value = position.value_usd_micro * VALUE_PER_MICRO
            self.positions[asset] = Position(position.size_e8, value, margin, position.steady)
            self.settings[asset] = Setting(position.leverage, isolated, positions_ms)
            if isolated:
                self.isolated.append(asset)

        # Cross equity by pool. The perp figures of a unified account are not its equity.
        if self.unified:
            isolated_margin = sum(
                max(0, self.positions[asset].isolated_margin or 0) for asset in self.isolated
            )
            self.equity = {0: facts.spot_usdc_micro * VALUE_PER_MICRO - isolated_margin}
        else:
            self.equity = {dex.dex: dex.cross_equity_usd_micro * VALUE_PER_MICRO for dex in facts.dexes[:]}

        self.resting: list[PendingLeg] = []
        self.triggers: dict[int, TriggerOrder] = {}
        self.live_stops: dict[int, list[TriggerOrder]] = {}
        for order in facts.orders[:]:
            self._add_order(order)
        # Whose marks a projection needs.
        self.assets = {*self.positions, *[leg.asset for leg in self.resting]}

    def _add_order(self, order: OpenOrder) -> None:
        if not order.reduce_only:
            self.resting.append(PendingLeg(order.asset, order.is_buy, order.size_e8, order.limit_price_e8))
        # A type that the attestor does not know is never cover, and is not the agent's to cancel.
        if order.trigger in _KNOWN_TRIGGERS:
            room = order.limit_price_e8 - order.trigger_price_e8
            can_fill = room >= 0 if order.is_buy else room <= 0
            is_stop = order.trigger != TRIGGER_TAKE_PROFIT
            is_live_stop = (
                order.trigger == TRIGGER_STOP_MARKET and order.reduce_only and can_fill and not order.inactive
            )
            trigger = TriggerOrder(
                order.asset,
                order.oid,
                order.is_buy,
                order.size_e8,
                order.trigger_price_e8,
                is_stop,
                is_live_stop,
            )
            self.triggers[order.oid] = trigger
            if is_live_stop:
                self.live_stops.setdefault(order.asset, []).append(trigger)

    def has_outdated_stops(self) -> bool:
        """A stop dies unseen when its position closes or its take-profit fills."""
        return any(
            not position.steady and asset in self.live_stops for asset, position in self.positions.items()
        )

    def without_settings(self, assets: list[int]) -> "Account":
        """A copy, since decisions share this one."""
        account = copy(self)
        account.settings = {asset: setting for asset, setting in self.settings.items() if asset not in assets}
        return account

    def require_supported(self) -> None:
        if not self.unified and self.mode not in _STANDARD_MODES:
            raise Fault(
                Code.UNSUPPORTED_ACCOUNT_MODE,
                f"the account is in {self.mode or 'an unknown'} mode; only standard and unified accounts can open",
            )


NO_ACCOUNT = Account(Evidence())
