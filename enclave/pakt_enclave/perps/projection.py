"""The account at its worst: whatever adds risk fills, and any position may be closed first."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from pakt_enclave.perps.account import PendingOpen, VenueAccount
from pakt_enclave.perps.market import MAIN_DEX, Market
from pakt_enclave.perps.reservations import PendingLeverage
from pakt_enclave.units import E8, MICRO, ceil_div
from pakt_proto.faults import Code, Fault

# Fee rates are reckoned in 10^-14: a taker rate in 10^-8 times a market's scale in 10^-6.
_RATE_UNIT = E8 * MICRO
_RATE_PER_TENTH_BP = _RATE_UNIT // 100_000


class Holding(Struct, gc=False):
    """The range of sizes that one asset's position could reach."""

    market: Market
    longest_e8: int = 0
    shortest_e8: int = 0
    maintenance_e16: int = 0

    def worst_e8(self, *, long: bool) -> int:
        return self.longest_e8 if long else self.shortest_e8

    def exposure_e16(self) -> int:
        return max(self.longest_e8, -self.shortest_e8) * self.market.mark_e8

    def add(self, leg: PendingOpen) -> None:
        if leg.is_buy:
            self.longest_e8 += leg.size_e8
        else:
            self.shortest_e8 -= leg.size_e8


class Pool(Struct, gc=False, eq=False):
    """Positions that share collateral."""

    dex: int
    # As the venue reported it, and then at the worst.
    attested_equity_e16: int
    equity_e16: int
    holdings: dict[int, Holding]
    exposure_e16: int = 0
    initial_e16: int = 0
    maintenance_e16: int = 0
    # Taken from `equity_e16` for isolated margin, and so no loss.
    withheld_e16: int = 0
    # Of its one market, if it is an isolated position's.
    isolated_name: str = ""

    def liquidation_e8(self, holding: Holding, *, long: bool) -> int:
        size_e8 = holding.worst_e8(long=long)
        spare_e16 = self.equity_e16 - self.maintenance_e16 + holding.maintenance_e16
        if self.isolated_name:
            # The margin is that of the larger side. The smaller one would only ever have its share.
            spare_e16 = spare_e16 * abs(size_e8) // max(holding.longest_e8, -holding.shortest_e8)
        return holding.market.liquidation_e8(size_e8, spare_e16)


class Projection(Struct, gc=False):
    unified: bool
    # By dex, and by asset.
    cross: dict[int, Pool]
    isolated: dict[int, Pool]
    # By dex, what floors and ratios are judged on: its cross pool, unless `isolated.py` adds to that.
    funds: dict[int, Pool]
    # Pools that do not overlap, and together are the account.
    parts: list[Pool]

    def cross_pool(self, dex: int) -> Pool:
        pool = self.cross.get(MAIN_DEX if self.unified else dex)
        if pool is None:
            raise Fault(Code.EVIDENCE_UNAVAILABLE, f"the account's evidence does not cover dex {dex}")
        return pool


def project(
    account: VenueAccount,
    markets: Mapping[int, Market],
    pending: Iterable[PendingOpen],
    leverages: Iterable[PendingLeverage],
) -> Projection:
    """`leverages` are the settings that assets may yet be changed to."""
    cross = {
        dex: Pool(dex, equity_e16, equity_e16, {}) for dex, equity_e16 in account.cross_equity_e16.items()
    }
    projection = Projection(account.unified, cross, isolated={}, funds=cross, parts=[])
    _add_positions(projection, account, markets)
    _add_pending(projection, account, markets, pending)
    projection.parts = [*cross.values(), *projection.isolated.values()]
    for pool in projection.parts:
        add_margins(pool, account, leverages)
    return projection


def fees_e16(notional_e16: int, account: VenueAccount, market: Market, builder_fee_tenths_bp: int) -> int:
    rate = account.taker_rate_e8 * market.fee_scale_micro + builder_fee_tenths_bp * _RATE_PER_TENTH_BP
    return ceil_div(notional_e16 * rate, _RATE_UNIT)


def _add_positions(projection: Projection, account: VenueAccount, markets: Mapping[int, Market]) -> None:
    for asset, position in account.positions.items():
        market, margin_e16 = markets[asset], position.isolated_margin_e16
        if margin_e16 is None:
            pool = projection.cross_pool(market.dex)
        else:
            pool = projection.isolated[asset] = Pool(market.dex, margin_e16, margin_e16, {})
        size_e8 = position.size_e8
        if size_e8 > 0:
            pool.holdings[asset] = Holding(market, longest_e8=size_e8)
            gain_e16 = size_e8 * market.mark_e8 - position.value_e16
        else:
            pool.holdings[asset] = Holding(market, shortest_e8=size_e8)
            gain_e16 = size_e8 * market.mark_e8 + position.value_e16
        # The marks in use may differ from those behind the venue's equity. Only a loss counts.
        if gain_e16 < 0:
            pool.equity_e16 += gain_e16


def _add_pending(
    projection: Projection,
    account: VenueAccount,
    markets: Mapping[int, Market],
    pending: Iterable[PendingOpen],
) -> None:
    for leg in pending:
        market = markets[leg.asset]
        pool = projection.cross_pool(market.dex)
        holding = pool.holdings.get(leg.asset)
        if holding is None:
            holding = pool.holdings[leg.asset] = Holding(market)
        holding.add(leg)
        pool.equity_e16 -= cost_to_enter_e16(leg, account, market)


def cost_to_enter_e16(leg: PendingOpen, account: VenueAccount, market: Market) -> int:
    """Its fees, and how far from the mark it may fill. An order with no limit may slip by a tenth."""
    mark_e8 = market.mark_e8
    if leg.is_buy:
        price_e8 = leg.price_e8 or mark_e8 + ceil_div(mark_e8, 10)
        adverse_e8 = max(0, price_e8 - mark_e8)
    else:
        price_e8 = leg.price_e8 or mark_e8 - ceil_div(mark_e8, 10)
        adverse_e8 = max(0, mark_e8 - price_e8)
    notional_e16 = leg.size_e8 * max(price_e8, mark_e8)
    return leg.size_e8 * adverse_e8 + fees_e16(notional_e16, account, market, leg.builder_fee_tenths_bp)


def add_margins(pool: Pool, account: VenueAccount, leverages: Iterable[PendingLeverage]) -> None:
    for asset, holding in pool.holdings.items():
        exposure_e16 = holding.exposure_e16()
        setting = account.settings.get(asset)
        lowest_leverage = max(1, setting.leverage) if setting else 1
        for change in leverages:
            if change.asset == asset:
                lowest_leverage = min(lowest_leverage, change.leverage)
        holding.maintenance_e16 = holding.market.maintenance_e16(exposure_e16)
        pool.exposure_e16 += exposure_e16
        pool.initial_e16 += ceil_div(exposure_e16, lowest_leverage)
        pool.maintenance_e16 += holding.maintenance_e16
