"""One account as the simulated venue holds it, whatever the evidence says, and what it has just been."""

from decimal import Decimal
from typing import NamedTuple

DEFAULT_LEVERAGE = 10
_HOUR_MS = 3_600_000


class Stop(NamedTuple):
    oid: int
    asset: int
    # 1 if it closes a long, and -1 a short.
    side: int
    # Zero for the whole position.
    size: Decimal
    trigger: Decimal


class Moment(NamedTuple):
    """Positions by asset, and the market stops that guard them."""

    positions: dict
    stops: list


class Change(NamedTuple):
    """All that was no opening fill: exits, fired triggers and liquidations, or funding and transfers."""

    time_ms: int
    cash: Decimal
    sizes: dict


class TrueAccount:
    def __init__(self, venue, user, coins):
        self._venue, self._user, self._coins = venue, user, coins
        self._assets = {coin: asset for asset, coin in coins.items()}
        self.settings = dict.fromkeys(coins, DEFAULT_LEVERAGE)
        self._changes = []
        # (when it ended, moment)
        self._past = []
        self._read_ms = 0
        self.cash, self.now = self._read()

    def catch_up(self, now_ms):
        """Funding is charged on the hour, and is no part of whatever happens next."""
        if now_ms // _HOUR_MS != self._read_ms // _HOUR_MS:
            self.read_again([], now_ms)

    def read_again(self, opening_fills, now_ms):
        """Returns whether any position shrank."""
        cash, moment = self._read()
        proceeds = cash - self.cash
        closed = {asset: size - self.now.positions[asset] for asset, size in moment.positions.items()}
        for fill in opening_fills:
            closed[fill.asset] -= fill.size
            proceeds += fill.size * fill.price + abs(fill.size) * fill.price * fill.fee_rate
        closed = {asset: size for asset, size in closed.items() if size}
        if closed or (proceeds and not opening_fills):
            self._changes.append(Change(now_ms, proceeds, closed))
        if moment != self.now:
            self._past.append((now_ms, self.now))
        self.cash, self.now, self._read_ms = cash, moment, now_ms
        return bool(closed)

    def moments_since(self, time_ms):
        yield self.now
        for ended_ms, moment in reversed(self._past):
            if ended_ms < time_ms:
                return
            yield moment

    def costs_since(self, time_ms, marks):
        """Yields what each change cost at these marks, and the sizes that it traded."""
        for change in reversed(self._changes):
            if change.time_ms < time_ms:
                return
            if change.sizes.keys() <= marks.keys():
                value = sum(size * marks[asset] for asset, size in change.sizes.items())
                yield max(0, -change.cash - value), change.sizes

    def _read(self):
        venue, user = self._venue, self._user
        positions = {asset: venue.position(user, coin) for asset, coin in self._coins.items()}
        value = sum(size * venue.mark(self._coins[asset]) for asset, size in positions.items() if size)
        stops = [
            Stop(
                order["oid"],
                self._assets[order["coin"]],
                1 if order["side"] == "A" else -1,
                Decimal(order["sz"]),
                Decimal(order["triggerPx"]),
            )
            for order in venue.open_orders(user)
            if order["orderType"] == "Stop Market" and order["reduceOnly"]
        ]
        # An open against a larger position only shrinks it, and leaves a stop that guards nothing.
        stops = [stop for stop in stops if positions[stop.asset] * stop.side > 0]
        return venue.equity(user) - value, Moment(positions, stops)
