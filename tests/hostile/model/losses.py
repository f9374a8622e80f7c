"""The loss caps: the highest equity seen, less what the true account would be left with if it got out."""

from decimal import Decimal

from tests.hostile.model.broken import CLOCK_TOLERANCE_MS
from tests.hostile.model.guards import price_band
from tests.hostile.model.request import BPS, MICRO, TAKER_RATE
from tests.hostile.model.stops import is_covered
from tests.hostile.model.windows import DAY_MS

KINDS = ("daily_loss_cap", "total_loss_cap")


class Peaks:
    def __init__(self):
        self._last = None
        # (when a later figure replaced it, equity), since the activation.
        self._earlier = []

    def see(self, equity, now_ms):
        if self._last not in (None, equity):
            self._earlier.append((now_ms, self._last))
        self._last = equity

    def restart(self):
        self._earlier = []

    def limits(self, rules, equity_at_exit, now_ms, day_ms=DAY_MS - 2 * CLOCK_TOLERANCE_MS):
        """Yields (kind, used, available)."""
        for kind, since_ms in zip(KINDS, (now_ms - day_ms, 0), strict=True):
            if rule := rules.get(kind):
                peak = max([self._last, *(equity for ms, equity in self._earlier if ms > since_ms)])
                yield kind, peak - equity_at_exit, Decimal(rule["max_usd_micro"]) / MICRO


def true_equity_at_exit(rules, account, attested, worst_case):
    """The worst case's equity counts every exit at what it truly cost.

    Left out of that is only what the caps do not claim: funding and transfers since the evidence was read,
    and the part of an exit's cost that took a market move or a trigger slipping past its limit.
    """
    equity = worst_case.equity
    for change, cost in account.costs_since(attested.account.positions_time_ms, attested.marks):
        allowed = sum(exit_cost(rules, attested, asset, -size) for asset, size in change.sizes.items())
        equity += max(0, cost - allowed)
    for leg in worst_case.legs:
        # A bid below the mark starts its way out from its own price, and so does an offer above.
        is_away = leg.rests and (attested.marks[leg.asset] - leg.price) * leg.side > 0
        starts = (None, leg.price) if is_away else (None,)
        equity -= min(exit_cost(rules, attested, leg.asset, leg.size, leg.stop, start) for start in starts)
    moments = list(account.moments_since(attested.account.positions_time_ms))
    for asset, size in account.now.positions.items():
        stops = [stop for stop in account.now.stops if stop.asset == asset]
        # An open that lost its stop since then is outside the caps, and a new stop, however far, only helps.
        if not all(is_covered(moment.positions[asset], asset, moment.stops) for moment in moments):
            stops = []
        # The stops that fire first close their share of it.
        for stop in sorted(stops, key=lambda stop: -stop.side * stop.trigger):
            share = stop.side * min(abs(size), stop.size or abs(size))
            equity -= exit_cost(rules, attested, asset, share, stop.trigger)
            size -= share
        if size:
            equity -= exit_cost(rules, attested, asset, size)
    return equity


def exit_cost(rules, attested, asset, size, stop=None, start=None):
    """Of leaving a signed size at the worst price that an exit or a trigger may carry."""
    side, mark = 1 if size > 0 else -1, start or attested.marks[asset]
    _, low, high = price_band(rules, for_exit=True)
    prices = [mark * (low if side > 0 else high)]
    if rule := rules.get("protective_orders"):
        slipped = 1 - side * Decimal(rule["max_slippage_bps"]) / BPS
        prices.append(mark * slipped)
        if stop is not None and "require_stop_loss" in rules:
            prices.append(stop * slipped)
    worst = min(prices) if side > 0 else max(prices)
    return size * (mark - worst) + abs(size) * worst * TAKER_RATE * attested.fee_scale(asset)
