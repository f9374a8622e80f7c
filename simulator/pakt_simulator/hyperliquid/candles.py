"""Candles of the marks that have been set since the process started. They are flat wherever none was."""

from bisect import bisect_left
from decimal import Decimal
from typing import NamedTuple

from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.values import DAY_MS, HOUR_MS, MINUTE_MS, Json, text

MAX_CANDLES = 5_000
INTERVALS_MS = (
    {f"{count}m": count * MINUTE_MS for count in (1, 3, 5, 15, 30)}
    | {f"{count}h": count * HOUR_MS for count in (1, 2, 4, 8, 12)}
    | {"1d": DAY_MS, "3d": 3 * DAY_MS, "1w": 7 * DAY_MS, "1M": 30 * DAY_MS}
)


class Minute(NamedTuple):
    start: int
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal


def with_move(minutes: tuple[Minute, ...], now: int, old: Decimal, new: Decimal) -> tuple[Minute, ...]:
    start = now - now % MINUTE_MS
    if minutes and minutes[-1].start >= start:
        earlier, last = minutes[:-1], minutes[-1]
    else:
        earlier, last = minutes[1 - MAX_CANDLES :], Minute(start, old, old, old, old)
    return (*earlier, Minute(last.start, last.open, max(last.high, new), min(last.low, new), new))


def snapshot(
    asset: Asset, minutes: tuple[Minute, ...], mark: Decimal, interval: str, period: range
) -> list[Json]:
    """The latest candles that overlap the period. Their volume is the listing's, spread evenly."""
    if interval not in INTERVALS_MS:
        raise ValueError(f"unknown interval {interval!r}: use one of {', '.join(INTERVALS_MS)}")
    length = INTERVALS_MS[interval]
    volume = text(asset.day_volume * length / DAY_MS, asset.size_decimals + 1)
    starts = [minute.start for minute in minutes]
    candles = []
    for time in range(period.start - period.start % length, period.stop, length)[-MAX_CANDLES:]:
        first, after = bisect_left(starts, time), bisect_left(starts, time + length)
        opening = minutes[first].open if first < len(minutes) else mark
        moves = minutes[first:after]
        candles.append(
            {
                "t": time,
                "T": time + length - 1,
                "s": asset.name,
                "i": interval,
                "o": text(opening),
                "c": text(moves[-1].close if moves else opening),
                "h": text(max((minute.high for minute in moves), default=opening)),
                "l": text(min((minute.low for minute in moves), default=opening)),
                "v": volume,
                "n": len(moves) + 1,
            }
        )
    return candles
