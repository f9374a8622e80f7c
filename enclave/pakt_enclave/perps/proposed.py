"""A perpetuals action, with the account projected as if it and every live signature had taken effect."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from pakt_enclave.fields import AssetId
from pakt_enclave.model.proposed import Proposed, Trade
from pakt_enclave.model.windows import DAY_MS, Window
from pakt_enclave.perps.account import UNREAD, PendingOpen, PlacedTrigger, VenueAccount
from pakt_enclave.perps.actions import (
    Cancel,
    FreeCancel,
    Grouping,
    Modify,
    MoveMargin,
    Open,
    PerpsAction,
    Removal,
    ScheduleCancel,
    SetLeverage,
    Target,
    order_of,
)
from pakt_enclave.perps.isolated import project_with_isolated, withhold_reserved_margin
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.perps.market import MAIN_DEX, Market
from pakt_enclave.perps.projection import Holding, Pool, project
from pakt_enclave.perps.reservations import (
    NOTHING_RESERVED,
    PendingCancel,
    PendingLeverage,
    PendingMargin,
    PendingStop,
    Reservations,
)
from pakt_enclave.units import counted, dollars, micro_down, micro_up
from pakt_proto.limits import VENUE_LAG_MS


class Scope(Struct, frozen=True, kw_only=True, gc=False):
    """What of the Pakt shapes the projection."""

    # The dexes that it can trade; None for all of them.
    dexes: tuple[int, ...] | None
    # Whose funds it trades; empty for the account itself.
    sub_account: bytes
    allows_resting: bool
    allows_isolated: bool
    requires_stops: bool
    # Resting orders and triggers alike, so that a cancel need not say which it names.
    may_cancel_anything: bool


class Facts(Struct, kw_only=True, gc=False):
    """All that an action is judged on, once the venue has checked the evidence."""

    now_ms: int
    scope: Scope
    # The one that the action names, which `sub_account` holds to the Pakt's. Nothing else may rest on it.
    asked_sub_account: bytes
    markets: dict[int, Market]
    account: VenueAccount
    # With these facts noted as used, and without the reservations that they release.
    ledger: Ledger
    recent_actions: Window
    recent_exits: Window
    recent_cancels: Window


class ProposedPerps(Proposed):
    """What the constraints read.

    own, earlier, reserved: the reservations that this signature would make, the live ones, and both.
    pending: every open that may yet fill, which is those reserved and those resting at the venue.
    funds: for each dex that the action trades on, the equity and exposure that floors and ratios judge.
    pools: what the action could bring nearer to liquidation: those cross pools, and its isolated ones.
    tradable_pools(): all that the Pakt can put at risk, on which losses are measured.
    """

    action: PerpsAction

    def __init__(self, action: PerpsAction, expires_ms: int, facts: Facts) -> None:
        self.action = action
        self.assets: Sequence[int] = action.assets
        self.order = order_of(action)
        self.expires_ms = expires_ms
        self.facts = facts
        self.now_ms = facts.now_ms
        self.recent_actions = facts.recent_actions
        self.markets = facts.markets
        self.account = facts.account
        self.trades = self._trades()
        self.own = self._own_reservations()
        self.earlier = NOTHING_RESERVED if facts.account is UNREAD else facts.ledger.reserved
        self.reserved = self.earlier.joined(self.own)
        self.pending = self.account.resting_opens + self.reserved.opens
        if facts.scope.allows_isolated:
            self.projection = project_with_isolated(self.account, self.markets, self.pending, self.reserved)
        else:
            self.projection = project(self.account, self.markets, self.pending, self.reserved.leverages)
            withhold_reserved_margin(self.projection, self.account, self.markets, self.earlier)
        self.funds: list[Pool] = []
        self.pools: list[Pool] = []
        self.equity = facts.ledger.equity
        if facts.account is not UNREAD:
            self._find_pools()
            attested_usd_micro = micro_down(sum([pool.attested_equity_e16 for pool in self.tradable_pools()]))
            self.equity = self.equity.after_seeing(
                facts.scope.dexes, attested_usd_micro, self.now_ms, facts.scope.sub_account
            )

    def _trades(self) -> list[Trade]:
        trades = []
        for leg in self.order.legs if self.order else ():
            market = self.markets[leg.asset]
            # A sell's limit is only a floor, so the mark counts when it is higher.
            notional_e16 = leg.size_e8 * max(leg.price_e8, market.mark_e8)
            trades.append(
                Trade(
                    leg.asset, market.name, leg.is_buy, opens=not leg.reduce_only, rests=leg.rests,
                    notional_e16=notional_e16, offered=leg.price_e8, fair=market.mark_e8,
                )
            )  # fmt: skip
        return trades

    def _settled_ms(self) -> int:
        return self.expires_ms + VENUE_LAG_MS + 1

    def _own_reservations(self) -> Reservations:
        action, order, settled_ms = self.action, self.order, self._settled_ms()
        own = Reservations()
        stop_e8 = stop.trigger_e8 if order and (stop := order.stop) else 0
        if isinstance(order, Open):
            builder_fee = order.builder.fee_tenths_bp if order.builder else 0
            for leg in order.opening_legs:
                pending = PendingOpen(
                    leg.asset, leg.is_buy, leg.size_e8, leg.price_e8, builder_fee, settled_ms
                )
                # What rests, or leaves a stop, shows in the open orders and not in the positions.
                pending.waits_for_orders = leg.rests or bool(order.triggers)
                pending.stop_e8 = stop_e8
                pending.rests = leg.rests
                own.opens.append(pending)
        if order and order.grouping is Grouping.POSITION and self.facts.scope.requires_stops:
            own.stops.append(
                PendingStop(order.triggers[0].asset, order.triggers[0].is_buy, stop_e8, settled_ms)
            )
        if isinstance(action, Removal) and not self._may_remove_unknown_stops():
            for trigger in filter(None, map(self.placed_trigger, action.targets)):
                own.cancels.append(PendingCancel(trigger.asset, trigger.oid, settled_ms))
        if isinstance(action, SetLeverage):
            own.leverages.append(PendingLeverage(action.asset, action.leverage, settled_ms, action.isolated))
        if isinstance(action, MoveMargin):
            own.margins.append(PendingMargin(action.asset, action.usd_micro, settled_ms))
        return own

    def _may_remove_unknown_stops(self) -> bool:
        """Only a Pakt that requires no stops signs such an action. A later one must wait it out."""
        action, scope = self.action, self.facts.scope
        if isinstance(action, FreeCancel):
            return not action.spares_triggers
        if isinstance(action, Removal):
            # A modified trigger may stay on the position, and replace its stop.
            return scope.may_cancel_anything or (isinstance(action, Modify) and not scope.requires_stops)
        if isinstance(action, ScheduleCancel):
            return action.at_ms is not None
        order = self.order
        if order is None or scope.requires_stops:
            return False
        return order.grouping is Grouping.POSITION or order.may_rest_reduce_only

    def _find_pools(self) -> None:
        action, projection = self.action, self.projection
        for dex in [self.markets[asset].dex for asset in self.assets] or [MAIN_DEX]:
            pool = projection.cross_pool(dex)
            if pool not in self.pools:
                self.pools.append(pool)
                self.funds.append(projection.funds[pool.dex])
        # More margin can only help an isolated position.
        if self.facts.scope.allows_isolated and not (isinstance(action, MoveMargin) and action.usd_micro > 0):
            isolated = [projection.isolated[asset] for asset in action.assets if asset in projection.isolated]
            self.pools += [pool for pool in isolated if pool.exposure_e16]

    def ledger_if_refused(self) -> Ledger:
        return replace(self.facts.ledger, equity=self.equity)

    def ledger_if_signed(self) -> Ledger:
        ledger = self.facts.ledger
        volume, unsure_until_ms = ledger.open_volume_usd_micro, ledger.stops_unsure_until_ms
        if opening_usd_micro := self.opening_usd_micro():
            volume = volume.after_spending(opening_usd_micro, DAY_MS, self.now_ms)
        if self._may_remove_unknown_stops():
            scheduled_ms = self.action.at_ms or 0 if isinstance(self.action, ScheduleCancel) else 0
            unsure_until_ms = max(unsure_until_ms, self._settled_ms(), scheduled_ms + VENUE_LAG_MS + 1)
        return replace(
            ledger,
            reserved=ledger.reserved.joined(self.own),
            open_volume_usd_micro=volume,
            equity=self.equity,
            stops_unsure_until_ms=unsure_until_ms,
        )

    def rate_count(self) -> int:
        # Any other order that a cancel names is a resting one, or is refused for being unknown.
        if isinstance(self.action, Cancel) and self.facts.scope.allows_resting:
            return len(self.own.cancels)
        return self.action.count

    def opening_usd_micro(self) -> int:
        return micro_up(sum([trade.notional_e16 for trade in self.trades if trade.opens]))

    def placed_trigger(self, target: Target) -> PlacedTrigger | None:
        """A client's id names nothing for certain, since it can be given to a stop later."""
        trigger = self.account.triggers.get(target.oid) if isinstance(target.oid, int) else None
        return trigger if trigger and trigger.asset == target.asset else None

    def tradable_pools(self) -> list[Pool]:
        """The account, as far as the Pakt can put it at risk."""
        pools, dexes = self.projection.parts, self.facts.scope.dexes
        return (
            pools if dexes is None or self.account.unified else [pool for pool in pools if pool.dex in dexes]
        )

    def worst_size_e8(self, asset: int, *, long: bool) -> int:
        return sum(abs(holding.worst_e8(long=long)) for _, holding in self._holdings(asset))

    def liquidation_e8(self, asset: int, *, long: bool) -> int:
        """The nearest, of the worst size on that side, which must not be zero."""
        holdings = self._holdings(asset)
        prices_e8 = [
            pool.liquidation_e8(each, long=long) for pool, each in holdings if each.worst_e8(long=long)
        ]
        return max(prices_e8) if long else min(prices_e8)

    def _holdings(self, asset: int) -> list[tuple[Pool, Holding]]:
        pools = (self.projection.isolated.get(asset), self.projection.cross_pool(self.markets[asset].dex))
        return [(pool, pool.holdings[asset]) for pool in pools if pool and asset in pool.holdings]

    def about_pool(self, pool: Pool, finding: str) -> str:
        """The finding with the pool that it is about, or the plainer cause if a dex is empty."""
        if pool.isolated_name:
            return f"on {pool.isolated_name}'s isolated margin, {finding}"
        if self.account.unified:
            return finding
        name = next((market.dex_name for market in self.markets.values() if market.dex == pool.dex), "main")
        if not pool.attested_equity_e16:
            advice = "a standard account's collateral is separate on each dex, so move USDC there"
            return f"the {name} dex holds no funds: {advice}"
        return finding if pool.dex == MAIN_DEX else f"on the {name} dex, {finding}"

    def about_asset(self, asset: AssetId) -> str:
        market = self.markets.get(asset) if isinstance(asset, int) else None
        return f", and it {market.unsupported}" if market and market.unsupported else ""

    def reserved_until_ms(self) -> int:
        return max((reservation.settled_ms for reservation in self.earlier.all()), default=0)

    def without_reservations(self) -> Self:
        ledger = replace(self.facts.ledger, reserved=NOTHING_RESERVED)
        return type(self)(self.action, self.expires_ms, replace(self.facts, ledger=ledger))

    def describe_reservations(self) -> str:
        markets, positions = self.markets, self.account.positions
        reserved_e16 = sum(leg.size_e8 * markets[leg.asset].mark_e8 for leg in self.earlier.opens)
        held_e16 = sum(abs(positions[asset].size_e8) * markets[asset].mark_e8 for asset in positions)
        return (
            f"{counted(len(self.earlier.all()), 'signed action')} may still take effect, with"
            f" {dollars(micro_up(reserved_e16))} of opens that count even if they have filled."
            f" Apart from them, positions come to {dollars(micro_up(held_e16))}"
        )
