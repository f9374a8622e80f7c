"""The account at its worst under a Pakt that allows isolated margin.

An isolated position is a pool of its own for liquidation, and part of its dex for exposure and loss.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from msgspec.structs import replace

from pakt_enclave.perps.account import PendingOpen, VenueAccount
from pakt_enclave.perps.market import Market
from pakt_enclave.perps.projection import Holding, Pool, Projection, add_margins, cost_to_enter_e16, project
from pakt_enclave.perps.reservations import Reservations
from pakt_enclave.units import E16_PER_MICRO, ceil_div


class _Settings:
    """Every setting that an asset has or may be changed to. An unknown one could be any."""

    def __init__(self, asset: int, market: Market, account: VenueAccount, reserved: Reservations) -> None:
        known = account.settings.get(asset)
        settings = (
            [(known.leverage, known.isolated)]
            if known
            else [(1, False), (1, True), (market.max_leverage, True)]
        )
        changes = [(each.leverage, each.isolated) for each in reserved.leverages if each.asset == asset]
        self.is_changing = bool(changes)
        isolated_leverages = [max(1, leverage) for leverage, isolated in settings + changes if isolated]
        self.may_be_isolated = bool(isolated_leverages)
        self.lowest_isolated = min(isolated_leverages, default=1)
        self.highest_isolated = max(isolated_leverages, default=1)
        self.may_be_cross = not all(isolated for _, isolated in settings + changes)


def project_with_isolated(
    account: VenueAccount,
    markets: Mapping[int, Market],
    pending: Sequence[PendingOpen],
    reserved: Reservations,
) -> Projection:
    assets = {*account.positions, *[leg.asset for leg in pending], *[move.asset for move in reserved.margins]}
    settings = {asset: _Settings(asset, markets[asset], account, reserved) for asset in assets}
    # An open whose margin mode may yet change is counted in both pools.
    cross_opens = [leg for leg in pending if settings[leg.asset].may_be_cross]
    projection = project(account, markets, cross_opens, reserved.leverages)
    isolated = [asset for asset in sorted(assets) if settings[asset].may_be_isolated]
    if not isolated and not reserved.margins:
        return projection

    _withhold_top_ups(projection, markets, reserved)
    for asset in isolated:
        opens = [leg for leg in pending if leg.asset == asset]
        removed_e16 = (
            -sum(min(0, move.usd_micro) for move in reserved.margins if move.asset == asset) * E16_PER_MICRO
        )
        _isolate(projection, asset, markets[asset], opens, removed_e16, settings[asset], account)
        add_margins(projection.isolated[asset], account, reserved.leverages)

    projection.funds = project(_as_if_cross(account, markets), markets, pending, reserved.leverages).cross
    for dex, funds in projection.funds.items():
        # Whatever has left the cross pool is tied up as margin too.
        cross = projection.cross[dex]
        funds.initial_e16 = cross.initial_e16 + max(0, funds.equity_e16 - cross.equity_e16)
    projection.parts = list(projection.funds.values())
    return projection


def withhold_reserved_margin(
    projection: Projection, account: VenueAccount, markets: Mapping[int, Market], reserved: Reservations
) -> None:
    """For a Pakt without isolated margin: what an earlier one signed may still take it from the cross pool."""
    _withhold_top_ups(projection, markets, reserved)
    for leg in account.resting_opens + reserved.opens:
        setting = account.settings.get(leg.asset)
        if setting and (setting.isolated or reserved.leverages):
            market = markets[leg.asset]
            settings = _Settings(leg.asset, market, account, reserved)
            if settings.may_be_isolated:
                notional_e16 = leg.size_e8 * max(leg.price_e8, market.mark_e8)
                _withhold(projection.cross_pool(market.dex), ceil_div(notional_e16, settings.lowest_isolated))


def _withhold_top_ups(projection: Projection, markets: Mapping[int, Market], reserved: Reservations) -> None:
    for move in reserved.margins:
        _withhold(projection.cross_pool(markets[move.asset].dex), max(0, move.usd_micro) * E16_PER_MICRO)


def _withhold(pool: Pool, margin_e16: int) -> None:
    pool.equity_e16 -= margin_e16
    pool.withheld_e16 += margin_e16


def _isolate(
    projection: Projection,
    asset: int,
    market: Market,
    opens: list[PendingOpen],
    removed_e16: int,
    settings: _Settings,
    account: VenueAccount,
) -> None:
    """Gives the asset's pool its largest size, at the least margin for each dollar that any part could have.

    The position may be closed before an open fills, and a partial close takes its share of the
    margin along. So margin that is to spare today cannot be counted for what comes later.
    """
    cross, held = projection.cross_pool(market.dex), projection.isolated.get(asset)
    holding = replace(held.holdings[asset]) if held else Holding(market)
    margin_ratios = []
    if held and held.exposure_e16:
        margin_ratios.append(Fraction(held.equity_e16 - removed_e16, held.exposure_e16))
        if settings.is_changing:
            cross.equity_e16 -= max(
                0, ceil_div(held.exposure_e16, settings.lowest_isolated) - held.equity_e16
            )
    if removed_e16:
        # Once part is closed, the same removal can take the rest down to the least that the venue keeps.
        margin_ratios.append(Fraction(1, settings.highest_isolated))
    for leg in opens:
        holding.add(leg)
        cost_e16 = cost_to_enter_e16(leg, account, market)
        low_e8, high_e8 = sorted((leg.price_e8 or market.mark_e8, market.mark_e8))
        cross.equity_e16 -= ceil_div(leg.size_e8 * high_e8, settings.lowest_isolated) + cost_e16
        # A resting bid is margined where it fills, and the market is then there too.
        margined_e8 = market.mark_e8 if leg.rests and leg.is_buy else low_e8
        margin_e16 = leg.size_e8 * margined_e8 // settings.highest_isolated - cost_e16
        margin_ratios.append(Fraction(margin_e16, max(1, leg.size_e8 * market.mark_e8)))
    exposure_e16 = holding.exposure_e16()
    equity_e16 = min(margin_ratios, default=Fraction(0)) * exposure_e16 // 1
    projection.isolated[asset] = Pool(market.dex, 0, equity_e16, {asset: holding}, isolated_name=market.name)


def _as_if_cross(account: VenueAccount, markets: Mapping[int, Market]) -> VenueAccount:
    equity_e16 = dict(account.cross_equity_e16)
    for asset, position in account.positions.items():
        equity_e16[account.pool_of(markets[asset].dex)] += position.isolated_margin_e16 or 0
    positions = {asset: replace(each, isolated_margin_e16=None) for asset, each in account.positions.items()}
    return replace(account, cross_equity_e16=equity_e16, positions=positions)
