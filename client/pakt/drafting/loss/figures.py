"""Upper bounds in micro-dollars, kept exact until they are shown."""

import math
from fractions import Fraction
from typing import NamedTuple

from pakt_enclave.constraints.base import Policy
from pakt_enclave.model.windows import DAY_MS
from pakt_enclave.units import CENT, ceil_div, dollars
from pakt_proto.limits import CLOCK_TOLERANCE_MS, NEVER

Amount = Fraction | int
# None where nothing bounds the amount.
Bound = Amount | None


class Figures(NamedTuple):
    # In any 24 hours.
    day: Bound
    in_all: Bound


class Loss(NamedTuple):
    by_trading: Figures
    # On top of `by_trading`.
    beyond: Figures
    lines: list[str]
    by_trading_in_short: str
    beyond_in_short: str


def least(*bounds: Bound) -> Bound:
    return min((bound for bound in bounds if bound is not None), default=None)


def times(bound: Bound, factor: Bound) -> Bound:
    return None if bound is None or factor is None else bound * factor


def rounded_up(amount: Amount) -> int:
    return math.ceil(Fraction(amount) / CENT) * CENT


def shown(amount: Amount) -> str:
    return dollars(rounded_up(amount))


def days_left(policy: Policy, now_ms: int) -> int | None:
    """Whole or begun. None for a Pakt that does not end."""
    if policy.valid_until == NEVER:
        return None
    return ceil_div(policy.valid_until * 1000 + CLOCK_TOLERANCE_MS - now_ms, DAY_MS)
