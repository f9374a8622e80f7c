"""Equity, margin and liquidation prices."""

from dataclasses import dataclass
from decimal import Decimal

from pakt_simulator.hyperliquid.ledger import Account, Position
from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import ZERO


@dataclass(slots=True)
class Holding:
    """A position at today's mark."""

    asset: Asset
    position: Position
    leverage: int
    cross: bool
    value: Decimal  # signed
    margin: Decimal
    maintenance: Decimal


class Pool:
    """The collateral behind one dex: its own, or on a unified account that of every dex with its token."""

    def __init__(self, state: State, account: Account, dex: str) -> None:
        self._state, self._account = state, account
        self._dexes = state.markets.sharing_collateral[dex] if account.unified else (dex,)
        self.holdings: list[Holding] = []
        self.cross_equity = sum((account.raw_usd.get(name, ZERO) for name in self._dexes), ZERO)
        self.cross_margin = self.cross_notional = self.cross_maintenance = self.isolated_margin = ZERO
        for coin, position in account.positions.items():
            asset = state.markets.by_name[coin]
            if asset.dex in self._dexes:
                self._add(asset, position)

    def _add(self, asset: Asset, position: Position) -> None:
        value = position.size * self._state.mark(asset)
        notional = abs(value)
        leverage = self._account.leverage(asset).value
        tier = asset.tier(notional)
        maintenance = notional * tier.rate - tier.deduction
        if position.isolated_raw_usd is None:
            margin = notional / leverage
            self.cross_equity += value
            self.cross_margin += margin
            self.cross_notional += notional
            self.cross_maintenance += maintenance
        else:
            margin = position.isolated_raw_usd + value
            self.isolated_margin += margin
        cross = position.isolated_raw_usd is None
        self.holdings.append(Holding(asset, position, leverage, cross, value, margin, maintenance))

    @property
    def equity(self) -> Decimal:
        return self.cross_equity + self.isolated_margin

    @property
    def order_margin(self) -> Decimal:
        """What resting orders that can open a position hold back."""
        held = ZERO
        for order in self._account.orders.values():
            asset = self._state.markets.by_name[order.coin]
            if asset.dex in self._dexes and not order.reduce_only and order.in_book:
                opening = max(ZERO, order.size - self._account.reducible(order.coin, order.is_buy))
                held += opening * order.price / self._account.leverage(asset).value
        return held

    @property
    def free_margin(self) -> Decimal:
        return self.cross_equity - self.cross_margin - self.order_margin

    @property
    def withdrawable(self) -> Decimal:
        held = self.cross_margin
        if self._state.unconfirmed.orders_reduce_withdrawable:
            held += self.order_margin
        return max(ZERO, self.cross_equity - max(held, self.cross_notional / 10))

    def holding(self, asset: Asset) -> Holding:
        return next(holding for holding in self.holdings if holding.asset is asset)

    def available_to_open(self, asset: Asset, is_buy: bool) -> Decimal:
        """Free margin once any position on the other side has been closed."""
        opposed = (h for h in self.holdings if h.asset is asset and (h.value < 0) == is_buy)
        return max(ZERO, self.free_margin + sum(holding.margin for holding in opposed))

    def liquidation_price(self, holding: Holding) -> Decimal | None:
        cushion = holding.margin
        if holding.cross:
            cushion = self.cross_equity - (self.cross_maintenance - holding.maintenance)
        size = holding.position.size
        # The tier that counts is the one that the position is in at that price.
        for tier in reversed(holding.asset.tiers):
            price = (holding.value - cushion - tier.deduction) / (size - tier.rate * abs(size))
            if price > 0 and abs(size) * price >= tier.lower_bound:
                return price
        return None
