"""What a Hyperliquid trade can cost at the worst prices that a Pakt allows, as fractions of its size."""

from fractions import Fraction
from typing import NamedTuple

from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.guards import collar_band
from pakt_enclave.constraints.losses import worst_exit_price
from pakt_enclave.constraints.permissions import IsolatedMargin
from pakt_enclave.constraints.perpetuals import AllowedSides, BuilderFee
from pakt_enclave.constraints.triggers import ProtectiveOrders
from pakt_enclave.units import BPS, MICRO
from pakt_venues.hyperliquid.ids import HIP3_ASSETS, dex_of

# The venue's highest taker fee, and the most that a HIP-3 dex may multiply it by.
_TAKER_FEE = Fraction(45, 100_000)
_HIP3_FEE_SCALE = 6


class Costs(NamedTuple):
    """Each is the worst over the Pakt's assets and sides, fees included."""

    opening: Fraction
    leaving: Fraction
    round_trip: Fraction
    # What can be lost for each dollar that a loss cap counts.
    per_counted: Fraction


def distinct_assets(policy: Policy) -> list[int]:
    """Each asset with limits of its own, and one of the rest: on a HIP-3 dex if any is, for its fees."""
    scoped = {c.scope.id for c in policy.constraints if c.scope and isinstance(c.scope.id, int)}
    allowed = policy.assets or HIP3_ASSETS[: len(scoped) + 1]
    rest = [asset for asset in allowed if isinstance(asset, int) and asset not in scoped]
    return [*scoped, *sorted(rest, key=dex_of)[-1:]]


def trigger_slippage(policy: Policy) -> Fraction:
    triggers = policy.find(ProtectiveOrders)
    return Fraction(triggers.max_slippage_bps if triggers else 0, BPS)


def sides_of(policy: Policy, asset: int) -> set[str]:
    return {"long", "short"}.intersection(*(rule.sides for rule in policy.applying_to(AllowedSides, asset)))


def worst_costs(policy: Policy) -> Costs:
    every = [
        _costs(policy, asset, long=side == "long")
        for asset in distinct_assets(policy)
        for side in sides_of(policy, asset)
    ]
    return Costs(*map(max, zip(*every, strict=True)))


def _costs(policy: Policy, asset: int, *, long: bool) -> Costs:
    builder = policy.find(BuilderFee)
    fee = _TAKER_FEE * (_HIP3_FEE_SCALE if dex_of(asset) else 1)
    fee += Fraction(builder.max_fee_tenths_bp if builder else 0, 10 * BPS)

    lowest, highest = collar_band(policy, asset)
    entry_price = Fraction(highest if long else lowest, MICRO)
    exit_price = Fraction(worst_exit_price(policy, asset, MICRO, 0, long=long), MICRO)
    opening, leaving = _cost(entry_price, fee), _cost(exit_price, fee)
    per_counted = Fraction(1)
    entry_gap, exit_gap = abs(entry_price - 1), abs(exit_price - 1)
    if policy.find(IsolatedMargin) and entry_gap > exit_gap:
        # A bad enough entry has an isolated position liquidated at once, which forfeits the rest of its margin.
        # Maintenance is at most half of the margin, so that rest is less than the entry cost.
        leaving = max(leaving, opening)
        per_counted = 2 * entry_gap / (entry_gap + exit_gap)
    return Costs(opening, leaving, opening + leaving, per_counted)


def _cost(price: Fraction, fee: Fraction) -> Fraction:
    """Of a fill at that price, where the mark is 1."""
    return abs(price - 1) + fee * price
