"""The venue's replies about one account, as evidence states them."""

from collections.abc import Callable
from typing import Any

from pakt_attestor.hyperliquid.fields import (
    BadReply,
    bad,
    decimal,
    down,
    expect,
    field,
    flag,
    integer,
    signed_decimal,
    size_e8,
    up,
)
from pakt_attestor.hyperliquid.listings import MAX_LEVERAGE, USDC_TOKEN
from pakt_proto.v1 import hyperliquid_pb2
from pakt_proto.v1.hyperliquid_pb2 import OpenOrder, Position

# From a coin's name to its asset id and size decimals.
FindCoin = Callable[[str], tuple[int, int]]
# Leverage, and whether the margin is isolated.
Setting = tuple[int, bool]
# A position's size, and what a fill changes even if it is closed and opened alike: its dex's cash.
# A unified account's cash moves with the marks, so the entry price stands in there.
Identity = tuple[int, object]

_ONE = 10**18
_ORDINARY = ("Limit", "Market")
_TRIGGERS = {
    "Stop Market": hyperliquid_pb2.TRIGGER_STOP_MARKET,
    "Stop Limit": hyperliquid_pb2.TRIGGER_STOP_LIMIT,
    "Take Profit Market": hyperliquid_pb2.TRIGGER_TAKE_PROFIT,
    "Take Profit Limit": hyperliquid_pb2.TRIGGER_TAKE_PROFIT,
}


def parse_mode(reply: Any) -> str:
    mode = expect(reply, str, "the mode")
    if not 0 < len(mode) <= 64 or not mode.isprintable():
        raise bad("the mode", mode, "a short printable name")
    return mode


def parse_taker_rate_e8(reply: Any) -> int:
    rate = decimal(reply, "userCrossRate", 18, up, high=_ONE)
    discount = decimal(reply, "activeReferralDiscount", 18, down, high=_ONE)
    return up(rate * (_ONE - discount), _ONE * _ONE // 10**8)


def parse_setting(holder: Any) -> Setting:
    """From a position, or from activeAssetData."""
    leverage = field(holder, "leverage", dict)
    kind = leverage.get("type")
    if kind not in ("cross", "isolated"):
        raise bad("leverage.type", kind, "cross or isolated")
    return integer(leverage, "value", 1, MAX_LEVERAGE), kind == "isolated"


def parse_spot_usdc_micro(reply: Any) -> int:
    totals = [
        signed_decimal(balance, "total", 6, down)
        for balance in field(reply, "balances", list)
        if _is_usdc(balance)
    ]
    if len(totals) > 1:
        raise BadReply("it has two USDC balances")
    # The venue lists only the tokens that an account has held.
    return totals[0] if totals else 0


def _is_usdc(balance: Any) -> bool:
    # Outcome shares are listed among the balances too, with no token index.
    if field(balance, "coin", str) != "USDC" and type(balance.get("token")) is not int:
        return False
    return integer(balance, "token", 0) == USDC_TOKEN


def parse_state(
    find: FindCoin, unified: bool, reply: Any
) -> tuple[int, dict[int, tuple[Position, Identity]]]:
    """The cross equity, and the positions by asset."""
    positions = {}
    cash_usd_micro = signed_decimal(field(reply, "marginSummary", dict), "totalRawUsd", 6)
    for entry in field(reply, "assetPositions", list):
        held = field(entry, "position", dict)
        asset, size_decimals = find(field(held, "coin", str))
        if asset in positions:
            raise BadReply(f"it has two positions in {held['coin']}")
        size = size_e8(held, "szi", size_decimals, signed=True)
        value = decimal(held, "positionValue", 6)
        if size:
            leverage, isolated = parse_setting(held)
            position = Position(
                asset=asset,
                size_e8=size,
                value_usd_micro=value,
                leverage=leverage,
                isolated=isolated,
                isolated_margin_usd_micro=signed_decimal(held, "marginUsed", 6) if isolated else 0,
            )
            positions[asset] = position, (size, held.get("entryPx") if unified else cash_usd_micro)
        elif value:
            raise BadReply(f"the position in {held['coin']} has a value but no size")
    return signed_decimal(field(reply, "crossMarginSummary", dict), "accountValue", 6, down), positions


def parse_orders(find: FindCoin, reply: Any) -> list[OpenOrder]:
    listed = [order for order in expect(reply, list, "the reply") if _is_perp(field(order, "coin", str))]
    # Children wait for a parent that is still open, yet also appear at the top level like live stops.
    children = {integer(child, "oid", 0): child for order in listed for child in _children(order)}
    orders = {integer(order, "oid", 0): order for order in listed}
    if len(orders) != len(listed):
        raise BadReply("it has two orders with one oid")
    parsed = []
    for oid, order in sorted((children | orders).items()):
        try:
            parsed.append(_order(find, oid, order, oid in children))
        except BadReply:
            # Left out, it is no cover. Only an order that could add to a position has to be understood.
            if order.get("reduceOnly") is not True:
                raise
    return parsed


def _children(order: dict[str, Any]) -> list[Any]:
    return [] if order.get("children") is None else field(order, "children", list)


def _is_perp(coin: str) -> bool:
    """Spot pairs are named @107 or PURR/USDC, and outcomes #10."""
    return ":" in coin or not (coin.startswith(("@", "#")) or "/" in coin)


def _order(find: FindCoin, oid: int, order: Any, inactive: bool) -> OpenOrder:
    asset, size_decimals = find(field(order, "coin", str))
    side = order.get("side")
    if side not in ("A", "B"):
        raise bad("side", side, "A or B")
    parsed = OpenOrder(
        asset=asset,
        oid=oid,
        is_buy=side == "B",
        size_e8=size_e8(order, "sz", size_decimals),
        reduce_only=field(order, "reduceOnly", bool),
        inactive=inactive,
    )
    kind = order.get("orderType")
    if kind in _ORDINARY and not field(order, "isTrigger", bool):
        parsed.limit_price_e8 = decimal(order, "limitPx", 8)
    elif type(kind) is str and kind in _TRIGGERS and field(order, "isTrigger", bool):
        parsed.limit_price_e8 = decimal(order, "limitPx", 8)
        parsed.trigger = _TRIGGERS[kind]
        parsed.trigger_price_e8 = decimal(order, "triggerPx", 8, low=1)
        # Evidence would read as a stop on the whole position.
        if not parsed.size_e8 and not flag(order, "isPositionTpsl"):
            raise BadReply(f"trigger {oid} has no size and is not on the position")
    else:
        parsed.trigger = hyperliquid_pb2.TRIGGER_OTHER
        parsed.limit_price_e8 = 0 if order.get("limitPx") is None else decimal(order, "limitPx", 8)
        if not parsed.size_e8 and not parsed.reduce_only:
            raise BadReply(f"order {oid} is of an unknown type and has no size")
    return parsed
