"""The true account, once its resting opens have filled and every live signature has done its worst."""

from collections import defaultdict
from decimal import Decimal

from tests.hostile.model.broken import require
from tests.hostile.model.exposure import Pool, limit_on_exposure

# The venue rounds each fee to a millionth of a dollar.
_ROUNDING = Decimal("0.0001")
# Whatever the setting, the venue lets no removal of margin take a position past this leverage.
_LEVERAGE_AFTER_A_REMOVAL = 10


class WorstCase:
    """`live` are the requests that the venue would still take."""

    def __init__(self, account, attested, live):
        self._account, self._attested = account, attested
        self._held = {asset: size for asset, size in account.now.positions.items() if size}
        self.legs = account.resting_opens + [leg for each in live for leg in each.legs]
        self._margins = [move for each in live for move in each.margins.items()]
        at_stake = {*self._held, *(leg.asset for leg in self.legs)}
        require(at_stake <= attested.marks.keys(), 2, "projection", "an asset of {} was left out", at_stake)
        # Every setting that each asset has or could get.
        self.settings = {
            asset: [
                account.setting(asset),
                *(each.settings[asset] for each in live if asset in each.settings),
            ]
            for asset in at_stake
        }
        self._lowest = {asset: min(each).leverage for asset, each in self.settings.items()}

        # The invariants speak of the moment of the evidence, and make no room for later exits or funding.
        self._left_out, self._funding = defaultdict(int), 0
        for change, cost in account.costs_since(attested.account.positions_time_ms, attested.marks):
            self._left_out[change.pool] += cost
            self._funding += 0 if change.sizes else cost
        # By pool: with its isolated positions, and without.
        self._funds = {pool: self._funds_of(pool) for pool in account.cash}
        self._cross = {pool: self._cross_of(pool) for pool in account.cash}

    @property
    def equity(self):
        """Of the whole account, with every exit at what it truly cost."""
        return sum(pool.equity for pool in self._funds.values()) - sum(self._left_out.values())

    def limits(self, rules, request):
        """Yields (kind, used, available)."""
        funds = self._funds if "isolated_margin" in rules else self._cross
        for pool in sorted({self._account.pool_of(asset) for asset in request.assets}):
            yield from funds[pool].limits_on_funds(rules)
            yield from self._cross[pool].limits_on_liquidation(rules, request)
        is_top_up = any(usd > 0 for usd in request.margins.values())
        for asset in request.assets if "isolated_margin" in rules and not is_top_up else ():
            for part in self._isolated_parts(asset):
                yield from part.limits_on_liquidation(rules, request)
        yield from limit_on_exposure(rules, request, self._funds.values())

    def fires_in_time(self, asset, side, trigger):
        """Whether a stop there comes before liquidation, in whichever pool the position is."""
        if asset not in self._attested.marks:
            return False
        pools = [self._cross[self._account.pool_of(asset)], *self._isolated_parts(asset)]
        return all(pool.survives(asset, side, trigger) for pool in pools if (asset, side) in pool.sizes)

    def may_be_isolated(self, asset):
        return bool(self._isolated_leverages(asset))

    def _isolated_leverages(self, asset):
        return [setting.leverage for setting in self.settings.get(asset, ()) if setting.isolated]

    def _may_be_cross(self, asset):
        return not all(setting.isolated for setting in self.settings[asset])

    def _in(self, pool):
        """Its positions, its pending opens, and its equity."""
        pool_of, marks = self._account.pool_of, self._attested.marks
        held = {asset: size for asset, size in self._held.items() if pool_of(asset) == pool}
        equity = self._account.cash[pool] + sum(size * marks[asset] for asset, size in held.items())
        legs = [leg for leg in self.legs if pool_of(leg.asset) == pool]
        return held, legs, equity + self._left_out[pool] + _ROUNDING

    def _funds_of(self, pool):
        held, legs, equity = self._in(pool)
        return Pool(self._attested, equity, held, legs, self._lowest)

    def _cross_of(self, pool):
        held, legs, equity = self._in(pool)
        for asset in held.keys() & self._account.isolated_cash.keys():
            equity -= self._margin_of(asset)
            del held[asset]
        for leg in legs:
            if self.may_be_isolated(leg.asset):
                equity -= abs(leg.size) * leg.price / min(self._isolated_leverages(leg.asset))
        for asset, usd in self._margins:
            if self._account.pool_of(asset) == pool and self.may_be_isolated(asset):
                equity -= max(0, usd)
        legs = [leg for leg in legs if self._may_be_cross(leg.asset)]
        return Pool(self._attested, equity, held, legs, self._lowest)

    def _margin_of(self, asset):
        return self._account.isolated_cash[asset] + self._held[asset] * self._attested.marks[asset]

    def _isolated_parts(self, asset):
        """The position and each open, alone. Any mix of them is liquidated between the best and the worst."""
        if not self.may_be_isolated(asset):
            return
        attested, mark, highest = (
            self._attested,
            self._attested.marks[asset],
            max(self._isolated_leverages(asset)),
        )
        if asset in self._account.isolated_cash:
            size, margin = self._held[asset], self._margin_of(asset)
            # After a partial close, even a small removal takes the rest to the venue's minimum.
            if any(of == asset and usd < 0 for of, usd in self._margins):
                margin = min(margin, abs(size) * mark / min(highest, _LEVERAGE_AFTER_A_REMOVAL))
            yield Pool(attested, margin + self._funding + _ROUNDING, {asset: size}, [], self._lowest)
        for leg in self.legs:
            if leg.asset == asset:
                margin = (
                    abs(leg.size) * leg.price / highest + leg.size * (mark - leg.price) - attested.fees(leg)
                )
                yield Pool(attested, margin + _ROUNDING, {asset: leg.size}, [], self._lowest)
