"""The life of orders. Any size trades at the mark, as far as `Conditions` allow. Users never meet."""

from dataclasses import dataclass, replace
from decimal import Decimal

from pakt_simulator.hyperliquid import shapes
from pakt_simulator.hyperliquid.book import best_quote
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
        crosses = order.accepts(mark)
        if problem := self._margin_problem(order, mark if crosses else order.price):
            raise self._reject(order, "perpMarginRejected", problem)
        if crosses and order.tif == "Alo":
            bbo = "@".join(text(best_quote(asset, mark, is_buy)) for is_buy in (True, False))
            message = f"Post only order would have immediately matched, bbo was {bbo}."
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
        if remainder.size and order.tif not in _IMMEDIATE:
            self.state.rest(self.user, remainder)
            if order.reduce_only:
                self._make_room_for_exit(remainder)
            return {"resting": shapes.ids(order)}
        self.state.close(self.user, remainder, "canceled" if remainder.size else "filled")
        return {"filled": {"totalSz": text(size), "avgPx": text(price), **shapes.ids(order)}}

    def place_trigger(self, order: Order, parent: Order | None = None) -> None:
        if self.conditions.failing_triggers:
            self.conditions.failing_triggers -= 1
            raise self._reject(order, "badTriggerPxRejected", "Invalid TP/SL price.")
        reducible = self.account.reducible(order.coin, order.is_buy)
        if order.position_tpsl and not reducible:
            raise self._reject(order, "reduceOnlyRejected", _REDUCE_ONLY)
        if order.size:
            self._check_minimum(order, parent.size if parent else reducible)
        if order.position_tpsl and self.state.unconfirmed.position_tpsl_replaces:
            for other in self.active_orders(order.coin):
                if other.position_tpsl and other.fires_above == order.fires_above:
                    self.cancel(other)
        self.state.rest(self.user, order)

    def cancel_on_request(self, order: Order) -> None:
        self.cancel(order)
        if self.state.unconfirmed.cancel_takes_siblings:
            self._cancel_siblings(order, "canceled")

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
            if order.oid in self.account.orders and order.in_book and order.accepts(mark):
                self.execute(order, order.price, crossed=False)

    def fire_triggers(self, coin: str) -> None:
        mark = self.state.mark(self.state.markets.by_name[coin])
        for order in self.active_orders(coin):
            trigger = order.trigger
            if not trigger or order.oid not in self.account.orders:
                continue
            if mark < trigger.price if order.fires_above else mark > trigger.price:
                continue
            if (self._worst_price(order, trigger) - mark) * order.direction >= 0:
                self.execute(order, self._trigger_fill_price(order, trigger, mark), crossed=True)
            elif trigger.is_market:
                self.cancel(order, "triggered")  # the mark gapped past its bound: nothing fills
            else:
                size = order.size or self.account.reducible(coin, order.is_buy)
                self.state.rest(self.user, replace(order, trigger=None, tif="Gtc", size=size))

    def active_orders(self, coin: str) -> list[Order]:
        return [o for o in self.account.orders.values() if o.coin == coin and o.waiting_for is None]

    def execute(self, order: Order, price: Decimal, crossed: bool, at_most: Decimal | None = None) -> None:
        """Fills an order that was waiting. What `at_most` leaves of it goes on resting."""
        del self.state.edit(self.user).orders[order.oid]  # so that it holds no margin against itself
        size = order.size
        if order.reduce_only:
            reducible = self.account.reducible(order.coin, order.is_buy)
            size = min(size, reducible) if size else reducible
        if not size:
            self.cancel(order, "reduceOnlyCanceled")
        elif self._margin_problem(order, price):
            self.state.close(self.user, order, "marginCanceled")
            self.settle_children(order, activate=order.size < order.original_size)
        elif at_most is not None and at_most < size:
            self._fill(order, at_most, price, crossed)
            self.state.rest(self.user, replace(order, size=order.size - at_most))
        else:
            self._cancel_siblings(order, "siblingFilledCanceled")
            self._fill(order, size, price, crossed)
            self.state.close(self.user, replace(order, size=ZERO), "filled")
            self.settle_children(order, activate=True)

    def _worst_price(self, order: Order, trigger: Trigger) -> Decimal:
        if not trigger.is_market or self.state.unconfirmed.limit_binds_market_trigger:
            return order.price
        return _worse(order, order.price, trigger.price * (1 + _MARKET_TRIGGER_SLIPPAGE * order.direction))

    def _trigger_fill_price(self, order: Order, trigger: Trigger, mark: Decimal) -> Decimal:
        match self.conditions.trigger_fill:
            case "limit":
                return _worse(order, mark, order.price)
            case "tolerance":
                return self._worst_price(order, trigger)
        return mark

    def _cancel_siblings(self, order: Order, status: str) -> None:
        for oid in order.siblings:
            if sibling := self.account.orders.get(oid):
                self.cancel(sibling, status)

    def _make_room_for_exit(self, newest: Order) -> None:
        """Cancels earlier reduce-only orders, oldest first, until the total fits the position."""
        position = self.account.reducible(newest.coin, newest.is_buy)
        triggers_count = self.state.unconfirmed.reduce_only_displaces_triggers
        exits = [
            order
            for order in self.active_orders(newest.coin)
            if order.reduce_only and order.is_buy == newest.is_buy and (order.in_book or triggers_count)
        ]
        total = sum(order.size or position for order in exits)
        for order in sorted(exits, key=lambda order: order.oid):
            if total > position and order.oid != newest.oid:
                total -= order.size or position
                self.cancel(order, "reduceOnlyCanceled")

    def _fill(self, order: Order, size: Decimal, price: Decimal, crossed: bool) -> None:
        before = abs(self.account.size(order.coin))
        reducible = self.account.reducible(order.coin, order.is_buy)
        book_fill(self.state, self.user, order, size, price, crossed)
        if 0 < reducible <= size:
            self.cancel_useless_exits(order.coin)
        elif before and self.state.unconfirmed.position_tpsl_scales:
            self._scale_position_triggers(order.coin, before)

    def _scale_position_triggers(self, coin: str, size_before: Decimal) -> None:
        size_now = abs(self.account.size(coin))
        for order in self.active_orders(coin):
            if order.position_tpsl and order.size:
                # Never to zero, which would mean the whole position.
                size = self.asset(order).whole_lots(order.size * size_now / size_before) or order.size
                self.state.rest(self.user, replace(order, size=size))

    def _check_minimum(self, order: Order, full_close: Decimal) -> None:
        unconfirmed = self.state.unconfirmed
        if unconfirmed.full_close_escapes_minimum and order.reduce_only and order.size >= full_close > 0:
            return
        price = self.state.mark(self.asset(order)) if unconfirmed.minimum_valued_at_mark else order.price
        if order.size * price < MINIMUM_USD:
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
            return "Order would cause position to exceed margin tier limit at current leverage."
        return None

    def _reject(self, order: Order, status: str, message: str) -> LegRejected:
        self.state.close(self.user, order, status)
        return LegRejected(f"{message} asset={self.asset(order).id}")


def _worse(order: Order, *prices: Decimal) -> Decimal:
    return max(prices) if order.is_buy else min(prices)
