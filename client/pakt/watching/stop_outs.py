"""Positions that the venue closed by itself. No receipt shows these, since the enclave signs nothing then."""

from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from pakt.onboarding.venue import Venue
from pakt_venues.hyperliquid import models
from pakt_venues.hyperliquid.fields import field, parse, scaled, signed_micro


class Fill(models.Model):
    coin: str
    px: str
    sz: str
    time: int
    oid: models.Natural
    tid: int
    dir: str
    closed_pnl: str
    crossed: bool
    liquidation: dict[str, Any] | None = None


class StopOut(NamedTuple):
    order_id: int
    market: str
    size: Decimal
    # The average.
    price: Decimal
    pnl_usd: Decimal
    is_liquidation: bool


def read_fills(venue: Venue, since_ms: int) -> list[Fill]:
    parser = partial(parse, model=list[Fill])
    return venue.read("userFillsByTime", parser, user=f"0x{venue.user.hex()}", startTime=since_ms)


def stop_outs(venue: Venue, fills: list[Fill]) -> list[StopOut]:
    """One for each order. A fill does not say what kind of order made it, so each closing order is looked up."""
    by_order: dict[int, list[Fill]] = {}
    for fill in fills:
        if fill.crossed and not fill.dir.startswith("Open"):
            by_order.setdefault(fill.oid, []).append(fill)
    found = []
    for oid, parts in by_order.items():
        is_liquidation = (parts[0].liquidation or {}).get("liquidatedUser") == f"0x{venue.user.hex()}"
        if is_liquidation or venue.read("orderStatus", _is_stop, user=f"0x{venue.user.hex()}", oid=oid):
            size = sum(_number(each.sz) for each in parts) or Decimal(1)
            value = sum(_number(each.sz) * _number(each.px) for each in parts)
            pnl = Decimal(sum(signed_micro(each.closed_pnl, "closedPnl") for each in parts)).scaleb(-6)
            found.append(StopOut(oid, parts[0].coin, size, round(value / size, 8), pnl, is_liquidation))
    return found


def _is_stop(reply: Any) -> bool:
    if field(reply, "status", str) != "order":
        return False
    return "Stop" in field(field(field(reply, "order", dict), "order", dict), "orderType", str)


def _number(text: str) -> Decimal:
    return Decimal(scaled(text, "a fill's size or price", 8, high=10**30)).scaleb(-8)
