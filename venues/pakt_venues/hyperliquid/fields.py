"""Checked access to the venue's JSON. Nothing missing or malformed turns into a default."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
# Divides an integer by a positive one.
Rounding = Callable[[int, int], int]

MAX_INT64 = 2**63 - 1
_DECIMAL = re.compile(r"(-?[0-9]{1,20})(?:\.([0-9]{1,40}))?")


class BadReply(Exception):
    """Names the field at fault."""


def bad(name: str, value: object, wanted: str) -> BadReply:
    return BadReply(f"{name} is missing" if value is None else f"{name} is {value!r:.60}, not {wanted}")


def parse(value: Any, model: type[T], name: str = "the reply") -> T:
    try:
        return value if type(value) is model else msgspec.convert(value, model)
    except (msgspec.ValidationError, UnicodeError) as error:
        # The message may quote a long value, and ends with the field's path.
        raise BadReply(f"{name} is missing" if value is None else f"{name}: {str(error)[-200:]}") from None


def field(parent: Any, name: str, model: type[T]) -> T:
    value = parent.get(name) if type(parent) is dict else None
    return value if type(value) is model else parse(value, model, name)


def integer(parent: Any, name: str, low: int = 0) -> int:
    if not low <= (value := field(parent, name, int)) <= MAX_INT64:
        raise bad(name, value, f"between {low} and {MAX_INT64}")
    return value


def readable(rows: Any, read: Callable[[Any], T | None]) -> list[T]:
    """Leaves out each row that `read` rejects or gives None for, so that an odd one spoils no other."""
    values = []
    for row in parse(rows, list):
        with suppress(BadReply):
            if (value := read(row)) is not None:
                values.append(value)
    return values


def short_name(value: Any, name: str) -> str:
    if type(value) is not str or not 0 < len(value) <= 64 or not value.isprintable():
        raise bad(name, value, "a short printable name")
    return value


def down(value: int, divisor: int) -> int:
    return value // divisor


def up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def nearest(value: int, divisor: int) -> int:
    return (2 * value + divisor) // (2 * divisor)


def scaled(
    text: Any, name: str, places: int, rounding: Rounding = nearest, *, low: int = 0, high: int = MAX_INT64
) -> int:
    """A decimal string times 10**places. The bounds apply to that."""
    match = type(text) is str and _DECIMAL.fullmatch(text)
    if not match:
        raise bad(name, text, "a decimal")
    whole, fraction = match.groups("")
    value = int(whole + fraction.ljust(places, "0"))
    if len(fraction) > places:
        value = rounding(value, 10 ** (len(fraction) - places))
    if not low <= value <= high:
        raise BadReply(f"{name} is out of range: {text}")
    return value


def signed_micro(text: Any, name: str, rounding: Rounding = nearest) -> int:
    return scaled(text, name, 6, rounding, low=-MAX_INT64)


def size_e8(text: Any, name: str, size_decimals: int, *, signed: bool = False) -> int:
    """Rounded to the lot, which removes the venue's float noise."""
    lot: int = 10 ** (8 - size_decimals)
    most = MAX_INT64 // lot
    return lot * scaled(text, name, size_decimals, low=-most if signed else 0, high=most)
