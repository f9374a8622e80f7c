"""The actions that may be signed, parsed strictly. Nothing is repaired: the venue would not repair it."""

import json
import re
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from msgspec import Struct

from pakt_enclave.case import Action
from pakt_enclave.hyperliquid.encoding import exchange_payload
from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_NESTING
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction, PreparedHyperliquidOrder

T = TypeVar("T")
MAX_LEGS = 10
_DECIMAL = re.compile(r"(0|[1-9][0-9]{0,29})(?:\.([0-9]{0,7}[1-9]))?")
_LOOSE_DECIMAL = re.compile(r"0*([0-9]{1,30})(?:\.([0-9]{0,8}?)0*)?")
_ADDRESS = re.compile(r"0x[0-9a-f]{40}")
_CLOID = re.compile(r"0x[0-9a-f]{32}")
_IOC = {"limit": {"tif": "Ioc"}}
_TYPE_NAMES = {bool: "true or false", str: "a string", int: "an integer", list: "a list", dict: "an object"}


class Leg(Struct, gc=False):
    asset: int
    is_buy: bool
    # In units of 10^-8.
    price: int
    size: int
    reduce_only: bool


class Trigger(Struct, gc=False):
    price: int
    is_stop: bool
    is_market: bool

    @property
    def name(self) -> str:
        return "stop" if self.is_stop else "take-profit"


class Request(Struct, gc=False):
    """One action: `wire` is what gets hashed, built from the same values as the fields beside it."""

    action: Action
    wire: dict[str, Any]
    assets: tuple[int, ...] = ()
    # Immediate-or-cancel.
    legs: Sequence[Leg] = ()
    opening_legs: Sequence[Leg] = ()
    triggers: Sequence[tuple[Leg, Trigger]] = ()
    builder: bytes = b""
    builder_fee: int = 0
    # (asset, oid)
    cancels: Sequence[tuple[int, int]] = ()
    leverage: int = 0
    nonce: int = 0
    expires_ms: int = 0
    digest: bytes = b""

    submission_type: ClassVar[str] = "hyperliquid_exchange_request"

    def submission(self, signature: bytes) -> str:
        return exchange_payload(self.wire, self.nonce, self.expires_ms, signature)

    def stop_price(self) -> int:
        """Zero without a stop."""
        for _, trigger in self.triggers:
            if trigger.is_stop:
                return trigger.price
        return 0


def from_prepared(order: PreparedHyperliquidOrder) -> Request:
    legs, wires = [], []
    for index, leg in enumerate(_counted(order.legs[:], "legs")):
        asset, is_buy, price, size, reduce_only = leg.asset, leg.is_buy, leg.limit_px, leg.sz, leg.reduce_only
        price_e8, size_e8 = _amount(price, "legs", index, "limit_px"), _amount(size, "legs", index, "sz")
        legs.append(Leg(asset, is_buy, price_e8, size_e8, reduce_only))
        wires.append({"a": asset, "b": is_buy, "p": price, "s": size, "r": reduce_only, "t": _IOC})
    return _timed(_order(wires, "na", legs, []), order.nonce, order.expires_after_ms)


def from_json(message: HyperliquidAction) -> Request:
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
    return _timed(_PARSERS[kind](action), message.nonce, message.expires_after_ms)


def _timed(request: Request, nonce: int, expires_ms: int) -> Request:
    if not nonce or not expires_ms:
        raise invalid(f"{'expires_after_ms' if nonce else 'nonce'} is required")
    request.nonce, request.expires_ms = nonce, expires_ms
    return request


def _order(
    wires: list[dict[str, Any]], grouping: str, legs: list[Leg], triggers: list[tuple[Leg, Trigger]]
) -> Request:
    assets: dict[int, None] = {}
    opening = []
    for wire in wires:
        assets[wire["a"]] = None
    for leg in legs:
        if not leg.reduce_only:
            opening.append(leg)
    action = Action.OPEN if opening else Action.EXIT if legs else Action.PROTECT
    order = {"type": "order", "orders": wires, "grouping": grouping}
    return Request(action, order, tuple(assets), legs, opening, triggers)


def _parse_order(action: dict[str, Any]) -> Request:
    _keys(action, "action", ("type", "orders", "grouping"), "builder")
    wires, legs, triggers = [], [], []
    for index, order in enumerate(_counted(_typed(action["orders"], list, "action.orders"), "action.orders")):
        wire, leg, trigger = _parse_leg(order, index)
        wires.append(wire)
        if trigger:
            triggers.append((leg, trigger))
        else:
            legs.append(leg)
    request = _order(wires, action["grouping"], legs, triggers)
    _check_grouping(action["grouping"], request)
    if "builder" in action:
        builder = _keys(action["builder"], "action.builder", ("b", "f"))
        address = _hex(builder["b"], _ADDRESS, "action.builder.b", 40)
        request.builder = bytes.fromhex(address[2:])
        request.builder_fee = _integer(builder["f"], "action.builder.f", 32)
        request.wire["builder"] = {"b": address, "f": request.builder_fee}
    return request


def _parse_leg(order: Any, index: int) -> tuple[dict[str, Any], Leg, Trigger | None]:
    path = f"action.orders[{index}]"
    _keys(order, path, ("a", "b", "p", "s", "r", "t"), "c")
    order_type, trigger = _IOC, None
    if order["t"] != _IOC:
        order_type, trigger = _parse_trigger(order["t"], index)
    leg = Leg(
        _integer(order["a"], f"{path}.a", 32),
        _typed(order["b"], bool, f"{path}.b"),
        _amount(order["p"], "action.orders", index, "p"),
        0 if trigger and order["s"] == "0" else _amount(order["s"], "action.orders", index, "s"),
        _typed(order["r"], bool, f"{path}.r"),
    )
    if trigger and not leg.reduce_only:
        raise invalid(f"{path}.r must be true: a trigger may only reduce a position")
    wire = {
        "a": leg.asset,
        "b": leg.is_buy,
        "p": order["p"],
        "s": order["s"],
        "r": leg.reduce_only,
        "t": order_type,
    }
    if "c" in order:
        wire["c"] = _hex(order["c"], _CLOID, f"{path}.c", 32)
    return wire, leg, trigger


def _parse_trigger(order_type: Any, index: int) -> tuple[dict[str, Any], Trigger]:
    path = f"action.orders[{index}].t"
    if not isinstance(order_type, dict) or list(order_type) != ["trigger"]:
        raise invalid(
            f'{path} must be {{"limit": {{"tif": "Ioc"}}}} or a trigger: resting orders are never signed'
        )
    fields = _keys(order_type["trigger"], f"{path}.trigger", ("isMarket", "triggerPx", "tpsl"))
    if fields["tpsl"] not in ("tp", "sl"):
        raise invalid(f'{path}.trigger.tpsl must be "tp" or "sl"')
    trigger = Trigger(
        _amount(fields["triggerPx"], "action.orders", index, "t.trigger.triggerPx"),
        fields["tpsl"] == "sl",
        _typed(fields["isMarket"], bool, f"{path}.trigger.isMarket"),
    )
    return {
        "trigger": {"isMarket": trigger.is_market, "triggerPx": fields["triggerPx"], "tpsl": fields["tpsl"]}
    }, trigger


def _check_grouping(grouping: Any, request: Request) -> None:
    if grouping not in ("na", "normalTpsl", "positionTpsl"):
        raise invalid(
            'action.grouping must be "na", "normalTpsl" or "positionTpsl": a priority fee is never signed'
        )
    if grouping == "na":
        if request.triggers:
            raise invalid(
                'a trigger must be attached to an open ("normalTpsl") or to the position ("positionTpsl")'
            )
        return
    sides = {leg.is_buy for leg, _ in request.triggers}
    kinds = {trigger.is_stop for _, trigger in request.triggers}
    if len(request.assets) != 1 or len(sides) != 1 or len(kinds) != len(request.triggers):
        raise invalid(f"{grouping} takes a stop, a take-profit or one of each, on one side of one asset")
    if grouping == "positionTpsl":
        if request.legs:
            raise invalid("positionTpsl takes triggers only")
    elif len(request.legs) != 1 or request.wire["orders"][0]["r"] or request.legs[0].is_buy in sides:
        raise invalid("normalTpsl takes one opening order first, then its triggers on the other side")


def _parse_cancel(action: dict[str, Any]) -> Request:
    _keys(action, "action", ("type", "cancels"))
    cancels = []
    for index, cancel in enumerate(
        _counted(_typed(action["cancels"], list, "action.cancels"), "action.cancels")
    ):
        path = f"action.cancels[{index}]"
        _keys(cancel, path, ("a", "o"))
        cancels.append((_integer(cancel["a"], f"{path}.a", 32), _integer(cancel["o"], f"{path}.o", 64)))
    wire = {"type": "cancel", "cancels": [{"a": asset, "o": oid} for asset, oid in cancels]}
    return Request(Action.CANCEL, wire, tuple({asset: None for asset, _ in cancels}), cancels=cancels)


def _parse_leverage(action: dict[str, Any]) -> Request:
    _keys(action, "action", ("type", "asset", "isCross", "leverage"))
    if action["isCross"] is not True:
        raise invalid("action.isCross must be true: isolated margin is never signed")
    asset = _integer(action["asset"], "action.asset", 32)
    leverage = _integer(action["leverage"], "action.leverage", 16, low=1)
    wire = {"type": "updateLeverage", "asset": asset, "isCross": True, "leverage": leverage}
    return Request(Action.LEVERAGE, wire, (asset,), leverage=leverage)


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
