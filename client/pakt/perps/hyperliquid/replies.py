"""From Hyperliquid's replies to records. Whatever is missing or malformed raises BadReply."""

from decimal import Decimal
from typing import Any, NamedTuple

from pakt.perps.records import Execution, FundingRate, Market, Position, Trigger
from pakt.perps.venue import Action, Order
from pakt_attestor.hyperliquid.fields import BadReply, bad, expect, field, integer, signed_decimal
from pakt_attestor.hyperliquid.listings import Dex, Listing, dex_of
from pakt_enclave.units import BPS
from pakt_proto.faults import printable

_NO_MATCH = "could not immediately match"


def number(parent: Any, name: str, places: int = 8) -> Decimal:
    """Rounding removes the venue's float noise."""
    text = field(parent, name, str)
    try:
        return round(Decimal(text), places) + 0 if Decimal(text).is_finite() else Decimal("")
    except ArithmeticError:
        raise bad(name, text, "a decimal") from None


def _optional(parent: dict[str, Any], name: str) -> Decimal | None:
    return None if parent.get(name) is None else number(parent, name)


def _size(parent: Any, name: str) -> Decimal:
    """No perpetual's lot is finer than 10^-6."""
    return Decimal(signed_decimal(parent, name, 6)).scaleb(-6)


def market(asset: int, name: str, reply: Any) -> Market:
    dex = Dex(dex_of(asset), "", {})
    listing = Listing(dex.number, reply)
    listed = listing.market(asset, dex, 0)
    if listed.name != name:
        raise BadReply(f"asset {asset} is no longer {name}")
    context = reply[1][asset % 10_000]
    mark, interest = number(context, "markPx"), _size(context, "openInterest")
    return Market(
        market=name,
        asset=asset,
        mid=_optional(context, "midPx"),
        mark=mark,
        funding_bps_per_hour=number(context, "funding", 12) * BPS,
        open_interest=interest,
        open_interest_usd=round(interest * mark, 2),
        max_leverage=listed.tiers[0].max_leverage,
        size_decimals=listed.size_decimals,
        unsupported=f"{name} {listed.unsupported}" if listed.unsupported else None,
    )


class DexState(NamedTuple):
    # Isolated margin included.
    account_value: Decimal
    positions: list[Position]


def dex_state(reply: Any) -> DexState:
    entries = [field(entry, "position", dict) for entry in field(reply, "assetPositions", list)]
    return DexState(
        number(field(reply, "marginSummary", dict), "accountValue"),
        [_position(entry) for entry in entries if _size(entry, "szi")],
    )


def _position(entry: dict[str, Any]) -> Position:
    size, value = _size(entry, "szi"), number(entry, "positionValue")
    mark, liquidation = round(value / abs(size), 8), _optional(entry, "liquidationPx")
    leverage = field(entry, "leverage", dict)
    return Position(
        market=field(entry, "coin", str),
        side="long" if size > 0 else "short",
        size=abs(size),
        size_usd=value,
        entry_price=number(entry, "entryPx"),
        mark=mark,
        unrealized_pnl_usd=number(entry, "unrealizedPnl"),
        margin_used_usd=number(entry, "marginUsed"),
        leverage=integer(leverage, "value", 1),
        margin_mode="cross" if field(leverage, "type", str) == "cross" else "isolated",
        liquidation_price=liquidation,
        liquidation_distance_pct=(
            round((1 - liquidation / mark) * (100 if size > 0 else -100), 2) if liquidation and mark else None
        ),
    )


def spot_usdc(reply: Any) -> Decimal:
    balances = field(reply, "balances", list)
    return sum((number(each, "total") for each in balances if field(each, "coin", str) == "USDC"), Decimal(0))


def cross_leverage(reply: Any) -> int | None:
    setting = field(reply, "leverage", dict)
    return integer(setting, "value", 1) if field(setting, "type", str) == "cross" else None


def triggers(reply: Any) -> list[Trigger]:
    orders = expect(reply, list, "the reply")
    # A child whose parent has not filled is listed at the top level too, where it looks live.
    waiting = {integer(child, "oid", 0) for order in orders for child in field(order, "children", list)}
    return [
        Trigger(
            order_id=order["oid"],
            market=field(order, "coin", str),
            protects="short" if field(order, "side", str) == "B" else "long",
            kind="stop_loss" if field(order, "orderType", str).startswith("Stop") else "take_profit",
            trigger_price=number(order, "triggerPx"),
            size=_size(order, "sz") or None,
            is_market=order["orderType"].endswith("Market"),
        )
        for order in orders
        if field(order, "isTrigger", bool)
        and field(order, "reduceOnly", bool)
        and integer(order, "oid", 0) not in waiting
    ]


def funding_history(reply: Any) -> list[FundingRate]:
    return [
        FundingRate(integer(row, "time", 0), number(row, "fundingRate", 12) * BPS)
        for row in expect(reply, list, "the reply")
    ]


def _fill(order: Order, size: Decimal, price: Decimal | None) -> Execution:
    return Execution(
        "filled" if size >= order.size else "partly_filled" if size else "not_filled", size, price
    )


def execution(action: Action, reply: Any) -> Execution:
    """From /exchange."""
    if field(reply, "status", str) != "ok":
        return Execution("rejected", detail=printable(field(reply, "response", str)[:300]))
    response = field(reply, "response", dict)
    statuses = field(response["data"], "statuses", list) if "data" in response else []
    errors = [
        printable(str(each["error"])[:300]) for each in statuses if type(each) is dict and "error" in each
    ]
    if not isinstance(action, Order):
        return Execution("rejected", detail=" ".join(errors)) if errors else Execution("accepted")
    first = expect(statuses[0] if statuses else None, dict, "the order's status")
    if "error" in first:
        return Execution("not_filled" if _NO_MATCH in errors[0] else "rejected", detail=errors[0])
    filled = field(first, "filled", dict)
    return _fill(action, _size(filled, "totalSz"), number(filled, "avgPx"))


class OrderStatus(NamedTuple):
    status: str
    oid: int
    traded: Decimal


def order_status(reply: Any) -> OrderStatus | None:
    if field(reply, "status", str) == "unknownOid":
        return None
    found = field(reply, "order", dict)
    order = field(found, "order", dict)
    traded = _size(order, "origSz") - _size(order, "sz")
    return OrderStatus(printable(field(found, "status", str)[:60]), integer(order, "oid", 0), traded)


def execution_from_fills(order: Order, found: OrderStatus, reply: Any) -> Execution:
    """From userFills, which may not show all of the order yet."""
    rows = [row for row in expect(reply, list, "the reply") if integer(row, "oid", 0) == found.oid]
    size = sum((_size(row, "sz") for row in rows), Decimal(0))
    if not size:
        return _fill(order, found.traded, None)
    average = round(sum(_size(row, "sz") * number(row, "px") for row in rows) / size, 8)
    return _fill(order, max(size, found.traded), average)
