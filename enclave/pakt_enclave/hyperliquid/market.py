"""One market's attested facts, and the venue's rules for its prices and margin."""

from functools import lru_cache

from msgspec import Struct

from pakt_enclave.units import E8, VALUE_PER_MICRO, ceil_div
from pakt_proto.v1.evidence_pb2 import Evidence

_FIRST_HIP3_ASSET = 110_000
_ASSETS_PER_DEX = 10_000
_FIRST_OUTCOME_ASSET = 100_000_000


@lru_cache(maxsize=2048)
def dex_of(asset: int) -> int:
    """Zero for the main dex, and for ids that are no perpetual."""
    if _FIRST_HIP3_ASSET <= asset < _FIRST_OUTCOME_ASSET:
        return (asset - _FIRST_HIP3_ASSET) // _ASSETS_PER_DEX + 1
    return 0


def price_tick(price: int, size_decimals: int) -> int:
    """Prices have at most five significant figures and 6 − szDecimals places, or are whole."""
    tick: int = 10 ** min(8, max(len(str(price)) - 5, 2 + size_decimals))
    return tick


class Tier(Struct, gc=False):
    """From `lower_bound` up, maintenance margin is notional ÷ divisor − deduction."""

    lower_bound: int
    divisor: int
    deduction: int


class Market:
    """Prices and sizes are in units of 10^-8, and values in 10^-16 dollars."""

    __slots__ = (
        "fee_scale_micro",
        "funding_nano",
        "lot",
        "mark",
        "max_leverage",
        "name",
        "size_decimals",
        "tiers",
        "time_ms",
        "unsupported",
    )

    def __init__(self, evidence: Evidence) -> None:
        facts = evidence.hyperliquid_market
        self.time_ms = facts.time_ms
        self.name = facts.name or "the asset"
        self.size_decimals = min(facts.size_decimals, 8)
        self.lot: int = E8 // 10**self.size_decimals
        self.funding_nano = facts.funding_nano_per_hour
        self.fee_scale_micro = facts.fee_scale_micro
        # Highest first.
        self.tiers: list[Tier] = []
        for tier in facts.tiers:
            bound, divisor = tier.lower_bound_usd_micro * VALUE_PER_MICRO, 2 * max(1, tier.max_leverage)
            deduction = bound // divisor - self.maintenance(bound) if self.tiers else 0
            self.tiers.insert(0, Tier(bound if self.tiers else 0, divisor, deduction))
        self.max_leverage = self.tiers[-1].divisor // 2 if self.tiers else 0
        self.mark = facts.mark_e8
        # Why it takes no opens. Leaving it needs only a mark.
        self.unsupported = facts.unsupported or (
            "" if self.has_margin() else "has no mark or no margin table"
        )

    def has_margin(self) -> bool:
        """Whether a position in it can be valued and margined."""
        return bool(self.mark and self.tiers)

    def maintenance(self, notional: int) -> int:
        for tier in self.tiers:
            if notional >= tier.lower_bound:
                return ceil_div(notional, tier.divisor) - tier.deduction
        raise ValueError(notional)

    def liquidation_price(self, size: int, spare_equity: int) -> int:
        """Where a signed size is liquidated, rounded towards the mark; zero if a long never is.

        `spare_equity` is the pool's equity less the maintenance margin of its other positions.
        """
        for tier in self.tiers:
            numerator = (size * self.mark - spare_equity - tier.deduction) * tier.divisor
            denominator = size * tier.divisor - abs(size)
            price = ceil_div(numerator, denominator) if size > 0 else numerator // denominator
            # The tier that counts is the one at that price, not today's.
            if abs(size) * price >= tier.lower_bound:
                return price
        return 0
