"""From Hyperliquid's fills, candles and order book to records. One odd row spoils no other."""

from typing import Any

from pakt.perps.hyperliquid.replies import is_perpetual, number, size_of
from pakt.perps.records import Candle, Fill, FillCause, Level, OrderBook
from pakt_proto.faults import printable
from pakt_venues.hyperliquid.fields import bad, field, integer, readable


def fills(reply: Any) -> list[Fill]:
    """Newest first. Only a liquidation has its cause."""

    def fill(row: Any) -> Fill | None:
        coin, liquidation = field(row, "coin", str), row.get("liquidation")
        if not is_perpetual(coin):
            return None
        direction = printable(field(row, "dir", str)[:40])
        # The other side of a liquidation has the field too, but is the maker.
        was_liquidated = bool(liquidation) and row.get("crossed") is not False
        return Fill(
            time_ms=integer(row, "time"),
            market=printable(coin[:64]),
            order_id=integer(row, "oid"),
            side="buy" if field(row, "side", str) == "B" else "sell",
            direction=direction,
            size=size_of(row.get("sz"), "sz"),
            price=number(row.get("px"), "px"),
            realized_pnl_usd=number(row.get("closedPnl"), "closedPnl"),
            fee_usd=number(row.get("fee"), "fee"),
            cause="liquidation" if was_liquidated else None,
        )

    return sorted(readable(reply, fill), key=lambda each: -each.time_ms)


def cause(reply: Any) -> FillCause | None:
    """From orderStatus."""
    if field(reply, "status", str) == "unknownOid":
        return None
    order_type = field(field(field(reply, "order", dict), "order", dict), "orderType", str)
    if "Stop" in order_type:
        return "stop_loss"
    return "take_profit" if "Take Profit" in order_type else "order"


def candles(reply: Any) -> list[Candle]:
    def candle(row: Any) -> Candle:
        start_ms = integer(row, "t")
        opening, high, low, close, volume = (number(row.get(name), name) for name in "ohlcv")
        return Candle(start_ms, open=opening, high=high, low=low, close=close, volume=volume)

    return readable(reply, candle)


def order_book(market: str, depth: int, reply: Any) -> OrderBook:
    def level(row: Any) -> Level:
        orders = integer(row, "n")
        return Level(number(row.get("px"), "px"), size_of(row.get("sz"), "sz"), orders)

    sides = field(reply, "levels", list)
    if len(sides) != 2:
        raise bad("levels", sides, "a pair")
    bids, asks = (tuple(readable(side, level)[:depth]) for side in sides)
    return OrderBook(market, integer(reply, "time"), bids, asks)
