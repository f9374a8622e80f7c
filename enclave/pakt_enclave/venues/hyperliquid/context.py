"""A market as GetExecutionContext describes it."""

from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.guards import Band, collar_band, exit_band
from pakt_enclave.perps.market import Market
from pakt_enclave.units import MICRO, ceil_div, decimal
from pakt_enclave.venues.hyperliquid.ids import tick_e8
from pakt_proto.v1.context_pb2 import MarketContext


def describe_market(policy: Policy, asset: int, market: Market) -> MarketContext:
    described = MarketContext(
        asset=asset,
        name=market.name,
        mark_time_ms=market.time_ms,
        unsupported=market.unsupported,
        isolated_only=market.isolated_only,
    )
    if market.mark_e8:
        described.mark = decimal(market.mark_e8, 8)
        described.size_decimals = 9 - len(str(market.lot_e8))
        described.max_leverage = market.max_leverage
        described.exit_min_price, described.exit_max_price = _valid_prices(market, exit_band(policy, asset))
    if not market.unsupported:
        described.min_price, described.max_price = _valid_prices(market, collar_band(policy, asset))
    return described


def _valid_prices(market: Market, band: Band) -> tuple[str, str]:
    low_e8 = ceil_div(market.mark_e8 * band.low_micro, MICRO)
    low_e8 += -low_e8 % tick_e8(low_e8, market.lot_e8)
    high_e8 = market.mark_e8 * band.high_micro // MICRO
    high_e8 -= high_e8 % tick_e8(high_e8, market.lot_e8)
    return decimal(low_e8, 8), decimal(high_e8, 8)
