"""One market's price, fees and margin."""

from msgspec import Struct

from pakt_enclave.units import ceil_div

MAIN_DEX = 0


class Tier(Struct, gc=False):
    """From its lower bound up, maintenance margin is notional ÷ divisor − deduction."""

    lower_bound_e16: int
    divisor: int
    deduction_e16: int


class Market(Struct, kw_only=True, gc=False):
    name: str
    # The group of markets whose collateral it shares on a standard account.
    dex: int
    dex_name: str
    time_ms: int
    # When all but the mark was read; zero if that was with the mark.
    terms_time_ms: int = 0
    # Zero where there is none.
    mark_e8: int
    lot_e8: int
    max_leverage: int
    # Highest first.
    tiers: list[Tier]
    # Positive: longs pay.
    funding_nano_per_hour: int
    # Multiplies the account's taker rate.
    fee_scale_micro: int
    # Why it takes no opens; empty if it does. Leaving it needs only a mark.
    unsupported: str
    isolated_only: bool

    def maintenance_e16(self, notional_e16: int) -> int:
        for tier in self.tiers:
            if notional_e16 >= tier.lower_bound_e16:
                return ceil_div(notional_e16, tier.divisor) - tier.deduction_e16
        raise ValueError(notional_e16)

    def liquidation_e8(self, size_e8: int, spare_equity_e16: int) -> int:
        """Where a signed size is liquidated, rounded towards the mark; zero if a long never is.

        The spare equity is the pool's, less the maintenance margin of its other positions.
        """
        for tier in self.tiers:
            numerator = (size_e8 * self.mark_e8 - spare_equity_e16 - tier.deduction_e16) * tier.divisor
            denominator = size_e8 * tier.divisor - abs(size_e8)
            price_e8 = ceil_div(numerator, denominator) if size_e8 > 0 else numerator // denominator
            # The tier that counts is the one at that price, not today's.
            if abs(size_e8) * price_e8 >= tier.lower_bound_e16:
                return price_e8
        return 0
