"""Checked access to the venue's JSON. Nothing missing or malformed turns into a default."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
# Divides an integer by a positive one.
Rounding = Callable[[int, int], int]

_DECIMAL = re.compile(r"(-?[0-9]{1,20})(?:\.([0-9]{1,40}))?")
_MAX_INT64 = 2**63 - 1
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "an integer"}


class BadReply(Exception):
    """Names the field at fault."""


def down(value: int, divisor: int) -> int:
    return value // divisor


def up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def nearest(value: int, divisor: int) -> int:
    return (2 * value + divisor) // (2 * divisor)


def away_from_zero(value: int, divisor: int) -> int:
    return up(value, divisor) if value > 0 else down(value, divisor)


def bad(name: str, value: object, wanted: str) -> BadReply:
    return BadReply(f"{name} is missing" if value is None else f"{name} is {value!r:.60}, not {wanted}")


def expect(value: Any, kind: type[T], name: str) -> T:
    if type(value) is not kind:
        raise bad(name, value, _KINDS[kind])
    return value


def field(parent: Any, name: str, kind: type[T]) -> T:
    value = parent.get(name) if type(parent) is dict else None
    return value if type(value) is kind else expect(value, kind, name)


def flag(parent: dict[str, Any], name: str) -> bool:
    """The venue omits these when they are unset."""
    return parent.get(name) is not None and field(parent, name, bool)


def integer(parent: Any, name: str, low: int, high: int = _MAX_INT64) -> int:
    value = field(parent, name, int)
    if not low <= value <= high:
        raise bad(name, value, f"between {low} and {high}")
    return value


def decimal(
    parent: Any, name: str, places: int, rounding: Rounding = nearest, *, low: int = 0, high: int = _MAX_INT64
) -> int:
    """The field times 10**places. The bounds apply to that."""
    text = field(parent, name, str)
    match = _DECIMAL.fullmatch(text)
    if not match:
        raise bad(name, text, "a decimal")
    whole, fraction = match.groups("")
    value = int(whole + fraction.ljust(places, "0"))
    if len(fraction) > places:
        value = rounding(value, 10 ** (len(fraction) - places))
    if not low <= value <= high:
        raise BadReply(f"{name} is out of range: {text}")
    return value


def signed_decimal(parent: Any, name: str, places: int, rounding: Rounding = nearest) -> int:
    return decimal(parent, name, places, rounding, low=-_MAX_INT64)


def size_e8(parent: Any, name: str, size_decimals: int, *, signed: bool = False) -> int:
    """Rounded to the lot, which removes the venue's float noise."""
    lot: int = 10 ** (8 - size_decimals)
    most = _MAX_INT64 // lot
    return lot * decimal(parent, name, size_decimals, low=-most if signed else 0, high=most)
