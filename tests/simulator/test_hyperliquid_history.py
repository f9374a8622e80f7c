"""Candles and an account's past."""

import pytest

from pakt_simulator.hyperliquid import VenueHttpError
from tests.simulator.hyperliquid_trader import NOW, limit

MINUTE, HOUR = 60_000, 3_600_000


def candles(venue, interval, start):
    return venue.info(
        {"type": "candleSnapshot", "req": {"coin": "BTC", "interval": interval, "startTime": start}}
    )


def test_candles_follow_the_marks_without_gaps(venue):
    for wait, mark in [(0, 61_000), (1, 59_000), (1, 59_500), (2 * MINUTE, 62_000)]:
        venue.clock_ms.now += wait
        venue.set_mark("BTC", mark)
    venue.clock_ms.now += MINUTE

    def shown(interval):
        return [(c["t"] - NOW, *(float(c[key]) for key in "ohlc")) for c in candles(venue, interval, NOW - 1)]

    assert shown("1m") == [
        (-MINUTE, 60_000, 60_000, 60_000, 60_000),
        (0, 60_000, 61_000, 59_000, 59_500),
        (MINUTE, 59_500, 59_500, 59_500, 59_500),
        (2 * MINUTE, 59_500, 62_000, 59_500, 62_000),
        (3 * MINUTE, 62_000, 62_000, 62_000, 62_000),
    ]
    assert shown("1h")[1:] == [(0, 60_000, 62_000, 59_000, 62_000)]


def test_only_the_latest_5000_candles_are_served(venue):
    rows = candles(venue, "5m", 0)
    assert (len(rows), rows[-1]["t"], rows[-1]["T"]) == (5000, NOW, NOW + 5 * MINUTE - 1)
    assert venue.weight_used() == 20 + 5000 // 60
    with pytest.raises(VenueHttpError, match="unknown interval '7m'"):
        candles(venue, "7m", 0)


def test_fills_funding_and_orders_by_time(venue, trader):
    trader.place(limit("0.01", "60000"))
    venue.clock_ms.now += HOUR
    venue.set_mark("BTC", 61_000)
    trader.place(limit("0.01", "60000", buy=False), limit("0.01", "50000"), limit("0.01", "50000", tif="Gtc"))

    def profits(**period):
        return [fill["closedPnl"] for fill in trader.info("userFillsByTime", **period)]

    assert profits(startTime=NOW) == ["0.0", "10.0"]
    assert (profits(startTime=NOW + 1), profits(startTime=0, endTime=NOW)) == (["10.0"], ["0.0"])
    [payment] = trader.info("userFunding", startTime=NOW)
    assert (payment["time"], payment["delta"]["usdc"]) == (NOW + HOUR, "-0.0075")
    statuses = [row["status"] for row in trader.info("historicalOrders")]
    assert statuses == ["open", "iocCancelRejected", "filled", "filled"]
    assert [trade["side"] for trade in trader.info("recentTrades", coin="BTC")] == ["A", "B"]
