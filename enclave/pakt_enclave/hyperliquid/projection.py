"""The account at its worst: whatever adds risk fills, and any position may be closed first."""

from collections.abc import Iterable, Mapping

from pakt_enclave.hyperliquid.account import Account, PendingLeg
from pakt_enclave.hyperliquid.market import Market, dex_of
from pakt_enclave.units import E8, MICRO, ceil_div
from pakt_proto.faults import Code, Fault

# Fee rates are reckoned in 10^-14: a taker rate in 10^-8 times a market's scale in 10^-6.
_RATE_UNIT = E8 * MICRO
_RATE_PER_TENTH_BP = _RATE_UNIT // 100_000


class Holding:
    """The range of sizes that one asset's position could reach."""

    __slots__ = ("longest", "maintenance", "market", "shortest")

    def __init__(self, market: Market, position: int) -> None:
        self.market = market
        self.longest = position if position > 0 else 0
        self.shortest = position if position < 0 else 0
        self.maintenance = 0


class Pool:
    """Positions that share collateral. Values are in 10^-16 dollars."""

    __slots__ = ("equity", "exposure", "holdings", "initial", "maintenance")

    def __init__(self, equity: int) -> None:
        self.equity = equity
        self.holdings: dict[int, Holding] = {}
        self.exposure = self.initial = self.maintenance = 0

    def liquidation_price(self, holding: Holding, size: int) -> int:
        return holding.market.liquidation_price(size, self.equity - self.maintenance + holding.maintenance)


def cross_pool_id(account: Account, asset: int) -> int:
    return 0 if account.unified else dex_of(asset)


def isolated_pool_id(asset: int) -> int:
    return -1 - asset


def project(
    account: Account,
    markets: Mapping[int, Market],
    pending: Iterable[PendingLeg],
    leverage: Mapping[int, list[int]],
) -> dict[int, Pool]:
    """Every pool, by id. `leverage` has the settings that each asset may yet be changed to."""
    pools = {pool_id: Pool(equity) for pool_id, equity in account.equity.items()}

    for asset, (size, value, isolated_margin) in account.positions.items():
        if isolated_margin is None:
            pool = cross_pool(pools, account, asset)
        else:
            pool = pools[isolated_pool_id(asset)] = Pool(isolated_margin)
        market = markets[asset]
        pool.holdings[asset] = Holding(market, size)
        gain = size * market.mark - (value if size > 0 else -value)
        if gain < 0:
            pool.equity += gain

    for asset, is_buy, size, price, builder_fee in pending:
        pool, market = cross_pool(pools, account, asset), markets[asset]
        holding = pool.holdings.get(asset)
        if holding is None:
            holding = pool.holdings[asset] = Holding(market, 0)
        mark = market.mark
        if is_buy:
            holding.longest += size
            adverse = price - mark
        else:
            holding.shortest -= size
            adverse = mark - price
        rate = account.taker_rate_e8 * market.fee_scale_micro + builder_fee * _RATE_PER_TENTH_BP
        pool.equity -= ceil_div(size * max(price, mark) * rate, _RATE_UNIT) + (
            size * adverse if adverse > 0 else 0
        )

    for pool in pools.values():
        for asset, holding in pool.holdings.items():
            exposure = max(holding.longest, -holding.shortest) * holding.market.mark
            setting = account.settings.get(asset)
            lowest = (setting and setting.leverage) or 1
            if asset in leverage:
                lowest = min(lowest, *leverage[asset])
            holding.maintenance = holding.market.maintenance(exposure)
            pool.exposure += exposure
            pool.initial += ceil_div(exposure, lowest)
            pool.maintenance += holding.maintenance
    return pools


def cross_pool(pools: Mapping[int, Pool], account: Account, asset: int) -> Pool:
    pool = pools.get(cross_pool_id(account, asset))
    if pool is None:
        raise Fault(
            Code.EVIDENCE_UNAVAILABLE, f"the account's evidence does not cover the dex of asset {asset}"
        )
    return pool
