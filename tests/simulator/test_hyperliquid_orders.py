"""Orders, triggers and margin on the simulated venue."""

from decimal import Decimal as D

import pytest
from hyperliquid.utils import signing

from tests.simulator.hyperliquid_trader import BTC, ETH, HOOD, NOW, TSLA, limit, order, trigger

BRACKET = (limit("0.01", "60100"), trigger("0.01", "58000"), trigger("0.01", "63000", "tp"))


def test_default_markets(venue):
    meta, contexts = venue.info({"type": "metaAndAssetCtxs"})
    listed = [
        (*map(meta["universe"][i].get, ("name", "szDecimals", "maxLeverage")), contexts[i]["markPx"])
        for i in (0, 1, 187)
    ]
    assert listed == [("BTC", 5, 40, "60000.0"), ("ETH", 4, 25, "3000.0"), ("PAXG", 3, 10, "4470.0")]
    assert sum(not a.get("isDelisted") and not a.get("onlyIsolated") for a in meta["universe"]) >= 60
    assert venue.asset_id("xyz:TSLA") == TSLA
    assert venue.info({"type": "meta", "dex": "flx"})["collateralToken"] != 0


def test_a_round_trip_pays_taker_fees_and_realises_profit(venue, trader):
    assert trader.place(limit("0.01", "60100"))[0]["filled"]["avgPx"] == "60000.0"
    venue.set_mark("BTC", 61000)
    trader.place(limit("0.03", "60000", buy=False))
    assert trader.position() == D("-0.02")
    assert venue.equity(trader.address) == 1010 - (600 + 1830) * D("0.00045")
    fills = [(f["dir"], f["closedPnl"], f["fee"]) for f in trader.info("userFills")]
    assert fills == [("Long > Short", "10.0", "0.8235"), ("Open Long", "0.0", "0.27")]


@pytest.mark.parametrize(
    ("leg", "error"),
    [
        (limit("0.001", "60000.5"), "tick size"),
        (limit("0.01", "3000.12", asset=ETH), "tick size"),
        (limit("0.000201", "60000"), "invalid size"),
        (limit("0", "60000"), "zero size"),
        (limit("0.00016", "60000"), "minimum value of $10. asset=0"),
        (limit("0.001", "59999"), "could not immediately match"),
        (limit("0.16667", "60000"), "Insufficient margin"),
        (limit("0.001", "60000", reduce=True), "Reduce only"),
        (limit("0.001", "60000", tif="Alo"), "Post only"),
        (limit("1", "100", asset=3), "halted"),
        (limit("1", "100", asset=9999), "Invalid asset"),
        (limit("1", "400", asset=TSLA), "Insufficient margin"),
    ],
)
def test_a_rejected_leg_changes_nothing(venue, trader, leg, error):
    assert error in trader.place(leg)[0]["error"]
    assert (venue.equity(trader.address), trader.info("userFills")) == (1000, [])


@pytest.mark.parametrize(
    "leg", [limit("0.16666", "123456"), limit("0.00017", "60000"), limit("0.01", "3000.1", asset=ETH)]
)
def test_legs_at_the_limits_fill(trader, leg):
    assert trader.place(leg)[0]["filled"]["totalSz"] == leg["s"]


def test_a_batch_is_not_atomic_but_its_validation_is(trader):
    good = limit("0.001", "60000")
    assert [next(iter(s)) for s in trader.place(limit("0.001", "59000"), good)] == ["error", "filled"]
    assert [next(iter(s)) for s in trader.place(good, limit("0.001", "60000.5"))] == ["error"]
    assert trader.position() == D("0.001")


def test_reduce_only_is_clipped_and_only_a_full_close_escapes_the_minimum(venue, trader):
    venue.set_position(trader.address, "BTC", "0.0001")
    assert "minimum" in trader.place(limit("0.00005", "59000", buy=False, reduce=True))[0]["error"]
    assert trader.place(limit("0.00012", "59000", buy=False, reduce=True))[0]["filled"]["totalSz"] == "0.0001"
    assert trader.position() == 0


def test_fills_follow_the_queue_and_then_the_setting(venue, trader):
    venue.set_fill("0.333", at_limit=True)
    venue.queue_fills([0, 1])
    none, full, part = trader.place(*[limit("0.001", "60500")] * 3)
    assert "error" in none
    assert [(s["filled"]["totalSz"], s["filled"]["avgPx"]) for s in (full, part)] == [
        ("0.001", "60500.0"),
        ("0.00033", "60500.0"),
    ]


def test_a_resting_order_holds_margin_until_it_fills_or_is_cancelled(venue, trader):
    cloid = "0x" + "ab" * 16
    oid = trader.place(limit("0.1", "59000", tif="Gtc") | {"c": cloid})[0]["resting"]["oid"]
    assert trader.info("clearinghouseState")["withdrawable"] == "410.0"
    assert "Insufficient margin" in trader.place(limit("0.07", "60000"))[0]["error"]
    other = venue.rest_order(trader.address, "ETH", False, 1, 3100)
    cancels = [{"a": BTC, "o": other}, {"a": ETH, "o": other}]
    wrong, right = trader.send({"type": "cancel", "cancels": cancels})["response"]["data"]["statuses"]
    assert ("error" in wrong, right, trader.status(other)) == (True, "success", "canceled")

    venue.set_mark("BTC", 58900)
    assert (trader.status(oid), trader.status(cloid), trader.info("openOrders")) == ("filled", "filled", [])
    assert [(f["px"], f["fee"], f["crossed"]) for f in trader.info("userFills")] == [
        ("59000.0", "0.885", False)
    ]


@pytest.mark.parametrize(("mark", "filled"), [(58000, "Stop Market"), (63000, "Take Profit Market")])
def test_one_side_of_a_bracket_cancels_the_other(venue, trader, mark, filled):
    assert trader.place(*BRACKET, grouping="normalTpsl")[1:] == ["waitingForTrigger"] * 2
    oids = {o["orderType"]: o["oid"] for o in trader.info("frontendOpenOrders")}
    for short_of_it in (58001, 62999):
        venue.set_mark("BTC", short_of_it)
    assert trader.position() == D("0.01")
    venue.set_mark("BTC", mark)
    assert trader.position() == 0
    assert trader.status(oids.pop(filled)) == "filled"
    assert [trader.status(oid) for oid in oids.values()] == ["siblingFilledCanceled"]


def test_a_partly_filled_ioc_leaves_no_stop(venue, trader):
    venue.set_fill("0.5")
    trader.place(*BRACKET, grouping="normalTpsl")
    assert (trader.position(), trader.info("frontendOpenOrders")) == (D("0.005"), [])


def test_children_are_listed_but_inactive_until_their_parent_fills(venue, trader):
    venue.set_position(trader.address, "BTC", "0.02")
    statuses = trader.place(limit("0.01", "59000", tif="Gtc"), BRACKET[2], grouping="normalTpsl")
    assert statuses[1] == "waitingForFill"
    child, parent = trader.info("frontendOpenOrders")
    assert (parent["children"], child["triggerCondition"]) == ([child], "Price above 63000")
    for mark, size in [(63000, "0.02"), (59000, "0.03"), (63000, "0.02")]:
        venue.set_mark("BTC", mark)
        assert trader.position() == D(size)


def test_a_position_stop_follows_the_position(venue, trader):
    stop = trigger("0", "62000", buy=True)
    assert "Reduce only" in trader.place(stop, grouping="positionTpsl")[0]["error"]
    venue.set_position(trader.address, "BTC", "-0.01")
    assert trader.place(stop, grouping="positionTpsl") == ["waitingForTrigger"]
    assert [(o["sz"], o["isPositionTpsl"]) for o in trader.info("frontendOpenOrders")] == [("0.0", True)]
    trader.place(limit("0.01", "59000", buy=False))
    venue.set_mark("BTC", 62500)
    assert trader.position() == 0


@pytest.mark.parametrize(("market", "mark", "left"), [(False, 57000, ["Limit"]), (True, 50000, [])])
def test_a_stop_can_fail_to_fill_in_a_gap(venue, trader, market, mark, left):
    venue.set_position(trader.address, "BTC", "0.01")
    trader.place(trigger("0.01", "58000", market=market))
    venue.set_mark("BTC", mark)
    assert trader.position() == D("0.01")
    assert [o["orderType"] for o in trader.info("frontendOpenOrders")] == left


def test_a_failed_trigger_leaves_its_parent_filled_and_a_close_cancels_the_rest(venue, trader):
    venue.fail_next_triggers(1)
    parent, stop, take_profit = trader.place(*BRACKET, grouping="normalTpsl")
    assert ("filled" in parent, "error" in stop, take_profit) == (True, True, "waitingForTrigger")
    trader.place(limit("0.01", "59000", buy=False, reduce=True))
    assert venue.open_orders(trader.address) == []


def test_a_builder_fee_needs_approval(trader):
    builder = "0x" + "bb" * 20
    action = order(limit("0.01", "60000"), builder={"b": builder, "f": 50})
    for rate, outcome in [("0.049%", "err"), ("0.05%", "ok")]:
        trader.send_user_signed(
            signing.sign_approve_builder_fee, type="approveBuilderFee", maxFeeRate=rate, builder=builder
        )
        assert trader.send(action)["status"] == outcome
    assert trader.info("maxBuilderFee", builder=builder) == 50
    assert [(f["fee"], f["builderFee"]) for f in trader.info("userFills")] == [("0.57", "0.3")]


def test_leverage_changes(venue, trader):
    def update(asset, value, cross=True):
        return trader.send({"type": "updateLeverage", "asset": asset, "isCross": cross, "leverage": value})[
            "status"
        ]

    assert [update(BTC, 41), update(BTC, 0), update(HOOD, 5), update(BTC, 40)] == ["err", "err", "err", "ok"]
    assert trader.info("activeAssetData", coin="BTC")["maxTradeSzs"] == ["0.66666", "0.66666"]
    venue.set_position(trader.address, "BTC", "0.1")
    assert [update(BTC, 20, cross=False), update(BTC, 5), update(BTC, 6)] == ["err", "err", "ok"]
    assert trader.info("activeAssetData", coin="SIMISO")["leverage"] == {
        "type": "isolated",
        "value": 3,
        "rawUsd": "0.0",
    }


def test_an_isolated_position_keeps_its_losses_to_itself(venue, trader):
    venue.set_position(trader.address, "BTC", "0.1", isolated=True)
    venue.set_mark("BTC", 59000)
    state = trader.info("clearinghouseState")
    assert (state["marginSummary"]["accountValue"], state["crossMarginSummary"]["accountValue"]) == (
        "900.0",
        "400.0",
    )
    assert round(venue.liquidation_price(trader.address, "BTC"), 6) == round(54000 / D("0.9875"), 6)
    trader.place(limit("0.05", "59000", buy=False))
    assert venue.margin_used(trader.address) == 250
    assert venue.equity(trader.address) == 900 - 2950 * D("0.00045")


def test_a_unified_account_shares_spot_collateral_between_dexes(venue, trader):
    venue.set_account_mode(trader.address, "unifiedAccount")
    assert trader.info("clearinghouseState")["marginSummary"]["accountValue"] == "0.0"
    assert "filled" in trader.place(limit("1", "400", asset=TSLA))[0]
    assert (
        "Insufficient margin" in trader.place(limit("1", "70", asset=venue.asset_id("flx:OIL")))[0]["error"]
    )
    venue.set_mark("xyz:TSLA", 410)
    spot = trader.info("spotClearinghouseState")
    assert spot["balances"][0]["total"] == "1009.964"  # growth mode: a fifth of the main dex's fee
    assert spot["tokenToAvailableAfterMaintenance"] == [[0, "999.714"]]
    assert trader.info("clearinghouseState", dex="xyz")["marginSummary"]["accountValue"] == "41.0"
    assert trader.info("clearinghouseState")["assetPositions"] == []


def test_a_copy_and_its_original_do_not_affect_each_other(venue, trader):
    buy, rest = (
        trader.sign(order(limit("0.01", "60000"))),
        trader.sign(order(limit("0.01", "59000", tif="Gtc"))),
    )
    twin = venue.copy()
    venue.exchange(buy)
    venue.set_fill(0)
    assert twin.position(trader.address, "BTC") == 0
    twin.exchange(rest)
    twin.exchange(buy)
    twin.set_mark("BTC", 59000)
    assert (trader.position(), twin.position(trader.address, "BTC"), venue.mark("BTC")) == (
        D("0.01"),
        D("0.02"),
        60000,
    )


def test_funding_history_shows_each_hours_rate(venue):
    venue.clock_ms.now += 1
    venue.set_funding("BTC", "-0.0003")
    venue.clock_ms.now += 3_600_000
    rows = venue.info({"type": "fundingHistory", "coin": "BTC", "startTime": NOW - 1})
    assert [row["fundingRate"] for row in rows] == ["0.0000125", "-0.0003"]
    assert venue.info({"type": "metaAndAssetCtxs"})[1][0]["funding"] == "-0.0003"
