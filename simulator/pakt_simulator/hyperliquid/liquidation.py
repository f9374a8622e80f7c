"""Closes the positions of a pool whose equity is below its maintenance margin.

They close whole, at the mark, and the owner keeps what is left. Below two thirds of the maintenance
margin the venue's backstop takes them over instead: it keeps what is left, and bears any deficit.
"""

from decimal import Decimal

from pakt_simulator.hyperliquid.ledger import Order
from pakt_simulator.hyperliquid.margin import Holding, Pool
from pakt_simulator.hyperliquid.matching import Matcher
from pakt_simulator.hyperliquid.positions import book_fill
from pakt_simulator.hyperliquid.values import ZERO


def liquidate(matcher: Matcher, dex: str) -> None:
    if not matcher.conditions.liquidates:
        return
    pool = Pool(matcher.state, matcher.account, dex)
    for holding in pool.holdings:
        if not holding.cross and holding.margin < holding.maintenance:
            _close_out(matcher, dex, [holding], holding.margin)
    if pool.cross_equity < pool.cross_maintenance:
        _close_out(matcher, dex, [holding for holding in pool.holdings if holding.cross], pool.cross_equity)


def _close_out(matcher: Matcher, dex: str, holdings: list[Holding], equity: Decimal) -> None:
    state, user = matcher.state, matcher.user
    backstop = 3 * equity < 2 * sum(holding.maintenance for holding in holdings)
    for holding in holdings:
        asset, size = holding.asset, abs(holding.position.size)
        for order in matcher.active_orders(asset.name):
            matcher.cancel(order, "liquidatedCanceled")
        mark = state.mark(asset)
        order = Order(
            oid=state.next_id(),
            coin=asset.name,
            is_buy=holding.position.size < 0,
            price=mark,
            size=ZERO,
            original_size=size,
            time=state.now,
            reduce_only=True,
            tif="LiquidationMarket",
            liquidation="backstop" if backstop else "market",
        )
        book_fill(state, user, order, size, mark, crossed=True)
        state.close(user, order, "filled")
    if backstop:
        state.edit(user).credit(dex, -equity)
