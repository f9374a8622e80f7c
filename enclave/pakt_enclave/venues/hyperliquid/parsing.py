"""The actions that may be signed, parsed strictly. Nothing is repaired: the venue would not repair it."""

import json
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from pakt_enclave.perps.actions import (
    Builder,
    Cancel,
    Exit,
    Leg,
    Open,
    Order,
    PerpsAction,
    Protect,
    SetLeverage,
    Target,
    Trigger,
)
from pakt_enclave.venues.hyperliquid.encoding import Parsed
from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_NESTING
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction, PreparedHyperliquidOrder

T = TypeVar("T")
Wire = dict[str, Any]
MAX_LEGS = 10
_DECIMAL = re.compile(r"(0|[1-9][0-9]{0,29})(?:\.([0-9]{0,7}[1-9]))?")
_LOOSE_DECIMAL = re.compile(r"0*([0-9]{1,30})(?:\.([0-9]{0,8}?)0*)?")
_ADDRESS = re.compile(r"0x[0-9a-f]{40}")
_CLOID = re.compile(r"0x[0-9a-f]{32}")
_IOC = {"limit": {"tif": "Ioc"}}
_TYPE_NAMES = {bool: "true or false", str: "a string", int: "an integer", list: "a list", dict: "an object"}


def from_prepared(order: PreparedHyperliquidOrder) -> Parsed:
    legs, wires = [], []
    for index, leg in enumerate(_counted(order.legs[:], "legs")):
        asset, is_buy, price, size, reduce_only = leg.asset, leg.is_buy, leg.limit_px, leg.sz, leg.reduce_only
        price_e8, size_e8 = _amount(price, "legs", index, "limit_px"), _amount(size, "legs", index, "sz")
        legs.append(Leg(asset, is_buy, price_e8, size_e8, reduce_only))
        wires.append({"a": asset, "b": is_buy, "p": price, "s": size, "r": reduce_only, "t": _IOC})
    wire = {"type": "order", "orders": wires, "grouping": "na"}
    return _timed(_order_type(legs)(legs), wire, order.nonce, order.expires_after_ms)


def from_json(message: HyperliquidAction) -> Parsed:
    text = message.action_json
    # Where a library has raised the recursion limit, deep nesting would overflow the C stack.
    if text.count("[") + text.count("{") > MAX_NESTING:
        raise invalid(
            f"action_json has over {MAX_NESTING} brackets: an action holds at most {MAX_LEGS} entries"
        )
    try:
        action = _DECODER.decode(text)
    except ValueError as error:
        raise invalid(f"action_json is not valid JSON: {error}") from None
    kind = _typed(action, dict, "action").get("type")
    if not isinstance(kind, str) or kind not in _PARSERS:
        raise invalid(
            f"action.type {_quote(kind)} is never signed: only order, cancel and updateLeverage are"
        )
    return _timed(*_PARSERS[kind](action), message.nonce, message.expires_after_ms)


def _timed(action: PerpsAction, wire: Wire, nonce: int, expires_ms: int) -> Parsed:
    if not nonce or not expires_ms:
        raise invalid(f"{'expires_after_ms' if nonce else 'nonce'} is required")
    return Parsed(action, wire, nonce, expires_ms)


def _order_type(legs: list[Leg]) -> type[Order]:
    for leg in legs:
        if not leg.reduce_only:
            return Open
    return Exit if legs else Protect


def _parse_order(action: Wire) -> tuple[PerpsAction, Wire]:
    _keys(action, "action", ("type", "orders", "grouping"), "builder")
    entries = _counted(_typed(action["orders"], list, "action.orders"), "action.orders")
    orders, wires = zip(*[_parse_leg(entry, index) for index, entry in enumerate(entries)], strict=True)
    _check_grouping(action["grouping"], orders)
    wire, builder = {"type": "order", "orders": wires, "grouping": action["grouping"]}, None
    if "builder" in action:
        fields = _keys(action["builder"], "action.builder", ("b", "f"))
        address = _hex(fields["b"], _ADDRESS, "action.builder.b", 40)
        builder = Builder(bytes.fromhex(address[2:]), _integer(fields["f"], "action.builder.f", 32))
        wire["builder"] = {"b": address, "f": builder.fee_tenths_bp}
    legs = [order for order in orders if isinstance(order, Leg)]
    triggers = [order for order in orders if isinstance(order, Trigger)]
    return _order_type(legs)(legs, triggers, builder), wire


def _parse_leg(entry: Any, index: int) -> tuple[Leg | Trigger, Wire]:
    path = f"action.orders[{index}]"
    _keys(entry, path, ("a", "b", "p", "s", "r", "t"), "c")
    asset = _integer(entry["a"], f"{path}.a", 32)
    is_buy = _typed(entry["b"], bool, f"{path}.b")
    price_e8 = _amount(entry["p"], "action.orders", index, "p")
    reduce_only = _typed(entry["r"], bool, f"{path}.r")
    wire = {"a": asset, "b": is_buy, "p": entry["p"], "s": entry["s"], "r": reduce_only, "t": _IOC}
    if "c" in entry:
        wire["c"] = _hex(entry["c"], _CLOID, f"{path}.c", 32)
    if entry["t"] == _IOC:
        return Leg(
            asset, is_buy, price_e8, _amount(entry["s"], "action.orders", index, "s"), reduce_only
        ), wire

    if not isinstance(entry["t"], dict) or list(entry["t"]) != ["trigger"]:
        raise invalid(
            f'{path}.t must be {{"limit": {{"tif": "Ioc"}}}} or a trigger: resting orders are never signed'
        )
    fields = _keys(entry["t"]["trigger"], f"{path}.t.trigger", ("isMarket", "triggerPx", "tpsl"))
    if fields["tpsl"] not in ("tp", "sl"):
        raise invalid(f'{path}.t.trigger.tpsl must be "tp" or "sl"')
    if not reduce_only:
        raise invalid(f"{path}.r must be true: a trigger may only reduce a position")
    trigger = Trigger(
        asset,
        is_buy,
        price_e8,
        size_e8=0 if entry["s"] == "0" else _amount(entry["s"], "action.orders", index, "s"),
        trigger_e8=_amount(fields["triggerPx"], "action.orders", index, "t.trigger.triggerPx"),
        is_stop=fields["tpsl"] == "sl",
        is_market=_typed(fields["isMarket"], bool, f"{path}.t.trigger.isMarket"),
    )
    wire["t"] = {
        "trigger": {"isMarket": trigger.is_market, "triggerPx": fields["triggerPx"], "tpsl": fields["tpsl"]}
    }
    return trigger, wire


def _check_grouping(grouping: Any, orders: Sequence[Leg | Trigger]) -> None:
    if grouping not in ("na", "normalTpsl", "positionTpsl"):
        raise invalid(
            'action.grouping must be "na", "normalTpsl" or "positionTpsl": a priority fee is never signed'
        )
    triggers = [order for order in orders if isinstance(order, Trigger)]
    if grouping == "na":
        if triggers:
            raise invalid(
                'a trigger must be attached to an open ("normalTpsl") or to the position ("positionTpsl")'
            )
        return
    assets = {order.asset for order in orders}
    sides = {trigger.is_buy for trigger in triggers}
    kinds = {trigger.is_stop for trigger in triggers}
    if len(assets) != 1 or len(sides) != 1 or len(kinds) != len(triggers):
        raise invalid(f"{grouping} takes a stop, a take-profit or one of each, on one side of one asset")
    if grouping == "positionTpsl":
        if len(orders) != len(triggers):
            raise invalid("positionTpsl takes triggers only")
        return
    parent = orders[0]
    if (
        not isinstance(parent, Leg)
        or parent.reduce_only
        or parent.is_buy in sides
        or len(orders) != len(triggers) + 1
    ):
        raise invalid("normalTpsl takes one opening order first, then its triggers on the other side")


def _parse_cancel(action: Wire) -> tuple[PerpsAction, Wire]:
    _keys(action, "action", ("type", "cancels"))
    targets = []
    for index, entry in enumerate(
        _counted(_typed(action["cancels"], list, "action.cancels"), "action.cancels")
    ):
        path = f"action.cancels[{index}]"
        _keys(entry, path, ("a", "o"))
        targets.append(Target(_integer(entry["a"], f"{path}.a", 32), _integer(entry["o"], f"{path}.o", 64)))
    return Cancel(targets), {"type": "cancel", "cancels": [{"a": asset, "o": oid} for asset, oid in targets]}


def _parse_leverage(action: Wire) -> tuple[PerpsAction, Wire]:
    _keys(action, "action", ("type", "asset", "isCross", "leverage"))
    if action["isCross"] is not True:
        raise invalid("action.isCross must be true: isolated margin is never signed")
    asset = _integer(action["asset"], "action.asset", 32)
    leverage = _integer(action["leverage"], "action.leverage", 16, low=1)
    return SetLeverage(asset, leverage), {
        "type": "updateLeverage",
        "asset": asset,
        "isCross": True,
        "leverage": leverage,
    }


def _amount(text: Any, items: str, index: int, field: str) -> int:
    """A positive decimal as the venue writes it, in units of 10^-8."""
    match = _DECIMAL.fullmatch(text) if isinstance(text, str) else None
    if match and text != "0":
        return int(match[1] + (match[2] or "").ljust(8, "0"))
    path = f"{items}[{index}].{field}"
    loose = _LOOSE_DECIMAL.fullmatch(_typed(text, str, path)[:80])
    canonical = f"{loose[1]}.{loose[2] or ''}".rstrip(".") if loose and len(text) <= 80 else "0"
    if canonical != "0":
        raise invalid(f'{path} is {_quote(text)}: write "{canonical}"')
    raise invalid(f'{path} is {_quote(text)}: write a positive decimal of at most 8 places, such as "0.001"')


def _counted(items: list[T], path: str) -> list[T]:
    count = len(items)
    if not 1 <= count <= MAX_LEGS:
        raise invalid(f"{path} must hold 1 to {MAX_LEGS} entries, not {count}")
    return items


def _keys(value: Any, path: str, required: tuple[str, ...], optional: str | None = None) -> dict[str, Any]:
    fields: dict[str, Any] = _typed(value, dict, path)
    for key in fields:
        if key not in required and key != optional:
            raise invalid(f"{path} has the unknown field {_quote(key)}")
    for key in required:
        if key not in fields:
            raise invalid(f"{path}.{key} is required")
    return fields


def _typed(value: Any, kind: type[T], path: str) -> T:
    if type(value) is not kind:
        raise invalid(f"{path} must be {_TYPE_NAMES[kind]}")
    return value


def _integer(value: Any, path: str, bits: int, low: int = 0) -> int:
    number = _typed(value, int, path)
    if not low <= number < 2**bits:
        raise invalid(f"{path} must be from {low} to {2**bits - 1}")
    return number


def _hex(value: Any, pattern: re.Pattern[str], path: str, digits: int) -> str:
    text = _typed(value, str, path)
    if not pattern.fullmatch(text):
        raise invalid(f"{path} must be 0x and {digits} lowercase hex digits")
    return text


def _quote(value: Any) -> str:
    return json.dumps(value[:60]) if isinstance(value, str) else "of that kind"


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        seen: set[str] = set()
        repeated = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
        raise invalid(f"action_json has the key {_quote(repeated)} twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_duplicates)
_PARSERS = {"order": _parse_order, "cancel": _parse_cancel, "updateLeverage": _parse_leverage}
