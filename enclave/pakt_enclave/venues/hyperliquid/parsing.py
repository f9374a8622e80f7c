"""The actions that may be signed, parsed strictly. Nothing is repaired: the venue would not repair it."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pakt_enclave.perps import actions
from pakt_enclave.perps.actions import Builder, Grouping, Leg, Order, PerpsAction, Target, Trigger
from pakt_enclave.venues.hyperliquid.values import (
    amount_e8,
    entries,
    flag,
    hexadecimal,
    integer,
    keys,
    load,
    quote,
    typed,
)
from pakt_proto.faults import invalid, require_length
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction, PreparedHyperliquidOrder

Wire = dict[str, Any]
MAX_PREPARED_LEGS = 10
MAX_LEGS = 40
_IOC = {"limit": {"tif": "Ioc"}}
# Whether an order with each time in force can rest.
_RESTS = {"Ioc": False, "FrontendMarket": False, "Gtc": True, "Alo": True}
_GROUPINGS = {"na": Grouping.INDEPENDENT, "normalTpsl": Grouping.ATTACHED, "positionTpsl": Grouping.POSITION}
_NAMES = {"twapOrder": "a TWAP order", "twapCancel": "a TWAP cancel", "trailingStop": "a trailing stop"}


class Parsed(Struct, gc=False):
    action: PerpsAction
    # What gets hashed, built from the same values as the action.
    wire: Wire
    nonce: int
    expires_ms: int
    # The sub-account that it is for; empty for the account itself.
    vault: bytes


def from_prepared(order: PreparedHyperliquidOrder) -> Parsed:
    legs, wires = [], []
    for path, leg in entries(order.legs[:], "legs", MAX_PREPARED_LEGS):
        asset, is_buy, price, size, reduce_only = leg.asset, leg.is_buy, leg.limit_px, leg.sz, leg.reduce_only
        legs.append(
            Leg(asset, is_buy, amount_e8(price, path, "limit_px"), amount_e8(size, path, "sz"), reduce_only)
        )
        wires.append({"a": asset, "b": is_buy, "p": price, "s": size, "r": reduce_only, "t": _IOC})
    return _parsed(_order_type(legs)(legs), {"type": "order", "orders": wires, "grouping": "na"}, order)


def from_json(message: HyperliquidAction) -> Parsed:
    action = typed(load(message.action_json), dict, "action")
    kind = action.get("type")
    if not isinstance(kind, str) or kind not in _PARSERS:
        name = f", {_NAMES[kind]}," if isinstance(kind, str) and kind in _NAMES else ""
        raise invalid(f"action.type {quote(kind)}{name} is never signed: only {', '.join(_PARSERS)} are")
    return _parsed(*_PARSERS[kind](action), message)


def _parsed(action: PerpsAction, wire: Wire, message: PreparedHyperliquidOrder | HyperliquidAction) -> Parsed:
    nonce, expires_ms, vault = message.nonce, message.expires_after_ms, message.vault_address
    if not nonce or not expires_ms:
        raise invalid(f"{'expires_after_ms' if nonce else 'nonce'} is required")
    return Parsed(action, wire, nonce, expires_ms, vault and require_length(vault, 20, "vault_address"))


def _order_type(legs: list[Leg]) -> type[Order]:
    for leg in legs:
        if not leg.reduce_only:
            return actions.Open
    return actions.Exit if legs else actions.Protect


def _order(orders: Sequence[Leg | Trigger], grouping: Grouping, builder: Builder | None) -> Order:
    legs = [order for order in orders if isinstance(order, Leg)]
    triggers = [order for order in orders if isinstance(order, Trigger)]
    if grouping is Grouping.INDEPENDENT and not all(trigger.size_e8 for trigger in triggers):
        raise invalid('only a trigger on the position ("positionTpsl") may have the size "0"')
    return _order_type(legs)(legs, triggers, builder, grouping)


def _parse_order(action: Wire) -> tuple[PerpsAction, Wire]:
    keys(action, "action", ("type", "orders", "grouping"), "builder")
    parsed = [_parse_leg(entry, path) for path, entry in entries(action["orders"], "action.orders", MAX_LEGS)]
    orders = [order for order, _ in parsed]
    grouping = _parse_grouping(action["grouping"], orders)
    wire, builder = (
        {"type": "order", "orders": [each for _, each in parsed], "grouping": action["grouping"]},
        None,
    )
    if "builder" in action:
        fields = keys(action["builder"], "action.builder", ("b", "f"))
        address = hexadecimal(fields["b"], "action.builder.b", 40)
        builder = Builder(bytes.fromhex(address[2:]), integer(fields["f"], "action.builder.f", 32))
        wire["builder"] = {"b": address, "f": builder.fee_tenths_bp}
    return _order(orders, grouping, builder), wire


def _parse_leg(entry: Any, path: str) -> tuple[Leg | Trigger, Wire]:
    keys(entry, path, ("a", "b", "p", "s", "r", "t"), "c")
    asset = integer(entry["a"], f"{path}.a", 32)
    is_buy = typed(entry["b"], bool, f"{path}.b")
    price_e8 = amount_e8(entry["p"], path, "p")
    reduce_only = typed(entry["r"], bool, f"{path}.r")
    wire = {"a": asset, "b": is_buy, "p": entry["p"], "s": entry["s"], "r": reduce_only, "t": None}
    if "c" in entry:
        wire["c"] = hexadecimal(entry["c"], f"{path}.c", 32)

    if "trigger" not in typed(entry["t"], dict, f"{path}.t"):
        tif = keys(keys(entry["t"], f"{path}.t", ("limit",))["limit"], f"{path}.t.limit", ("tif",))["tif"]
        if not isinstance(tif, str) or tif not in _RESTS:
            raise invalid(f"{path}.t.limit.tif must be one of {', '.join(_RESTS)}")
        wire["t"] = {"limit": {"tif": tif}}
        return Leg(asset, is_buy, price_e8, amount_e8(entry["s"], path, "s"), reduce_only, _RESTS[tif]), wire

    fields = keys(entry["t"], f"{path}.t", ("trigger",))["trigger"]
    keys(fields, f"{path}.t.trigger", ("isMarket", "triggerPx", "tpsl"))
    if fields["tpsl"] not in ("tp", "sl"):
        raise invalid(f'{path}.t.trigger.tpsl must be "tp" or "sl"')
    if not reduce_only:
        raise invalid(
            f"{path}.r must be true: a trigger may only reduce a position, so a stop entry is never signed"
        )
    trigger = Trigger(
        asset,
        is_buy,
        price_e8,
        size_e8=0 if entry["s"] == "0" else amount_e8(entry["s"], path, "s"),
        trigger_e8=amount_e8(fields["triggerPx"], path, "t.trigger.triggerPx"),
        is_stop=fields["tpsl"] == "sl",
        is_market=typed(fields["isMarket"], bool, f"{path}.t.trigger.isMarket"),
    )
    wire["t"] = {
        "trigger": {"isMarket": trigger.is_market, "triggerPx": fields["triggerPx"], "tpsl": fields["tpsl"]}
    }
    return trigger, wire


def _parse_grouping(name: Any, orders: Sequence[Leg | Trigger]) -> Grouping:
    if not isinstance(name, str) or name not in _GROUPINGS:
        raise invalid(
            'action.grouping must be "na", "normalTpsl" or "positionTpsl": a priority fee is never signed'
        )
    if name == "na":
        return Grouping.INDEPENDENT
    triggers = [order for order in orders if isinstance(order, Trigger)]
    assets = {order.asset for order in orders}
    sides = {trigger.is_buy for trigger in triggers}
    kinds = {trigger.is_stop for trigger in triggers}
    if len(assets) != 1 or len(sides) != 1 or len(kinds) != len(triggers):
        raise invalid(f"{name} takes a stop, a take-profit or one of each, on one side of one asset")
    if name == "positionTpsl" and len(orders) != len(triggers):
        raise invalid("positionTpsl takes triggers only")
    parent = orders[0]
    has_parent = isinstance(parent, Leg) and not parent.reduce_only and parent.is_buy not in sides
    if name == "normalTpsl" and not (has_parent and len(orders) == len(triggers) + 1):
        raise invalid("normalTpsl takes one opening order first, then its triggers on the other side")
    return _GROUPINGS[name]


def _parse_cancel(action: Wire) -> tuple[PerpsAction, Wire]:
    """Of either type: they differ only in how they name an order."""
    keys(action, "action", ("type", "cancels"), "f")
    by_cloid = action["type"] == "cancelByCloid"
    asset_key, id_key = ("asset", "cloid") if by_cloid else ("a", "o")
    targets = []
    for path, entry in entries(action["cancels"], "action.cancels", MAX_LEGS):
        name = keys(entry, path, (asset_key, id_key))[id_key]
        oid = hexadecimal(name, f"{path}.cloid", 32) if by_cloid else integer(name, f"{path}.o", 64)
        targets.append(Target(integer(entry[asset_key], f"{path}.{asset_key}", 32), oid))
    fast = flag(action, "f")
    wire = {
        "type": action["type"],
        "cancels": [{asset_key: asset, id_key: oid} for asset, oid in targets],
        **fast,
    }
    # The venue refuses a fast cancel of a trigger.
    return actions.FreeCancel(targets, spares_triggers=True) if fast else actions.Cancel(targets), wire


def _parse_modify(action: Wire) -> tuple[PerpsAction, Wire]:
    keys(action, "action", ("type", "oid", "order"), "a")
    modify, [wire] = _modifies([("action", action)])
    return modify, {"type": "modify", **wire, **flag(action, "a")}


def _parse_batch_modify(action: Wire) -> tuple[PerpsAction, Wire]:
    keys(action, "action", ("type", "modifies"), "a")
    listed = entries(action["modifies"], "action.modifies", MAX_LEGS)
    modify, wires = _modifies([(path, keys(entry, path, ("oid", "order"))) for path, entry in listed])
    return modify, {"type": "batchModify", "modifies": wires, **flag(action, "a")}


def _modifies(listed: list[tuple[str, Wire]]) -> tuple[actions.Modify, list[Wire]]:
    targets, orders, wires = [], [], []
    for path, entry in listed:
        order, order_wire = _parse_leg(entry["order"], f"{path}.order")
        name = entry["oid"]
        oid = (
            hexadecimal(name, f"{path}.oid", 32)
            if isinstance(name, str)
            else integer(name, f"{path}.oid", 64)
        )
        targets.append(Target(order.asset, oid))
        # The venue may turn a replacement into a resting order, whatever time in force it names.
        orders.append(replace(order, rests=True) if isinstance(order, Leg) else order)
        wires.append({"oid": oid, "order": order_wire})
    return actions.Modify(targets, _order(orders, Grouping.INDEPENDENT, None)), wires


def _parse_schedule_cancel(action: Wire) -> tuple[PerpsAction, Wire]:
    keys(action, "action", ("type",), "time")
    if "time" not in action:
        return actions.ScheduleCancel(None), {"type": "scheduleCancel"}
    at_ms = integer(action["time"], "action.time", 53)
    return actions.ScheduleCancel(at_ms), {"type": "scheduleCancel", "time": at_ms}


def _parse_leverage(action: Wire) -> tuple[PerpsAction, Wire]:
    keys(action, "action", ("type", "asset", "isCross", "leverage"))
    asset = integer(action["asset"], "action.asset", 32)
    is_cross = typed(action["isCross"], bool, "action.isCross")
    leverage = integer(action["leverage"], "action.leverage", 16, low=1)
    wire = {"type": "updateLeverage", "asset": asset, "isCross": is_cross, "leverage": leverage}
    return actions.SetLeverage(asset, leverage) if is_cross else actions.SetMarginMode(
        asset, leverage, isolated=True
    ), wire


def _parse_isolated_margin(action: Wire) -> tuple[PerpsAction, Wire]:
    keys(action, "action", ("type", "asset", "isBuy", "ntli"))
    asset = integer(action["asset"], "action.asset", 32)
    is_buy = typed(action["isBuy"], bool, "action.isBuy")
    usd_micro = integer(action["ntli"], "action.ntli", 53, low=-(2**53))
    wire = {"type": "updateIsolatedMargin", "asset": asset, "isBuy": is_buy, "ntli": usd_micro}
    return actions.MoveMargin(asset, usd_micro), wire


_PARSERS = {
    "order": _parse_order,
    "cancel": _parse_cancel,
    "cancelByCloid": _parse_cancel,
    "modify": _parse_modify,
    "batchModify": _parse_batch_modify,
    "scheduleCancel": _parse_schedule_cancel,
    "updateLeverage": _parse_leverage,
    "updateIsolatedMargin": _parse_isolated_margin,
}
