"""A perpetuals action, with the account projected as if it and every live signature had taken effect."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from pakt_enclave.model.proposed import Proposed, Trade
from pakt_enclave.model.windows import DAY_MS, Window
from pakt_enclave.perps.account import UNREAD, PendingOpen, VenueAccount
from pakt_enclave.perps.actions import Cancel, Open, Order, PerpsAction, SetLeverage
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.perps.market import MAIN_DEX, Market
from pakt_enclave.perps.projection import Holding, Pool, project
from pakt_enclave.perps.reservations import NOTHING_RESERVED, PendingCancel, PendingLeverage, Reservations
from pakt_enclave.units import counted, dollars, micro_down, micro_up
from pakt_proto.limits import VENUE_LAG_MS


class Facts(Struct, kw_only=True, gc=False):
    """All that an action is judged on, once the venue has checked the evidence."""

    now_ms: int
    markets: dict[int, Market]
    account: VenueAccount
    # The dexes that the Pakt can trade; None for all of them.
    dexes: tuple[int, ...] | None
    # With these facts noted as used, and without the reservations that they release.
    ledger: Ledger
    recent_actions: Window
    recent_exits: Window


class ProposedPerps(Proposed):
    action: PerpsAction

    def __init__(self, action: PerpsAction, expires_ms: int, facts: Facts) -> None:
        self.action = action
        self.expires_ms = expires_ms
        self.facts = facts
        self.now_ms = facts.now_ms
        self.recent_actions = facts.recent_actions
        self.markets = facts.markets
        self.account = facts.account
        self.trades = self._trades()
        # What its own signature would reserve, what earlier ones do, and both.
        self.own = self._own_reservations()
        self.earlier = NOTHING_RESERVED if facts.account is UNREAD else facts.ledger.reserved
        self.reserved = self.earlier.joined(self.own)
        # Every open that may yet fill.
        self.pending = self.account.resting_opens + self.reserved.opens
        self.projection = project(self.account, self.markets, self.pending, self.reserved.leverages)
        # The pools that the invariants judge.
        self.touched: list[Pool] = []
        self.equity = facts.ledger.equity
        if facts.account is not UNREAD:
            dexes = {self.markets[asset].dex: None for asset in action.assets} or {MAIN_DEX: None}
            self.touched = list({self.projection.cross_pool(dex): None for dex in dexes})
            attested_e16 = sum([pool.attested_equity_e16 for pool in self.tradable_pools()])
            self.equity = self.equity.after_seeing(facts.dexes, micro_down(attested_e16), self.now_ms)

    def _trades(self) -> list[Trade]:
        trades = []
        for leg in self.action.legs if isinstance(self.action, Order) else ():
            market = self.markets[leg.asset]
            # A sell's limit is only a floor, so the mark counts when it is higher.
            notional_e16 = leg.size_e8 * max(leg.price_e8, market.mark_e8)
            trades.append(
                Trade(
                    leg.asset, market.name, leg.is_buy, opens=not leg.reduce_only,
                    notional_e16=notional_e16, offered=leg.price_e8, fair=market.mark_e8,
                )
            )  # fmt: skip
        return trades

    def _own_reservations(self) -> Reservations:
        action, settled_ms = self.action, self.expires_ms + VENUE_LAG_MS + 1
        if isinstance(action, Open):
            opens = [
                PendingOpen(
                    leg.asset,
                    leg.is_buy,
                    leg.size_e8,
                    leg.price_e8,
                    builder_fee_tenths_bp=action.builder.fee_tenths_bp if action.builder else 0,
                    settled_ms=settled_ms,
                    waits_for_orders=bool(action.triggers),
                    stop_e8=action.stop.trigger_e8 if action.stop else 0,
                )
                for leg in action.opening_legs
            ]
            return Reservations(opens=opens)
        if isinstance(action, Cancel):
            return Reservations(
                cancels=[PendingCancel(asset, oid, settled_ms) for asset, oid in action.targets]
            )
        if isinstance(action, SetLeverage):
            return Reservations(leverages=[PendingLeverage(action.asset, action.leverage, settled_ms)])
        return NOTHING_RESERVED

    def ledger_if_refused(self) -> Ledger:
        return replace(self.facts.ledger, equity=self.equity)

    def ledger_if_signed(self) -> Ledger:
        ledger = self.facts.ledger
        volume = ledger.open_volume_usd_micro
        if opening_usd_micro := self.opening_usd_micro():
            volume = volume.after_spending(opening_usd_micro, DAY_MS, self.now_ms)
        reserved = ledger.reserved.joined(self.own)
        return replace(ledger, reserved=reserved, open_volume_usd_micro=volume, equity=self.equity)

    def opening_usd_micro(self) -> int:
        return micro_up(sum([trade.notional_e16 for trade in self.trades if trade.opens]))

    def tradable_pools(self) -> list[Pool]:
        """The account, as far as the Pakt can put it at risk."""
        pools, dexes = self.projection.pools(), self.facts.dexes
        return (
            pools if dexes is None or self.account.unified else [pool for pool in pools if pool.dex in dexes]
        )

    def worst_size_e8(self, asset: int, *, long: bool) -> int:
        return sum(abs(holding.worst_e8(long=long)) for _, holding in self._holdings(asset))

    def liquidation_e8(self, asset: int, *, long: bool) -> int:
        """Of the worst size on that side, which must not be zero."""
        holdings = self._holdings(asset)
        return next(
            pool.liquidation_e8(each, long=long) for pool, each in holdings if each.worst_e8(long=long)
        )

    def _holdings(self, asset: int) -> list[tuple[Pool, Holding]]:
        """The isolated position first, if there is one: pending opens are always projected as cross."""
        pools = (self.projection.isolated.get(asset), self.projection.cross_pool(self.markets[asset].dex))
        return [(pool, pool.holdings[asset]) for pool in pools if pool and asset in pool.holdings]

    def about_pool(self, pool: Pool, finding: str) -> str:
        """The finding with the dex that it is about, or the plainer cause if that dex is empty."""
        if self.account.unified:
            return finding
        name = next((market.dex_name for market in self.markets.values() if market.dex == pool.dex), "main")
        if not pool.attested_equity_e16:
            advice = "a standard account's collateral is separate on each dex, so move USDC there"
            return f"the {name} dex holds no funds: {advice}"
        return finding if pool.dex == MAIN_DEX else f"on the {name} dex, {finding}"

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
