"""The venue's replies about one account, as evidence states them."""

from collections.abc import Callable
from typing import Any

from pakt_proto.v1.hyperliquid_pb2 import TRIGGER_OTHER, OpenOrder, Position
from pakt_venues.hyperliquid import fields, ids, models
from pakt_venues.hyperliquid.fields import BadReply, down, field, integer, parse, scaled, signed_micro, up

# From a coin's name to its asset id and size decimals.
FindCoin = Callable[[str], tuple[int, int]]
# Leverage, and whether the margin is isolated.
Setting = tuple[int, bool]
# A position's size, and what a fill changes even if it is closed and opened alike: its dex's cash.
# A unified account's cash moves with the marks, so the entry price stands in there.
Identity = tuple[int, object]

_ONE = 10**18
_ORDINARY = ("Limit", "Market")
_KNOWN_TYPES = (*_ORDINARY, *models.TRIGGERS)


def parse_mode(reply: Any) -> str:
    return fields.short_name(reply, "the mode")


def parse_taker_rate_e8(reply: Any) -> int:
    fees = parse(reply, dict)
    rate = scaled(fees.get("userCrossRate"), "userCrossRate", 18, up, high=_ONE)
    discount = scaled(fees.get("activeReferralDiscount"), "activeReferralDiscount", 18, down, high=_ONE)
    return up(rate * (_ONE - discount), _ONE * _ONE // 10**8)


def parse_setting(reply: Any) -> Setting:
    """From activeAssetData."""
    return _setting(field(reply, "leverage", models.Leverage))


def _setting(leverage: models.Leverage) -> Setting:
    if leverage.type not in ("cross", "isolated") or leverage.value > models.MAX_LEVERAGE:
        raise fields.bad("leverage", leverage, f"cross or isolated, up to {models.MAX_LEVERAGE}")
    return leverage.value, leverage.type == "isolated"


def parse_spot_usdc_micro(reply: Any) -> int:
    balances = [balance for balance in field(reply, "balances", list) if _is_usdc(balance)]
    if len(balances) > 1:
        raise BadReply("it has two USDC balances")
    # The venue lists only the tokens that an account has held.
    return signed_micro(balances[0].get("total"), "total", down) if balances else 0


def _is_usdc(balance: Any) -> bool:
    # Outcome shares are listed among the balances too, with no token index.
    if field(balance, "coin", str) != "USDC" and type(balance.get("token")) is not int:
        return False
    return integer(balance, "token") == models.USDC_TOKEN


def parse_state(
    find: FindCoin, unified: bool, reply: Any
) -> tuple[int, dict[int, tuple[Position, Identity]]]:
    """The cross equity, and the positions by asset."""
    state = parse(reply, models.ClearinghouseState)
    positions = {}
    cash_usd_micro = signed_micro(state.margin_summary.total_raw_usd, "totalRawUsd")
    for entry in state.asset_positions:
        held = entry.position
        asset, size_decimals = find(held.coin)
        if asset in positions:
            raise BadReply(f"it has two positions in {held.coin}")
        size = fields.size_e8(held.szi, "szi", size_decimals, signed=True)
        value = scaled(held.position_value, "positionValue", 6)
        if size:
            leverage, isolated = _setting(held.leverage)
            position = Position(
                asset=asset,
                size_e8=size,
                value_usd_micro=value,
                leverage=leverage,
                isolated=isolated,
                isolated_margin_usd_micro=signed_micro(held.margin_used, "marginUsed") if isolated else 0,
            )
            positions[asset] = position, (size, held.entry_px if unified else cash_usd_micro)
        elif value:
            raise BadReply(f"the position in {held.coin} has a value but no size")
    return signed_micro(state.cross_margin_summary.account_value, "accountValue", down), positions


def parse_states_by_dex(reply: Any) -> dict[str, dict[str, Any]]:
    """From allDexsClearinghouseState."""
    pairs = [parse(pair, list, "a dex's state") for pair in parse(reply, list)]
    states = {
        parse(pair[0], str, "a dex"): parse(pair[1], dict, "a state") for pair in pairs if len(pair) == 2
    }
    if len(states) != len(pairs):
        raise BadReply("it is not one state for each dex")
    return states


def parse_orders(find: FindCoin, reply: Any) -> list[OpenOrder]:
    listed = [row for row in parse(reply, list) if ids.is_perp(field(row, "coin", str))]
    # Children wait for a parent that is still open, yet also appear at the top level like live stops.
    parents = [row for row in listed if row.get("children") is not None]
    children = {integer(child, "oid"): child for row in parents for child in field(row, "children", list)}
    parent_oids = {child["oid"]: integer(row, "oid") for row in parents for child in row["children"]}
    rows = {integer(row, "oid"): row for row in listed}
    if len(rows) != len(listed):
        raise BadReply("it has two orders with one oid")
    parsed = []
    for oid, row in sorted((children | rows).items()):
        try:
            parsed.append(_order(find, parse(row, models.Order, "an order"), parent_oids.get(oid)))
        except BadReply:
            # Left out, it is no cover. Only an order that could add to a position has to be understood.
            if row.get("reduceOnly") is not True:
                raise
    return parsed


def _order(find: FindCoin, order: models.Order, parent_oid: int | None) -> OpenOrder:
    asset, size_decimals = find(order.coin)
    parsed = OpenOrder(
        asset=asset,
        oid=order.oid,
        is_buy=order.side == "B",
        size_e8=fields.size_e8(order.sz, "sz", size_decimals),
        reduce_only=order.reduce_only,
        inactive=parent_oid is not None,
        parent_oid=parent_oid or 0,
    )
    kind = order.order_type
    is_trigger = kind in _KNOWN_TYPES and parse(order.is_trigger, bool, "isTrigger")
    if kind in _ORDINARY and not is_trigger:
        parsed.limit_price_e8 = scaled(order.limit_px, "limitPx", 8)
    elif is_trigger and kind in models.TRIGGERS:
        parsed.limit_price_e8 = scaled(order.limit_px, "limitPx", 8)
        parsed.trigger = models.TRIGGERS[kind]
        parsed.trigger_price_e8 = scaled(order.trigger_px, "triggerPx", 8, low=1)
        parsed.placed_ms = parse(order.timestamp, models.Natural, "timestamp")
        parsed.on_position = parse(order.is_position_tpsl, bool, "isPositionTpsl")
        # Evidence would read as a stop on the whole position.
        if not parsed.size_e8 and not parsed.on_position:
            raise BadReply(f"trigger {order.oid} has no size and is not on the position (isPositionTpsl)")
    else:
        parsed.trigger = TRIGGER_OTHER
        parsed.limit_price_e8 = 0 if order.limit_px is None else scaled(order.limit_px, "limitPx", 8)
        if not parsed.size_e8 and not parsed.reduce_only:
            raise BadReply(f"order {order.oid} is of an unknown type and has no size")
    return parsed
