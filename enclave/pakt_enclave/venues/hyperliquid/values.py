"""The values inside an action's JSON, read strictly. Each error names its path."""

import json
import re
from typing import Any, TypeVar

from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_NESTING

T = TypeVar("T")
_DECIMAL = re.compile(r"(0|[1-9][0-9]{0,29})(?:\.([0-9]{0,7}[1-9]))?")
_LOOSE_DECIMAL = re.compile(r"0*([0-9]{1,30})(?:\.([0-9]{0,8}?)0*)?")
_HEX = re.compile(r"0x[0-9a-f]*")
_TYPE_NAMES = {bool: "true or false", str: "a string", int: "an integer", list: "a list", dict: "an object"}


def load(text: str) -> Any:
    # Where a library has raised the recursion limit, deep nesting would overflow the C stack.
    if text.count("[") + text.count("{") > MAX_NESTING:
        raise invalid(f"action_json has over {MAX_NESTING} brackets, which is more than any action needs")
    try:
        return _DECODER.decode(text)
    except ValueError as error:
        raise invalid(f"action_json is not valid JSON: {error}") from None


def amount_e8(text: Any, path: str, field: str) -> int:
    """A positive decimal as the venue writes it."""
    match = _DECIMAL.fullmatch(text) if isinstance(text, str) else None
    if match and text != "0":
        return int(match[1] + (match[2] or "").ljust(8, "0"))
    path = f"{path}.{field}"
    loose = _LOOSE_DECIMAL.fullmatch(typed(text, str, path)[:80])
    canonical = f"{loose[1]}.{loose[2] or ''}".rstrip(".") if loose and len(text) <= 80 else "0"
    if canonical != "0":
        raise invalid(f'{path} is {quote(text)}: write "{canonical}"')
    raise invalid(f'{path} is {quote(text)}: write a positive decimal of at most 8 places, such as "0.001"')


def entries(items: list[T], path: str, most: int) -> list[tuple[str, T]]:
    """Each with its own path."""
    if not 1 <= len(typed(items, list, path)) <= most:
        raise invalid(f"{path} must hold 1 to {most} entries, not {len(items)}")
    return [(f"{path}[{index}]", item) for index, item in enumerate(items)]


def keys(value: Any, path: str, required: tuple[str, ...], optional: str | None = None) -> dict[str, Any]:
    fields: dict[str, Any] = typed(value, dict, path)
    for key in fields:
        if key not in required and key != optional:
            raise invalid(f"{path} has the unknown field {quote(key)}")
    for key in required:
        if key not in fields:
            raise invalid(f"{path}.{key} is required")
    return fields


def flag(action: dict[str, Any], key: str) -> dict[str, bool]:
    """The key as it is hashed. The venue leaves out a flag that is false."""
    if key in action and action[key] is not True:
        raise invalid(f"action.{key} must be true, or left out")
    return {key: True} if key in action else {}


def typed(value: Any, kind: type[T], path: str) -> T:
    if type(value) is not kind:
        raise invalid(f"{path} must be {_TYPE_NAMES[kind]}")
    return value


def integer(value: Any, path: str, bits: int, low: int = 0) -> int:
    number = typed(value, int, path)
    if not low <= number < 2**bits:
        raise invalid(f"{path} must be from {low} to {2**bits - 1}")
    return number


def hexadecimal(value: Any, path: str, digits: int) -> str:
    text = typed(value, str, path)
    if len(text) != 2 + digits or not _HEX.fullmatch(text):
        raise invalid(f"{path} must be 0x and {digits} lowercase hex digits")
    return text


def quote(value: Any) -> str:
    return json.dumps(value[:60]) if isinstance(value, str) else "of that kind"


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise invalid(f"action_json has the key {quote(key)} twice")
        fields[key] = value
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_duplicates)
