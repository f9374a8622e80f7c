"""Decimals and addresses, as the venue reads and writes them."""

import re
from decimal import Decimal, InvalidOperation
from typing import Any, TypeAlias

Amount: TypeAlias = str | int | float | Decimal
Json: TypeAlias = dict[str, Any]

ZERO = Decimal(0)
ZERO_ADDRESS = "0x" + "00" * 20
MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")


def number(amount: Amount) -> Decimal:
    try:
        value = Decimal(str(amount))
    except InvalidOperation:
        raise ValueError(f"{amount!r} is not a number") from None
    if not value.is_finite() or value.adjusted() > 18:
        raise ValueError(f"{amount!r} is out of range")
    return value


def positive(amount: Amount) -> Decimal:
    value = number(amount)
    if value <= 0:
        raise ValueError(f"{amount!r} is not above zero")
    return value


def address(value: object) -> str:
    if not isinstance(value, str) or not _ADDRESS.fullmatch(value):
        raise ValueError(f"{value!r} is not an address")
    return value.lower()


def text(value: Decimal, places: int = 10) -> str:
    """A decimal as replies carry it, with at least one digit after the point."""
    digits = f"{value:z.{places}f}".rstrip("0")
    return digits + "0" if digits.endswith(".") else digits


def usd(value: Decimal) -> str:
    return text(value, 6)


def decimal_places(value: Decimal) -> int:
    return len(f"{value:f}".partition(".")[2].rstrip("0"))
