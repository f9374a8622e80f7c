"""What a Pakt means for the account as it stands: whether it can open, and what it leaves unmanaged."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.invariants import EquityFloor, LeverageCap
from pakt_enclave.constraints.permissions import IsolatedMargin, RestingOrders
from pakt_enclave.constraints.triggers import ProtectiveOrders
from pakt_enclave.fields import HYPERLIQUID
from pakt_enclave.units import MICRO, decimal, dollars
from pakt_proto.faults import printable

VENUE_MINIMUM_ORDER = 10 * MICRO
SMALLEST_ORDER = f"{dollars(VENUE_MINIMUM_ORDER)}, the smallest order that Hyperliquid takes"


class Holding(NamedTuple):
    """What the account has in one market."""

    asset: int
    name: str
    has_position: bool = True
    is_isolated: bool = False
    has_resting_orders: bool = False


def why_nothing_opens(policy: Policy, equity: int) -> str:
    """Empty unless that equity, in micro-dollars, is too little for even the smallest order."""
    if policy.chain not in HYPERLIQUID:
        return ""
    floor, leverage = policy.find(EquityFloor), policy.find(LeverageCap)
    account = f"on an account of {dollars(equity)}"
    if floor and equity <= floor.floor_usd_micro:
        return f"Nothing can be opened {account}: the equity floor is {dollars(floor.floor_usd_micro)}"
    if leverage and equity * Fraction(leverage.max_centi_x, 100) < VENUE_MINIMUM_ORDER:
        times = decimal(leverage.max_centi_x, 2)
        return f"Nothing can be opened {account}: {times}× of it is under {SMALLEST_ORDER}"
    return ""


def unmanaged(old: Policy, new: Policy, holdings: Sequence[Holding]) -> Iterator[str]:
    """What the agent can do with these under `old`, and could not under `new`."""
    is_same_account = (old.chain, old.sub_account) == (new.chain, new.sub_account)
    for holding in holdings:
        if not old.allows(holding.asset):
            continue
        name, is_allowed = printable(holding.name), is_same_account and new.allows(holding.asset)
        keeps = {
            kind: not old.find(kind) or (is_allowed and new.find(kind))
            for kind in (ProtectiveOrders, IsolatedMargin, RestingOrders)
        }
        if holding.has_position and not is_allowed:
            yield f"The agent could no longer close or protect your {name} position. Close it first, or manage it yourself"
        elif holding.has_position:
            if not keeps[ProtectiveOrders]:
                yield f"The agent could close your {name} position, but no longer place or move its stops"
            if holding.is_isolated and not keeps[IsolatedMargin]:
                yield f"The agent could close your isolated {name} position, but no longer add margin to it"
        if holding.has_resting_orders and not keeps[RestingOrders]:
            yield f"The agent could no longer cancel your resting {name} orders, which can still fill"
