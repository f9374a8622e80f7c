"""The life of orders. There is no book: any size trades at the mark, as far as `Conditions` allow."""

from dataclasses import dataclass, replace
from decimal import Decimal

from pakt_simulator.hyperliquid.conditions import Conditions
from pakt_simulator.hyperliquid.errors import LegRejected
from pakt_simulator.hyperliquid.ledger import Account, Order, Trigger
from pakt_simulator.hyperliquid.margin import Pool
from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.positions import book_fill
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import ZERO, Json, text

MINIMUM_USD = 10
_IMMEDIATE = ("Ioc", "FrontendMarket")
_MARKET_TRIGGER_SLIPPAGE = Decimal("0.1")
_REDUCE_ONLY = "Reduce only order would increase position."


@dataclass
class Matcher:
    """Places, fills and cancels one user's orders."""

    state: State
    conditions: Conditions
    user: str

    @property
    def account(self) -> Account:
        return self.state.account(self.user)

    def asset(self, order: Order) -> Asset:
        return self.state.markets.by_name[order.coin]

    def place_limit(self, order: Order) -> Json:
        """Raises LegRejected, or returns the leg's status."""
        fraction = self.conditions.next_fill_fraction()
        asset = self.asset(order)
        mark = self.state.mark(asset)
        reducible = self.account.reducible(order.coin, order.is_buy)
        if order.reduce_only and not reducible:
            raise self._reject(order, "reduceOnlyRejected", _REDUCE_ONLY)
        self._check_minimum(order, reducible)
        crosses = _accepts(order, mark)
        if problem := self._margin_problem(order, mark if crosses else order.price):
            raise self._reject(order, "perpMarginRejected", problem)
        if crosses and order.tif == "Alo":
            message = f"Post only order would have immediately matched, bbo was {text(mark)}@{text(mark)}."
            raise self._reject(order, "badAloPxRejected", message)

        wanted = min(order.size, reducible) if order.reduce_only else order.size
        size = asset.whole_lots(wanted * fraction) if crosses else ZERO
        if not size and order.tif in _IMMEDIATE:
            message = "Order could not immediately match against any resting orders."
            raise self._reject(order, "iocCancelRejected", message)
        price = order.price if self.conditions.fill_at_limit else mark
        if size:
            self._fill(order, size, price, crossed=True)
        remainder = replace(order, size=wanted - size)
        ids = {"oid": order.oid} | ({"cloid": order.cloid} if order.cloid else {})
        if remainder.size and order.tif not in _IMMEDIATE:
            self.state.rest(self.user, remainder)
            return {"resting": ids}
        self.state.close(self.user, remainder, "canceled" if remainder.size else "filled")
        return {"filled": {"totalSz": text(size), "avgPx": text(price), **ids}}

    def place_trigger(self, order: Order, parent: Order | None = None) -> None:
        if self.conditions.failing_triggers:
            self.conditions.failing_triggers -= 1
            raise self._reject(order, "badTriggerPxRejected", "Invalid TP/SL price.")
        reducible = self.account.reducible(order.coin, order.is_buy)
        if order.position_tpsl and not reducible:
            raise self._reject(order, "reduceOnlyRejected", _REDUCE_ONLY)
        if order.size:
            self._check_minimum(order, parent.size if parent else reducible)
        self.state.rest(self.user, order)

    def cancel(self, order: Order, status: str = "canceled") -> None:
        self.state.close(self.user, order, status)
        self.settle_children(order, activate=False)

    def settle_children(self, parent: Order, activate: bool) -> None:
        for child in [order for order in self.account.orders.values() if order.waiting_for == parent.oid]:
            if activate:
                self.state.rest(self.user, replace(child, waiting_for=None))
            else:
                self.state.close(self.user, child, "canceled")

    def cancel_useless_exits(self, coin: str) -> None:
        for order in self.active_orders(coin):
            if order.reduce_only and not self.account.reducible(coin, order.is_buy):
                self.cancel(order, "reduceOnlyCanceled")

    def fill_resting(self, coin: str) -> None:
        mark = self.state.mark(self.state.markets.by_name[coin])
        for order in self.active_orders(coin):
            if order.oid in self.account.orders and order.in_book and _accepts(order, mark):
                self._execute(order, order.price, crossed=False)

    def fire_triggers(self, coin: str) -> None:
        mark = self.state.mark(self.state.markets.by_name[coin])
        for order in self.active_orders(coin):
            trigger = order.trigger
            if not trigger or order.oid not in self.account.orders:
                continue
            if mark < trigger.price if order.fires_above else mark > trigger.price:
                continue
            slippage = (mark / trigger.price - 1) * order.direction
            if _accepts(order, mark) or (trigger.is_market and slippage <= _MARKET_TRIGGER_SLIPPAGE):
                self._execute(order, self._trigger_fill_price(order, trigger, mark), crossed=True)
            elif trigger.is_market:
                self.cancel(order, "triggered")  # the mark gapped past both bounds: nothing fills
            else:
                size = order.size or self.account.reducible(coin, order.is_buy)
                self.state.rest(self.user, replace(order, trigger=None, tif="Gtc", size=size))

    def active_orders(self, coin: str) -> list[Order]:
        return [o for o in self.account.orders.values() if o.coin == coin and o.waiting_for is None]

    def _trigger_fill_price(self, order: Order, trigger: Trigger, mark: Decimal) -> Decimal:
        prices = [mark]
        if self.conditions.trigger_fill != "mark":
            prices.append(order.price)
        if self.conditions.trigger_fill == "tolerance" and trigger.is_market:
            prices.append(trigger.price * (1 + _MARKET_TRIGGER_SLIPPAGE * order.direction))
        return max(prices) if order.is_buy else min(prices)

    def _execute(self, order: Order, price: Decimal, crossed: bool) -> None:
        """Fills the whole of an order that was waiting."""
        del self.state.edit(self.user).orders[order.oid]  # so that it holds no margin against itself
        size = order.size
        if order.reduce_only:
            reducible = self.account.reducible(order.coin, order.is_buy)
            size = min(size, reducible) if size else reducible
        if not size:
            self.cancel(order, "reduceOnlyCanceled")
        elif self._margin_problem(order, price):
            self.cancel(order, "marginCanceled")
        else:
            for oid in order.siblings:
                if sibling := self.account.orders.get(oid):
                    self.cancel(sibling, "siblingFilledCanceled")
            self._fill(order, size, price, crossed)
            self.state.close(self.user, replace(order, size=ZERO), "filled")
            self.settle_children(order, activate=True)

    def _fill(self, order: Order, size: Decimal, price: Decimal, crossed: bool) -> None:
        reducible = self.account.reducible(order.coin, order.is_buy)
        book_fill(self.state, self.user, order, size, price, crossed)
        if 0 < reducible <= size:
            self.cancel_useless_exits(order.coin)

    def _check_minimum(self, order: Order, full_close: Decimal) -> None:
        if order.size * order.price < MINIMUM_USD and not (
            order.reduce_only and order.size >= full_close > 0
        ):
            raise self._reject(order, "minTradeNtlRejected", "Order must have minimum value of $10.")

    def _margin_problem(self, order: Order, price: Decimal) -> str | None:
        account, asset = self.account, self.asset(order)
        opening = order.size - account.reducible(order.coin, order.is_buy)
        if order.reduce_only or opening <= 0:
            return None
        if asset.isolated_only and account.leverage(asset).cross:
            return "Cross margin is not allowed for this asset."
        leverage = account.leverage(asset).value
        available = Pool(self.state, account, asset.dex).available_to_open(asset, order.is_buy)
        if opening * price / leverage > available:
            return "Insufficient margin to place order."
        resulting = abs(account.size(order.coin) + order.size * order.direction)
        if leverage > asset.tier(resulting * price).max_leverage:
            return "Order would exceed maximum position size for current leverage."
        return None

    def _reject(self, order: Order, status: str, message: str) -> LegRejected:
        self.state.close(self.user, order, status)
        return LegRejected(f"{message} asset={self.asset(order).id}")


def _accepts(order: Order, price: Decimal) -> bool:
    return price <= order.price if order.is_buy else price >= order.price
