"""From Hyperliquid's replies to records.

Whatever is missing or malformed raises BadReply, except that one odd row spoils no other in its list.
"""

from decimal import Decimal
from typing import Any, NamedTuple

from pakt.perps.records import Execution, FundingRate, Leverage, Market, OpenOrder, Position, Trigger
from pakt.perps.venue import Action, Cancel, Order
from pakt_enclave.units import BPS
from pakt_proto.faults import printable
from pakt_proto.v1.hyperliquid_pb2 import TRIGGER_TAKE_PROFIT
from pakt_venues.hyperliquid import ids, models
from pakt_venues.hyperliquid.fields import BadReply, bad, field, integer, parse, readable, signed_micro
from pakt_venues.hyperliquid.listings import Dex, Listing

_NO_MATCH = "could not immediately match"
# The host sees a signature first, and may have submitted it. So this error does not say that nothing happened.
USED_NONCE = "duplicate nonce"
_ALREADY_GONE = "never placed, already canceled, or filled"


def number(text: Any, name: str, places: int = 8) -> Decimal:
    """Rounding removes the venue's float noise."""
    try:
        value = Decimal(text if type(text) is str else "")
        return round(value, places) + 0 if value.is_finite() else Decimal("")
    except ArithmeticError:
        raise bad(name, text, "a decimal") from None


def _optional(text: Any, name: str) -> Decimal | None:
    return None if text is None else number(text, name)


def size_of(text: Any, name: str) -> Decimal:
    """No perpetual's lot is finer than 10^-6."""
    return Decimal(signed_micro(text, name)).scaleb(-6)


def market(asset: int, name: str, reply: Any) -> Market:
    dex = Dex(ids.dex_of(asset), "")
    listing = Listing(dex.number, reply)
    listed = listing.market(asset, dex, 0)
    if listed.name != name:
        raise BadReply(f"asset {asset} is no longer {name}")
    context = listing.context(asset)
    mark = number(context.get("markPx"), "markPx")
    interest = size_of(context.get("openInterest"), "openInterest")
    return Market(
        market=name,
        asset=asset,
        mid=_optional(context.get("midPx"), "midPx"),
        mark=mark,
        funding_bps_per_hour=number(context.get("funding"), "funding", 12) * BPS,
        open_interest=interest,
        open_interest_usd=round(interest * mark, 2),
        max_leverage=listed.tiers[0].max_leverage if listed.tiers else 0,
        size_decimals=listed.size_decimals,
        unsupported=f"{name} {listed.unsupported}"
        if listed.unsupported and not listed.isolated_only
        else None,
        isolated_only=listed.isolated_only,
    )


def mid(name: str, reply: Any) -> Decimal:
    return number(field(reply, name, str), name)


class DexState(NamedTuple):
    # Isolated margin included.
    account_value: Decimal
    positions: list[Position]
    # What is wrong with each position that is left out, by its market.
    unreadable: dict[str, str]


def dex_state(reply: Any) -> DexState:
    summary = field(reply, "marginSummary", models.Summary)
    state = DexState(number(summary.account_value, "accountValue"), [], {})
    for row in field(reply, "assetPositions", list):
        market = "an unnamed market"
        try:
            entry = field(row, "position", dict)
            market = field(entry, "coin", str)
            if size := size_of(entry.get("szi"), "szi"):
                state.positions.append(_position(parse(entry, models.Position, "position"), size))
        except BadReply as error:
            state.unreadable[market] = str(error)
    return state


def _position(held: models.Position, size: Decimal) -> Position:
    value = number(held.position_value, "positionValue")
    mark, liquidation = round(value / abs(size), 8), _optional(held.liquidation_px, "liquidationPx")
    return Position(
        market=held.coin,
        side="long" if size > 0 else "short",
        size=abs(size),
        size_usd=value,
        entry_price=number(held.entry_px, "entryPx"),
        mark=mark,
        unrealized_pnl_usd=number(held.unrealized_pnl, "unrealizedPnl"),
        margin_used_usd=number(held.margin_used, "marginUsed"),
        leverage=held.leverage.value,
        margin_mode="cross" if held.leverage.type == "cross" else "isolated",
        liquidation_price=liquidation,
        liquidation_distance_pct=(
            round((1 - liquidation / mark) * (100 if size > 0 else -100), 2) if liquidation and mark else None
        ),
    )


def spot_usdc(reply: Any) -> Decimal:
    rows = field(reply, "balances", list)
    usdc = [row for row in rows if type(row) is dict and row.get("coin") == "USDC"]
    return sum((number(row.get("total"), "total") for row in usdc), Decimal(0))


def free_margin(reply: Any) -> Decimal:
    """From activeAssetData. The larger of its two sides includes what closing a position would free."""
    sides = field(reply, "availableToTrade", list)
    if len(sides) != 2:
        raise bad("availableToTrade", sides, "a pair")
    return min(number(side, "availableToTrade") for side in sides)


def leverage(reply: Any) -> Leverage:
    setting = field(reply, "leverage", models.Leverage)
    return Leverage(setting.value, "cross" if setting.type == "cross" else "isolated")


def triggers(reply: Any) -> list[Trigger]:
    waiting = _parents(reply)
    return [trigger for trigger in readable(reply, _trigger) if trigger.order_id not in waiting]


def _parents(reply: Any) -> dict[int, int]:
    """By child. A child whose parent has not filled is listed at the top level too, where it looks live."""

    def family(row: Any) -> dict[int, int]:
        children = readable(field(row, "children", list), lambda child: integer(child, "oid"))
        return dict.fromkeys(children, integer(row, "oid"))

    return {child: parent for each in readable(reply, family) for child, parent in each.items()}


def open_orders(reply: Any) -> list[OpenOrder]:
    parents = _parents(reply)

    def open_order(row: Any) -> OpenOrder:
        order, trigger = parse(row, models.Order), _trigger(row)
        is_limit = order.order_type == "Limit" and order.is_trigger is False
        return OpenOrder(
            order_id=order.oid,
            market=printable(order.coin[:64]),
            side="buy" if order.side == "B" else "sell",
            kind=trigger.kind if trigger else "limit" if is_limit else "other",
            size=size_of(order.sz, "sz") or None,
            limit_price=_optional(order.limit_px, "limitPx"),
            trigger_price=_optional(order.trigger_px, "triggerPx") or None,
            reduce_only=order.reduce_only,
            waits_for=parents.get(order.oid),
            placed_ms=integer(row, "timestamp"),
        )

    # Spot orders are listed with the main dex's.
    return [each for each in readable(reply, open_order) if is_perpetual(each.market)]


def is_perpetual(coin: str) -> bool:
    return not coin.startswith(("@", "#")) and "/" not in coin


def _trigger(row: Any) -> Trigger | None:
    kind = models.TRIGGERS.get(field(row, "orderType", str))
    if kind is None:
        return None
    order = parse(row, models.Order)
    price = number(order.trigger_px, "triggerPx")
    if order.is_trigger is not True or not order.reduce_only or price <= 0:
        return None
    return Trigger(
        order_id=order.oid,
        market=order.coin,
        protects="short" if order.side == "B" else "long",
        kind="take_profit" if kind == TRIGGER_TAKE_PROFIT else "stop_loss",
        trigger_price=price,
        size=size_of(order.sz, "sz") or None,
        is_market=order.order_type.endswith("Market"),
        on_position=order.is_position_tpsl is True,
        placed_ms=order.timestamp if type(order.timestamp) is int else 0,
    )


def funding_history(reply: Any) -> list[FundingRate]:
    def rate(row: Any) -> FundingRate:
        return FundingRate(integer(row, "time"), number(row.get("fundingRate"), "fundingRate", 12) * BPS)

    return readable(reply, rate)


def _fill(order: Order, size: Decimal, price: Decimal | None) -> Execution:
    return Execution(
        "filled" if size >= order.size else "partly_filled" if size else "not_filled", size, price
    )


def _statuses(reply: Any) -> list[Any]:
    response = field(reply, "response", dict)
    return field(response["data"], "statuses", list) if "data" in response else []


def errors(reply: Any) -> list[str]:
    """Of each leg that failed, in a reply from /exchange whose status is "ok"."""
    failed = [each for each in _statuses(reply) if type(each) is dict and "error" in each]
    return [printable(str(each["error"])[:300]) for each in failed]


def execution(action: Action, reply: Any) -> Execution:
    """From /exchange."""
    if field(reply, "status", str) != "ok":
        detail = printable(field(reply, "response", str)[:300])
        return Execution("unknown" if USED_NONCE in detail else "rejected", detail=detail)
    statuses, failures = _statuses(reply), errors(reply)
    if isinstance(action, Cancel):
        failures = [each for each in failures if _ALREADY_GONE not in each]
    if not isinstance(action, Order):
        return Execution("rejected", detail=" ".join(failures)) if failures else Execution("accepted")
    first = parse(statuses[0] if statuses else None, dict, "the order's status")
    if "error" in first:
        return Execution("not_filled" if _NO_MATCH in failures[0] else "rejected", detail=failures[0])
    if "resting" in first and action.time_in_force != "ioc":
        return Execution("resting", order_id=integer(first["resting"], "oid"))
    filled = field(first, "filled", dict)
    return _fill(action, size_of(filled.get("totalSz"), "totalSz"), number(filled.get("avgPx"), "avgPx"))


class OrderStatus(NamedTuple):
    status: str
    oid: int
    traded: Decimal


def order_status(reply: Any) -> OrderStatus | None:
    if field(reply, "status", str) == "unknownOid":
        return None
    found = field(reply, "order", dict)
    order = field(found, "order", dict)
    traded = size_of(order.get("origSz"), "origSz") - size_of(order.get("sz"), "sz")
    return OrderStatus(printable(field(found, "status", str)[:60]), integer(order, "oid"), traded)


def execution_from_fills(order: Order, found: OrderStatus, reply: Any) -> Execution:
    """From userFills, which may not show all of the order yet."""
    rows = readable(reply, lambda row: row if integer(row, "oid") == found.oid else None)
    size = sum((size_of(row.get("sz"), "sz") for row in rows), Decimal(0))
    if not size:
        return _fill(order, found.traded, None)
    average = round(sum(size_of(row.get("sz"), "sz") * number(row.get("px"), "px") for row in rows) / size, 8)
    return _fill(order, max(size, found.traded), average)
