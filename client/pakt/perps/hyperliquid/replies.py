"""From Hyperliquid's replies to records.

Whatever is missing or malformed raises BadReply, except that one odd row spoils no other in its list.
"""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeVar

from pakt.perps.records import Execution, FundingRate, Market, Position, Trigger
from pakt.perps.venue import Action, Order
from pakt_attestor.hyperliquid.fields import BadReply, bad, expect, field, integer, signed_decimal
from pakt_attestor.hyperliquid.listings import Dex, Listing, dex_of
from pakt_enclave.units import BPS
from pakt_proto.faults import printable

T = TypeVar("T")
_NO_MATCH = "could not immediately match"
# By orderType. The venue adds others, such as "Trailing Stop Market", which are never taken for these.
_TRIGGER_KINDS: dict[str, Literal["stop_loss", "take_profit"]] = {
    "Stop Market": "stop_loss",
    "Stop Limit": "stop_loss",
    "Take Profit Market": "take_profit",
    "Take Profit Limit": "take_profit",
}


def _readable(rows: Any, parse: Callable[[Any], T | None]) -> list[T]:
    """Leaves out each row that `parse` rejects or gives None for."""
    parsed = []
    for row in expect(rows, list, "the reply"):
        with suppress(BadReply):
            if (value := parse(row)) is not None:
                parsed.append(value)
    return parsed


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


def mid(name: str, reply: Any) -> Decimal:
    return number(reply, name)


class DexState(NamedTuple):
    # Isolated margin included.
    account_value: Decimal
    positions: list[Position]
    # What is wrong with each position that is left out, by its market.
    unreadable: dict[str, str]


def dex_state(reply: Any) -> DexState:
    state = DexState(number(field(reply, "marginSummary", dict), "accountValue"), [], {})
    for row in field(reply, "assetPositions", list):
        market = "an unnamed market"
        try:
            entry = field(row, "position", dict)
            market = field(entry, "coin", str)
            if _size(entry, "szi"):
                state.positions.append(_position(entry))
        except BadReply as error:
            state.unreadable[market] = str(error)
    return state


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
    rows = field(reply, "balances", list)
    usdc = [row for row in rows if type(row) is dict and row.get("coin") == "USDC"]
    return sum((number(row, "total") for row in usdc), Decimal(0))


def free_margin(reply: Any) -> Decimal:
    """From activeAssetData. The larger of its two sides includes what closing a position would free."""
    sides = field(reply, "availableToTrade", list)
    if len(sides) != 2:
        raise bad("availableToTrade", sides, "a pair")
    return min(number({"availableToTrade": side}, "availableToTrade") for side in sides)


def cross_leverage(reply: Any) -> int | None:
    setting = field(reply, "leverage", dict)
    return integer(setting, "value", 1) if field(setting, "type", str) == "cross" else None


def triggers(reply: Any) -> list[Trigger]:
    # A child whose parent has not filled is listed at the top level too, where it looks live.
    families = _readable(reply, lambda order: _readable(field(order, "children", list), _oid))
    waiting = {oid for children in families for oid in children}
    return [trigger for trigger in _readable(reply, _trigger) if trigger.order_id not in waiting]


def _oid(row: Any) -> int:
    return integer(row, "oid", 0)


def _trigger(order: Any) -> Trigger | None:
    kind = _TRIGGER_KINDS.get(field(order, "orderType", str))
    if kind is None or not field(order, "isTrigger", bool) or not field(order, "reduceOnly", bool):
        return None
    if field(order, "side", str) not in ("A", "B") or number(order, "triggerPx") <= 0:
        return None
    return Trigger(
        order_id=_oid(order),
        market=field(order, "coin", str),
        protects="short" if order["side"] == "B" else "long",
        kind=kind,
        trigger_price=number(order, "triggerPx"),
        size=_size(order, "sz") or None,
        is_market=order["orderType"].endswith("Market"),
    )


def funding_history(reply: Any) -> list[FundingRate]:
    return _readable(
        reply, lambda row: FundingRate(integer(row, "time", 0), number(row, "fundingRate", 12) * BPS)
    )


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
        return Execution("rejected", detail=printable(field(reply, "response", str)[:300]))
    statuses, failures = _statuses(reply), errors(reply)
    if not isinstance(action, Order):
        return Execution("rejected", detail=" ".join(failures)) if failures else Execution("accepted")
    first = expect(statuses[0] if statuses else None, dict, "the order's status")
    if "error" in first:
        return Execution("not_filled" if _NO_MATCH in failures[0] else "rejected", detail=failures[0])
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
    rows = _readable(reply, lambda row: row if _oid(row) == found.oid else None)
    size = sum((_size(row, "sz") for row in rows), Decimal(0))
    if not size:
        return _fill(order, found.traded, None)
    average = round(sum(_size(row, "sz") * number(row, "px") for row in rows) / size, 8)
    return _fill(order, max(size, found.traded), average)
