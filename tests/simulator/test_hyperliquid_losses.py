"""What an account loses without asking: slippage on triggers, funding and liquidation."""

from decimal import Decimal as D

import pytest

from pakt_simulator.hyperliquid import Venue
from tests.simulator.hyperliquid_trader import BTC, Trader, limit, trigger

HOUR = 3_600_000


@pytest.mark.parametrize(
    ("at", "market", "long_exit", "short_exit"),
    [
        ("mark", True, 58_000, 62_000),
        ("limit", True, 57_000, 63_000),
        ("tolerance", True, 52_200, 68_200),
        ("tolerance", False, 57_000, 63_000),
    ],
)
def test_a_trigger_fills_at_its_worst_price_when_asked(venue, at, market, long_exit, short_exit):
    venue.set_trigger_fill(at)
    long, short = Trader(venue), Trader(venue)
    long.place(limit("0.01", "60000"), trigger("0.01", "58000", market=market) | {"p": "57000"})
    short.place(
        limit("0.01", "60000", buy=False), trigger("0.01", "62000", buy=True, market=market) | {"p": "63000"}
    )
    venue.set_mark("BTC", 58_000)
    venue.set_mark("BTC", 62_000)
    assert [D(each.info("userFills")[0]["px"]) for each in (long, short)] == [long_exit, short_exit]


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("size", [D("0.01"), D("-0.01")])
def test_longs_pay_shorts_at_each_full_hour(venue, trader, size, isolated):
    venue.set_position(trader.address, "BTC", size, isolated=isolated)
    venue.set_funding("BTC", "0.001")
    venue.clock_ms.now += HOUR - 1
    assert venue.equity(trader.address) == 1000
    venue.clock_ms.now += HOUR + 1
    venue.set_funding("BTC", "0.002")
    venue.clock_ms.now += HOUR
    paid = size * 60_000 * D("0.004")
    assert (venue.equity(trader.address), venue.funding_paid(trader.address)) == (1000 - paid, paid)
    held = trader.info("clearinghouseState")["assetPositions"][0]["position"]
    assert D(held["cumFunding"]["sinceOpen"]) == paid
    assert D(held["marginUsed"]) == (60 - paid if isolated else 60)


def test_funding_can_be_waived_and_is_charged_once_across_a_restart(venue, trader, tmp_path):
    venue.persist(tmp_path / "state")
    venue.set_position(trader.address, "BTC", "0.01")
    venue.set_funding_charged(False)
    venue.clock_ms.now += HOUR
    venue.set_funding_charged(True)
    venue.clock_ms.now += HOUR
    assert venue.funding_paid(trader.address) == D("0.0075")
    venue.clock_ms.now += HOUR
    resumed = Venue(venue.clock_ms)
    resumed.persist(tmp_path / "state")
    assert resumed.funding_paid(trader.address) == D("0.015")


@pytest.mark.parametrize("isolated", [False, True])
def test_a_position_is_liquidated_just_past_its_liquidation_price(venue, trader, isolated):
    venue.set_position(trader.address, "BTC", "0.1", isolated=isolated)
    oid = trader.place(trigger("0.1", "40000"))[0]["resting"]["oid"]
    price = int(venue.liquidation_price(trader.address, "BTC"))
    venue.set_mark("BTC", price + 1)
    assert trader.position() == D("0.1")
    venue.set_mark("BTC", price)
    assert (trader.position(), trader.status(oid)) == (0, "liquidatedCanceled")
    assert venue.equity(trader.address) == 1000 - D("0.1") * (60_000 - price)
    assert trader.info("userFills")[0]["liquidation"]["method"] == "market"


@pytest.mark.parametrize("mark", [50_300, 10_000])
def test_the_backstop_takes_the_pool_and_no_more(venue, trader, mark):
    venue.set_position(trader.address, "ETH", "0.1", isolated=True)
    venue.set_position(trader.address, "SOL", "1")
    venue.set_position(trader.address, "BTC", "0.1")
    venue.set_mark("BTC", mark)
    assert [trader.position(coin) for coin in ("BTC", "SOL", "ETH")] == [0, 0, D("0.1")]
    assert venue.equity(trader.address) == 30
    assert trader.info("userFills")[0]["liquidation"]["method"] == "backstop"


def test_funding_alone_can_liquidate(venue, trader):
    venue.set_position(trader.address, "BTC", "0.1")
    venue.set_funding("BTC", "0.04")
    venue.clock_ms.now += 4 * HOUR
    assert (trader.position(), venue.equity(trader.address)) == (0, 0)


@pytest.mark.parametrize("reduce_only", [False, True])
def test_an_order_of_an_unknown_type_is_listed_and_never_trades(venue, trader, reduce_only):
    venue.set_position(trader.address, "BTC", "0.01")
    oid = venue.rest_unknown_order(trader.address, "BTC", False, "0.01", reduce_only)
    for mark in (50_000, 70_000):
        venue.set_mark("BTC", mark)
    [row] = trader.info("frontendOpenOrders")
    assert (row["orderType"], row["triggerPx"], row["isTrigger"]) == ("Trailing Stop Market", "0.0", True)
    assert (row["oid"], row["reduceOnly"], trader.position()) == (oid, reduce_only, D("0.01"))


def test_a_cross_position_in_a_market_that_turns_isolated_only_can_only_shrink(venue, trader):
    trader.place(limit("0.02", "60000"))
    venue.set_isolated_only("BTC")
    assert trader.info("meta")["universe"][BTC]["onlyIsolated"]
    assert "onlyIsolated" not in Venue().info({"type": "meta"})["universe"][BTC]
    assert trader.info("activeAssetData", coin="BTC")["leverage"]["type"] == "cross"
    assert "Cross margin is not allowed" in trader.place(limit("0.01", "60000"))[0]["error"]
    assert "filled" in trader.place(limit("0.02", "60000", buy=False, reduce=True))[0]
    assert trader.info("activeAssetData", coin="BTC")["leverage"]["type"] == "isolated"
    venue.reset()
    assert "onlyIsolated" not in trader.info("meta")["universe"][BTC]


def test_an_isolated_position_that_is_turned_round_pays_only_its_own_fee(venue, trader):
    venue.set_position(trader.address, "BTC", "-0.01", isolated=True)
    before = venue.equity(trader.address)
    trader.place(limit("0.011", "60000"))
    held = trader.info("clearinghouseState")["assetPositions"][0]["position"]
    assert D(held["marginUsed"]) == D(60) / held["leverage"]["value"] - D("0.027")
    assert before - venue.equity(trader.address) == D("0.297")
