"""The order book that the venue shows: a ladder of quotes around the mark, and its users' resting orders.

The ladder is for clients to price from. It does not limit fills, which follow the mark and `Conditions`.
"""

from collections import defaultdict
from decimal import Decimal

from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import Json, text

DEPTH = 20
LEVEL_USD = 100_000


def best_quote(asset: Asset, mark: Decimal, is_buy: bool) -> Decimal:
    """The nearest valid price on that side of the mark. A bid of zero means that there is none."""
    if is_buy:
        just_below = mark.next_minus()
        return just_below - just_below % asset.tick(just_below)
    return mark - mark % asset.tick(mark) + asset.tick(mark)


def levels(state: State, asset: Asset) -> list[list[Json]]:
    return [[], []] if asset.delisted else [_side(state, asset, is_buy) for is_buy in (True, False)]


def _side(state: State, asset: Asset, is_buy: bool) -> list[Json]:
    sizes: defaultdict[Decimal, list[Decimal]] = defaultdict(list)
    mark = price = state.mark(asset)
    while len(sizes) < DEPTH and (price := best_quote(asset, price, is_buy)) > 0:
        sizes[price].append(asset.whole_lots(LEVEL_USD / price) or Decimal(1))
    for user in state.users_with_orders:
        for order in state.account(user).orders.values():
            # `set_fill` can leave a remainder past the mark, which would cross the book.
            if (
                order.coin == asset.name
                and order.is_buy == is_buy
                and order.in_book
                and not order.accepts(mark)
            ):
                sizes[order.price].append(order.size)
    return [
        {"px": text(price), "sz": text(sum(sizes[price], Decimal(0))), "n": len(sizes[price])}
        for price in sorted(sizes, reverse=is_buy)[:DEPTH]
    ]
