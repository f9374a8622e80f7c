"""Checking what a caller passes to the tools. Each error names the argument."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, get_args

from pakt.drafting.editing import Number, exact
from pakt.perps.limits import Limit
from pakt.perps.records import TimeInForce
from pakt_proto.faults import invalid

MAX_ORDER_IDS = 1000


def require_count(count: int, name: str, most: int) -> None:
    if type(count) is not int or not 1 <= count <= most:
        raise invalid(f"{name}: must be a whole number from 1 to {most}")


def require_one_of(value: str, name: str, literal: Any) -> None:
    if value not in get_args(literal):
        raise invalid(f"{name}: must be one of {', '.join(get_args(literal))}")


def order_ids(ids: Sequence[int]) -> list[int]:
    is_list = isinstance(ids, list | tuple) and 1 <= len(ids) <= MAX_ORDER_IDS
    if not is_list or not all(type(each) is int and 0 <= each < 2**64 for each in ids):
        raise invalid(
            f"order_ids: must be a list of 1 to {MAX_ORDER_IDS} ids, or left out for all limit orders"
        )
    return sorted(set(ids))


def limit(price: Number | None, time_in_force: TimeInForce | None) -> Limit | None:
    if time_in_force is not None:
        require_one_of(time_in_force, "time_in_force", TimeInForce)
    if price is not None:
        return Limit(amount(price, "limit_price"), time_in_force)
    if time_in_force not in (None, "ioc"):
        raise invalid(f"time_in_force: {time_in_force} needs a limit_price")
    return None


def optional_amount(number: Number | None, name: str) -> Decimal | None:
    return None if number is None else amount(number, name)


def amount(number: Number, name: str) -> Decimal:
    if value := exact(number, name):
        return Decimal(value.numerator) / value.denominator
    raise invalid(f"{name}: must be more than 0")
