"""The account at its worst: whatever adds risk fills, and any position may be closed first."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from pakt_enclave.hyperliquid.account import Account, PendingLeg
from pakt_enclave.hyperliquid.ledger import PendingLeverage
from pakt_enclave.hyperliquid.market import Market, dex_of
from pakt_enclave.units import E8, MICRO, ceil_div
from pakt_proto.faults import Code, Fault

# Fee rates are reckoned in 10^-14: a taker rate in 10^-8 times a market's scale in 10^-6.
_RATE_UNIT = E8 * MICRO
_RATE_PER_TENTH_BP = _RATE_UNIT // 100_000


class Holding(Struct, gc=False):
    """The range of sizes that one asset's position could reach."""

    market: Market
    longest: int = 0
    shortest: int = 0
    maintenance: int = 0


class Pool(Struct, gc=False, eq=False):
    """Positions that share collateral. Values are in 10^-16 dollars."""

    dex: int
    # As the venue reported it, and then at the worst.
    attested_equity: int
    equity: int
    holdings: dict[int, Holding]
    exposure: int = 0
    initial: int = 0
    maintenance: int = 0

    def liquidation_price(self, holding: Holding, size: int) -> int:
        return holding.market.liquidation_price(size, self.equity - self.maintenance + holding.maintenance)


def isolated_pool_id(asset: int) -> int:
    return -1 - asset


def project(
    account: Account,
    markets: Mapping[int, Market],
    pending: Iterable[PendingLeg],
    leverages: Iterable[PendingLeverage],
) -> dict[int, Pool]:
    """Every pool, by id. `leverages` are the settings that assets may yet be changed to."""
    pools = {}
    for pool_id, equity in account.equity.items():
        pools[pool_id] = Pool(pool_id, equity, equity, {})

    for asset, position in account.positions.items():
        if position.isolated_margin is None:
            pool = cross_pool(pools, account, asset)
        else:
            margin = position.isolated_margin
            pool = pools[isolated_pool_id(asset)] = Pool(dex_of(asset), margin, margin, {})
        market, size = markets[asset], position.size
        if size > 0:
            pool.holdings[asset], gain = Holding(market, size), size * market.mark - position.value
        else:
            pool.holdings[asset], gain = Holding(market, 0, size), size * market.mark + position.value
        if gain < 0:
            pool.equity += gain

    _add_pending(pools, account, markets, pending)

    settings = account.settings
    for pool in pools.values():
        for asset, holding in pool.holdings.items():
            market, setting = holding.market, settings.get(asset)
            exposure = (
                holding.longest if holding.longest > -holding.shortest else -holding.shortest
            ) * market.mark
            lowest = (setting and setting.leverage) or 1
            for change in leverages:
                if change.asset == asset:
                    lowest = min(lowest, change.leverage)
            holding.maintenance = market.maintenance(exposure)
            pool.exposure += exposure
            pool.initial += ceil_div(exposure, lowest)
            pool.maintenance += holding.maintenance
    return pools


def _add_pending(
    pools: dict[int, Pool], account: Account, markets: Mapping[int, Market], pending: Iterable[PendingLeg]
) -> None:
    by_asset: dict[int, list[PendingLeg]] = {}
    for leg in pending:
        by_asset.setdefault(leg.asset, []).append(leg)
    for asset, legs in by_asset.items():
        pool, market = cross_pool(pools, account, asset), markets[asset]
        holding = pool.holdings.setdefault(asset, Holding(market))
        mark, adverse, notional, builder_fees = market.mark, 0, 0, 0
        for leg in legs:
            size, price = leg.size, leg.price or _market_order_price(mark, is_buy=leg.is_buy)
            if leg.is_buy:
                holding.longest += size
            else:
                holding.shortest -= size
            if leg.is_buy == (price > mark):
                adverse += size * abs(price - mark)
            worth = size * (price if price > mark else mark)
            notional += worth
            builder_fees += worth * leg.builder_fee
        fees = notional * account.taker_rate_e8 * market.fee_scale_micro + builder_fees * _RATE_PER_TENTH_BP
        pool.equity -= adverse + ceil_div(fees, _RATE_UNIT)


def _market_order_price(mark: int, *, is_buy: bool) -> int:
    """The venue lets an order with no limit slip by a tenth."""
    slippage = ceil_div(mark, 10)
    return mark + slippage if is_buy else mark - slippage


def fees_on(notional: int, account: Account, market: Market, builder_fee: int) -> int:
    rate = account.taker_rate_e8 * market.fee_scale_micro + builder_fee * _RATE_PER_TENTH_BP
    return ceil_div(notional * rate, _RATE_UNIT)


def cross_pool(pools: Mapping[int, Pool], account: Account, asset: int) -> Pool:
    try:
        return pools[0 if account.unified else dex_of(asset)]
    except KeyError:
        raise Fault(
            Code.EVIDENCE_UNAVAILABLE, f"the account's evidence does not cover the dex of asset {asset}"
        ) from None
