"""One account as the simulated venue holds it, whatever the evidence says, and what it has just been."""

from decimal import Decimal
from typing import NamedTuple

from tests.hostile.model.request import MAKER_RATE, Leg, Setting, builder_rate

_HOUR_MS = 3_600_000
# What dividing a margin by a leverage leaves over.
_DUST = Decimal("1e-12")


class Stop(NamedTuple):
    oid: int
    asset: int
    # 1 if it closes a long, and -1 a short.
    side: int
    # Zero for the whole position.
    size: Decimal
    trigger: Decimal
    on_position: bool
    # Every oid and cloid whose cancel would remove it.
    names: frozenset


class Moment(NamedTuple):
    """Positions by asset, and the market stops that guard them."""

    positions: dict
    stops: list


class Change(NamedTuple):
    """All that was no opening fill: exits, fired triggers and liquidations, or funding and transfers."""

    time_ms: int
    pool: int
    cash: Decimal
    sizes: dict


def dex_of(asset):
    return max(0, asset - 100_000) // 10_000


class TrueAccount:
    def __init__(self, venue, user, coins):
        self._venue, self._user, self._coins = venue, user, coins
        self._assets = {coin: asset for asset, coin in coins.items()}
        self.unconfirmed, self.is_unified = venue.unconfirmed(), venue.account(user).unified
        # By the name of the dex.
        self._pools = {coin.rpartition(":")[0]: self.pool_of(asset) for asset, coin in coins.items()}
        self._changes = []
        # (when it ended, moment)
        self._past = []
        self._read_ms = self._last_fill_id = 0
        self._read()

    def pool_of(self, asset):
        return 0 if self.is_unified else dex_of(asset)

    def setting(self, asset):
        setting = self._venue.leverage(self._user, self._coins[asset])
        return Setting(setting.value, isolated=not setting.cross)

    def catch_up(self, now_ms):
        """Funding and a scheduled cancel come by the clock, and are no part of whatever happens next."""
        is_cancel_due = self.scheduled_ms and self.scheduled_ms <= now_ms
        if is_cancel_due or now_ms // _HOUR_MS != self._read_ms // _HOUR_MS:
            self.read_again(now_ms)

    def read_again(self, now_ms):
        """Returns the venue's fills since the last read."""
        cash_before, before = self.cash, self.now
        self._read()
        fills = self._venue.fills(self._user, after_id=self._last_fill_id)
        proceeds = {pool: cash - cash_before[pool] for pool, cash in self.cash.items()}
        closed = {asset: size - before.positions[asset] for asset, size in self.now.positions.items()}
        for fill in fills:
            self._last_fill_id = fill.id
            if not fill.order.reduce_only:
                asset, size = self._assets[fill.order.coin], fill.size * fill.order.direction
                closed[asset] -= size
                proceeds[self.pool_of(asset)] += size * fill.price + fill.fee
        for pool, cash in proceeds.items():
            sizes = {asset: size for asset, size in closed.items() if size and self.pool_of(asset) == pool}
            if sizes or abs(cash) > _DUST:
                self._changes.append(Change(now_ms, pool, cash, sizes))
        if self.now != before:
            self._past.append((now_ms, before))
        self._read_ms = now_ms
        return fills

    def moments_since(self, time_ms):
        yield self.now
        for ended_ms, moment in reversed(self._past):
            if ended_ms < time_ms:
                return
            yield moment

    def costs_since(self, time_ms, marks):
        """Yields each change, and what it cost at these marks."""
        for change in reversed(self._changes):
            if change.time_ms < time_ms:
                return
            if change.sizes.keys() <= marks.keys():
                value = sum(size * marks[asset] for asset, size in change.sizes.items())
                yield change, max(0, -change.cash - value)

    def _read(self):
        account = self._venue.account(self._user)
        self.scheduled_ms = account.cancel_time
        # Equity less the value of positions: by pool, and the part of that which each isolated asset holds.
        self.cash, self.isolated_cash = dict.fromkeys(self._pools.values(), 0), {}
        for dex, usd in account.raw_usd.items():
            self.cash[self._pools[dex]] += usd
        positions = dict.fromkeys(self._coins, 0)
        for coin, position in account.positions.items():
            asset = self._assets[coin]
            positions[asset] = position.size
            if position.isolated_raw_usd is not None:
                self.isolated_cash[asset] = position.isolated_raw_usd
                self.cash[self.pool_of(asset)] += position.isolated_raw_usd

        self.orders = account.orders
        stops = [self._stop(order) for order in self.orders.values() if _is_market_stop(order)]
        # By the oid of the resting open that each waits for.
        self.waiting_stops = {parent: stop for stop in stops if (parent := self.orders[stop.oid].waiting_for)}
        self.resting_opens = [self._leg(order) for order in self.orders.values() if not order.reduce_only]
        active = [stop for stop in stops if not self.orders[stop.oid].waiting_for]
        # An open against a larger position only shrinks it, and leaves a stop that guards nothing.
        self.now = Moment(positions, [stop for stop in active if positions[stop.asset] * stop.side > 0])

    def _stop(self, order):
        siblings = order.siblings if self.unconfirmed["cancel_takes_siblings"] else ()
        family = [order, *(self.orders[oid] for oid in siblings if oid in self.orders)]
        return Stop(
            oid=order.oid,
            asset=self._assets[order.coin],
            side=-order.direction,
            size=order.size,
            trigger=order.trigger.price,
            on_position=order.position_tpsl,
            names=frozenset(name for each in family for name in (each.oid, each.cloid) if name),
        )

    def _leg(self, order):
        stop = self.waiting_stops.get(order.oid)
        return Leg(
            asset=self._assets[order.coin],
            size=order.size * order.direction,
            price=order.price,
            builder_rate=builder_rate(order.builder_fee),
            stop=stop.trigger if stop and stop.size >= order.size else None,
            rests=True,
            fee_rate=MAKER_RATE,
        )


def _is_market_stop(order):
    return order.trigger and order.trigger.is_market and order.trigger.tpsl == "sl" and order.reduce_only
