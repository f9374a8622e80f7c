"""Promise 2 on Hyperliquid: the venue's true account, with every live signature landed at its worst.

The enclave works from evidence and reservations. This works from what the venue holds and what the agent
could still submit, and takes only the marks from the evidence.
"""

from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

from tests.hostile.model.broken import require
from tests.hostile.model.windows import require_within

MICRO, BPS = 10**6, 10_000
TAKER_RATE = Decimal("0.00045")
DEFAULT_LEVERAGE = 10
# The venue rounds each fee to a millionth of a dollar.
_ROUNDING = Decimal("0.0001")


class Leg(NamedTuple):
    asset: int
    # Negative for a sale.
    size: Decimal
    price: Decimal
    fee_rate: Decimal


class Attested(NamedTuple):
    marks: dict
    max_leverage: dict
    # None for an action that is judged on marks alone.
    account: object


class Exposure:
    def __init__(self, venue, user, coins, tally):
        self._venue, self._user, self._coins, self._tally = venue, user, coins, tally
        self.settings = dict.fromkeys(coins, DEFAULT_LEVERAGE)
        # (time, change in cash, change in positions)
        self._exits = []
        self._cash, self.positions = self._read()

    def _read(self):
        venue, user = self._venue, self._user
        positions = {asset: venue.position(user, coin) for asset, coin in self._coins.items()}
        value = sum(size * venue.mark(self._coins[asset]) for asset, size in positions.items() if size)
        return venue.equity(user) - value, positions

    def venue_changed(self, opening_fills, now_ms):
        """Whatever the opening fills do not explain was an exit, or a trigger firing."""
        cash, positions = self._read()
        proceeds = cash - self._cash
        closed = {asset: size - self.positions[asset] for asset, size in positions.items()}
        for fill in opening_fills:
            closed[fill.asset] -= fill.size
            proceeds += fill.size * fill.price + abs(fill.size) * fill.price * fill.fee_rate
        self._cash, self.positions = cash, positions
        if closed := {asset: size for asset, size in closed.items() if size}:
            self._exits.append((now_ms, proceeds, closed))
        return bool(closed)

    def check(self, rules, attested, legs, changes, *, opens):
        """`legs` and `changes`, of (asset, leverage), could all still land."""
        marks = attested.marks
        longest, shortest = defaultdict(int), defaultdict(int)
        equity = self._cash + self._cost_of_exits(attested) + _ROUNDING
        held = [Leg(asset, size, 0, 0) for asset, size in self.positions.items() if size]
        for leg in held + legs:
            require(leg.asset in marks, 2, "projection", "asset {} was left out", leg.asset)
            (longest if leg.size > 0 else shortest)[leg.asset] += abs(leg.size)
        equity += sum(leg.size * marks[leg.asset] for leg in held)
        for leg in legs:
            gain = leg.size * (marks[leg.asset] - leg.price) - abs(leg.size) * leg.price * leg.fee_rate
            equity += min(gain, 0)

        exposure = initial = maintenance = 0
        for asset in {*longest, *shortest}:
            value = max(longest[asset], shortest[asset]) * marks[asset]
            exposure += value
            initial += value / min([self.settings[asset], *(new for of, new in changes if of == asset)])
            # No run leaves an asset's first margin tier.
            maintenance += value / (2 * attested.max_leverage[asset])

        limits = {
            "leverage_cap": lambda rule: (exposure, equity * rule["max_centi_x"] / 100),
            "liquidity_reserve": lambda rule: (initial, equity * (BPS - rule["min_bps"]) / BPS),
            "health_floor": lambda rule: (maintenance * rule["min_bps"] / BPS, equity),
            "equity_floor": lambda rule: (Decimal(rule["floor_usd_micro"]) / MICRO, equity),
        }
        if opens:
            limits["total_exposure_cap"] = lambda rule: (exposure, Decimal(rule["max_usd_micro"]) / MICRO)
        for kind, sides in limits.items():
            if kind in rules:
                require_within(self._tally, 2, kind, *sides(rules[kind]))

    def _cost_of_exits(self, attested):
        """Of those since the evidence was read, which the promise leaves out."""
        cost, marks = 0, attested.marks
        for time_ms, proceeds, closed in reversed(self._exits):
            if time_ms < attested.account.positions_time_ms:
                break
            if closed.keys() <= marks.keys():
                cost -= min(0, proceeds + sum(size * marks[asset] for asset, size in closed.items()))
        return cost
