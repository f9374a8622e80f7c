"""Resting orders: the book, partial fills, modifies and cancels."""

from decimal import Decimal as D

import pytest

from pakt_simulator.hyperliquid import Venue
from tests.simulator.hyperliquid_trader import BTC, ETH, NOW, limit, trigger

BID = limit("0.01", "59000", tif="Gtc")
CLOID = "0x" + "ab" * 16
GONE = "Cannot modify canceled or filled order"
OK = {"status": "ok", "response": {"type": "default"}}


def modify(trader, oid, leg, **flags):
    return trader.send({"type": "modify", "oid": oid, "order": leg, **flags})


def prices(trader):
    return [row["limitPx"] for row in trader.info("openOrders")]


@pytest.mark.parametrize(
    ("coin", "mark", "bids", "asks"),
    [
        ("BTC", "60000", ["59999.0", "59998.0"], ["60001.0", "60002.0"]),
        ("BTC", "123456.5", ["123456.0", "123455.0"], ["123457.0", "123458.0"]),
        ("ETH", "1000", ["999.99", "999.98"], ["1000.1", "1000.2"]),
        ("ETH", "999.985", ["999.98", "999.97"], ["999.99", "1000.0"]),
        ("BTC", "0.15", ["0.1"], ["0.2", "0.3"]),
    ],
)
def test_the_book_quotes_valid_prices_around_the_mark(venue, trader, coin, mark, bids, asks):
    venue.set_mark(coin, mark)
    sides = trader.info("l2Book", coin=coin)["levels"]
    assert [[level["px"] for level in side[:2]] for side in sides] == [bids, asks]


def test_a_post_only_order_joins_the_best_bid_and_not_the_best_ask(trader):
    trader.rest(limit("0.01", "59999", tif="Alo"))
    bids, asks = trader.info("l2Book", coin="BTC")["levels"]
    assert (bids[0], len(bids), len(asks)) == ({"px": "59999.0", "sz": "1.67669", "n": 2}, 20, 20)
    assert trader.place(limit("0.01", "60001", tif="Alo")) == [
        {"error": "Post only order would have immediately matched, bbo was 59999.0@60001.0. asset=0"}
    ]


def test_a_stop_waits_until_its_parent_has_filled_whole(venue, trader):
    oid = trader.place(BID, trigger("0.01", "58000"), grouping="normalTpsl")[0]["resting"]["oid"]
    venue.fill_order(trader.address, oid, "0.004")
    stop, parent = trader.info("frontendOpenOrders")
    assert (parent["sz"], parent["origSz"], parent["children"]) == ("0.006", "0.01", [stop])
    assert trader.position() == D("0.004")
    with pytest.raises(ValueError, match="whole number of lots"):
        venue.fill_order(trader.address, oid, "0.000001")
    with pytest.raises(ValueError, match="no order"):
        venue.fill_order(trader.address, stop["oid"])
    venue.fill_order(trader.address, oid)
    venue.set_mark("BTC", 58_000)
    fills = [(fill["sz"], fill["crossed"], fill["closedPnl"]) for fill in trader.info("userFills")]
    assert fills == [("0.01", True, "-10.0"), ("0.006", False, "0.0"), ("0.004", False, "0.0")]


def test_a_partly_filled_parent_that_runs_out_of_margin_activates_its_stop(venue, trader):
    oid = trader.place(BID, trigger("0.01", "58000"), grouping="normalTpsl")[0]["resting"]["oid"]
    venue.fill_order(trader.address, oid, "0.004")
    venue.set_equity(trader.address, 30)
    venue.set_mark("BTC", 58_000)
    assert (trader.status(oid), trader.position()) == ("marginCanceled", 0)


def test_a_resting_exit_past_the_position_cancels_the_oldest(venue, trader):
    venue.set_position(trader.address, "BTC", "0.02")
    exits = [limit("0.01", price, buy=False, reduce=True, tif="Gtc") for price in ("61000", "62000", "63000")]
    oids = [trader.rest(leg) for leg in exits]
    assert [trader.status(oid) for oid in oids] == ["reduceOnlyCanceled", "open", "open"]


@pytest.mark.parametrize("by_cloid", [False, True])
def test_a_modify_makes_a_new_post_only_order(trader, by_cloid):
    oid = trader.rest(BID | {"c": CLOID})
    assert modify(trader, CLOID if by_cloid else oid, BID | {"p": "59500"}) == OK
    [row] = trader.info("frontendOpenOrders")
    assert (row["limitPx"], row["tif"], row["oid"] > oid) == ("59500.0", "Alo", True)
    assert modify(trader, oid, BID) == {"status": "err", "response": GONE}


def test_each_modify_of_a_batch_has_its_own_status(trader):
    oid = trader.rest(BID)
    legs = [(oid + 99, BID), (oid, limit("0.1", "2900", asset=ETH, tif="Gtc")), (oid, BID | {"p": "58000"})]
    reply = trader.send({"type": "batchModify", "modifies": [{"oid": o, "order": leg} for o, leg in legs]})
    statuses = [{"error": GONE}, {"error": GONE}, {"resting": {"oid": trader.info("openOrders")[0]["oid"]}}]
    assert reply == {"status": "ok", "response": {"type": "order", "data": {"statuses": statuses}}}


@pytest.mark.parametrize(
    ("leg", "error", "left"),
    [
        (limit("0.01", "60100"), "invalid new order", ["59000.0"]),
        (trigger("0.01", "50000"), "invalid new order", ["59000.0"]),
        (BID | {"p": "59000.5"}, "tick size", ["59000.0"]),
        (BID | {"p": "60100"}, "Post only", []),
    ],
)
def test_a_plain_modify_never_trades_at_once(trader, leg, error, left):
    assert error in modify(trader, trader.rest(BID), leg)["response"]
    assert (prices(trader), trader.position()) == (left, 0)


def test_always_place_trades_even_if_the_target_is_gone_and_can_move_a_stop(trader):
    assert modify(trader, 99, limit("0.01", "60100"), a=True) == OK
    trader.place(trigger("0", "58000"), grouping="positionTpsl")
    assert modify(trader, trader.info("openOrders")[0]["oid"], trigger("0", "57000"), a=True) == OK
    [stop] = trader.info("frontendOpenOrders")
    assert (trader.position(), stop["triggerPx"], stop["isPositionTpsl"]) == (D("0.01"), "57000.0", True)


def test_a_fast_cancel_spares_triggers_and_a_missing_order_spoils_no_other(venue, trader):
    venue.set_position(trader.address, "BTC", "0.01")
    cloids = [f"0x{number:032x}" for number in range(3)]
    trader.place(trigger("0.01", "58000") | {"c": cloids[0]}, BID | {"c": cloids[2]})
    cancels = [{"asset": BTC, "cloid": cloid} for cloid in cloids]
    reply = trader.send({"type": "cancelByCloid", "cancels": cancels, "f": True})
    stop, missing, bid = reply["response"]["data"]["statuses"]
    assert missing == {"error": "Order was never placed, already canceled, or filled. asset=0"}
    assert ("error" in stop, bid, prices(trader)) == (True, "success", ["58000.0"])


def schedule(trader, time=None):
    return trader.send({"type": "scheduleCancel"} | ({"time": time} if time else {}))


def test_a_scheduled_cancel_needs_volume_and_notice(venue, trader):
    trader.place(limit("0.01", "60000"))
    assert schedule(trader, NOW + 5000)["response"] == (
        "Cannot set scheduled cancel time until enough volume traded. Required: $1000000. Traded: $600.00."
    )
    venue.set_volume(trader.address, 1_000_000)
    assert "too early" in schedule(trader, NOW + 4999)["response"]
    assert [schedule(trader, NOW + 5000), schedule(trader)] == [OK, OK]
    trader.rest(BID)
    venue.clock_ms.now += 5000
    assert prices(trader) == ["59000.0"]


def test_a_scheduled_cancel_takes_stops_too_and_survives_a_restart(venue, trader, tmp_path):
    venue.persist(tmp_path / "state")
    venue.set_volume(trader.address, 1_000_000)
    venue.set_position(trader.address, "BTC", "0.01")
    oids = [trader.rest(BID), trader.rest(trigger("0.01", "58000"))]
    schedule(trader, NOW + 5000)
    trader.venue = Venue(venue.clock_ms)
    trader.venue.persist(tmp_path / "state")
    venue.clock_ms.now += 4999
    assert len(prices(trader)) == 2
    venue.clock_ms.now += 1
    assert [trader.status(oid) for oid in oids] == ["scheduledCancel"] * 2


def test_ten_scheduled_cancels_fire_in_a_day(venue, trader):
    def fire():
        reply = schedule(trader, venue.clock_ms() + 5000)
        venue.clock_ms.now += 5000
        return reply["status"]

    venue.set_volume(trader.address, 1_000_000)
    assert [fire() for _ in range(11)] == ["ok"] * 10 + ["err"]
    venue.clock_ms.now += 86_400_000
    assert fire() == "ok"
