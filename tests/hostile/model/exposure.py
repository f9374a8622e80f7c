"""One pool of collateral with every pending open filled at its worst, against the invariants."""

from collections import defaultdict
from decimal import Decimal

from tests.hostile.model.request import BPS, MICRO


class Pool:
    """`equity` is at the attested marks. `leverages` holds the lowest setting that each asset could have."""

    def __init__(self, attested, equity, positions, legs, leverages):
        self._attested, marks = attested, attested.marks
        # By (asset, side), where the side is 1 or -1.
        self.sizes = defaultdict(int)
        for asset, size in [*positions.items(), *((leg.asset, leg.size) for leg in legs)]:
            self.sizes[asset, 1 if size > 0 else -1] += abs(size)
        for leg in legs:
            equity -= max(0, leg.size * (leg.price - marks[leg.asset])) + attested.fees(leg)
        self.equity = equity

        self._values = defaultdict(int)
        for (asset, _), size in self.sizes.items():
            self._values[asset] = max(self._values[asset], size * marks[asset])
        self.exposure = sum(self._values.values())
        self.initial = sum(value / leverages[asset] for asset, value in self._values.items())
        self.maintenance = sum(value * self._margin_rate(asset) for asset, value in self._values.items())

    def limits_on_funds(self, rules):
        """Yields (kind, used, available), as do the others."""
        if rule := rules.get("leverage_cap"):
            yield "leverage_cap", self.exposure, self.equity * rule["max_centi_x"] / 100
        if rule := rules.get("liquidity_reserve"):
            yield "liquidity_reserve", self.initial, self.equity * (BPS - rule["min_bps"]) / BPS
        if rule := rules.get("equity_floor"):
            yield "equity_floor", Decimal(rule["floor_usd_micro"]) / MICRO, self.equity

    def limits_on_liquidation(self, rules, request):
        if (rule := rules.get("health_floor")) and self.maintenance:
            yield "health_floor", self.maintenance * rule["min_bps"] / BPS, self.equity
        if request.legs or request.margins:
            yield "positive_equity", 0, self.equity
        if (rule := rules.get("liquidation_distance")) and may_move_liquidation(rules, request):
            for asset, side in self.sizes:
                price = self._attested.marks[asset] * (BPS - side * rule["min_bps"]) / BPS
                yield "liquidation_distance", self.needed_at(asset, side, price), self.equity

    def survives(self, asset, side, price):
        return self.needed_at(asset, side, price) < self.equity

    def needed_at(self, asset, side, price):
        """The equity that it takes to reach this price without being liquidated."""
        size, rate = self.sizes.get((asset, side), 0), self._margin_rate(asset)
        others = self.maintenance - self._values.get(asset, 0) * rate
        return side * size * (self._attested.marks[asset] - price) + others + size * price * rate

    def _margin_rate(self, asset):
        # No run leaves an asset's first margin tier.
        return 1 / Decimal(2 * self._attested.markets[asset].tiers[0].max_leverage)


def may_move_liquidation(rules, request):
    """A leverage setting moves none while everything is on cross margin."""
    if request.legs or request.margins or any(each.isolated for each in request.settings.values()):
        return True
    return bool(request.settings) and "isolated_margin" in rules


def limit_on_exposure(rules, request, pools):
    if (rule := rules.get("total_exposure_cap")) and request.legs:
        yield (
            "total_exposure_cap",
            sum(pool.exposure for pool in pools),
            Decimal(rule["max_usd_micro"]) / MICRO,
        )
