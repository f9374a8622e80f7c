"""The simulated venue against real recorded replies."""

import json
from decimal import Decimal as D

import pytest

from pakt_simulator.hyperliquid import Venue
from tests.simulator.hyperliquid_trader import NOW, RECORDINGS, Clock, Trader, limit, trigger

pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the Hyperliquid recordings are absent")

USER = "0x" + "12" * 20


def path_of(prefix):
    return next(RECORDINGS.glob(f"{prefix}*.json"))


def recorded(prefix):
    return json.loads(path_of(prefix).read_text())


def venue_on(directory, *prefixes, **named):
    for name, prefix in ({prefix.split("_")[0]: prefix for prefix in prefixes} | named).items():
        (directory / f"{name}.json").symlink_to(path_of(prefix))
    return Venue(Clock(), data_dir=directory)


def ask(venue, kind, **fields):
    return venue.info({"type": kind, "user": USER, **fields})


@pytest.mark.parametrize("name", ["cross_34pos", "isolated", "unified", "standard_flat"])
def test_margin_and_liquidation_match_the_real_venue(tmp_path, name):
    """The account is rebuilt through the controls, so every figure compared is computed."""
    real = recorded(f"clearinghouseState_{name}")
    positions = {p["position"]["coin"]: p["position"] for p in real["assetPositions"]}
    meta = recorded("metaAndAssetCtxs_2026")[0]
    listings = {listing["name"]: listing for listing in meta["universe"]}
    for coin, held in positions.items():
        if listings.get(coin, {}).get("maxLeverage") != held["maxLeverage"]:  # changed between the recordings
            leverage = held["maxLeverage"]
            listings[coin] = {
                "name": coin,
                "szDecimals": 2,
                "maxLeverage": leverage,
                "marginTableId": leverage,
            }
    (tmp_path / "meta.json").write_text(json.dumps(meta | {"universe": list(listings.values())}))

    venue = Venue(Clock(), data_dir=tmp_path)
    venue.set_liquidations(False)  # the equity comes last
    for coin, held in positions.items():
        size, leverage, isolated = (
            round(D(held["szi"]), 5),
            held["leverage"],
            held["leverage"]["type"] == "isolated",
        )
        mark = D(held["positionValue"]) / abs(size)
        venue.set_leverage(USER, coin, leverage["value"])
        # Isolated margin is fixed on opening: open at the price that gives the recorded rawUsd.
        venue.set_mark(
            coin, D(leverage["rawUsd"]) / size / (D(1) / leverage["value"] - 1) if isolated else mark
        )
        venue.set_position(USER, coin, size, held["entryPx"], isolated)
        venue.set_mark(coin, mark)
    if name == "unified":
        spot = recorded("spotClearinghouseState")
        venue.set_account_mode(USER, "unifiedAccount")
        venue.set_equity(USER, spot["balances"][0]["total"])
        spare = ask(venue, "spotClearinghouseState")["tokenToAvailableAfterMaintenance"][0][1]
        assert abs(D(spare) - D(spot["tokenToAvailableAfterMaintenance"][0][1])) <= D("0.00001")
    else:
        venue.set_equity(USER, real["marginSummary"]["accountValue"])

    ours = ask(venue, "clearinghouseState")
    assert list(ours) == list(real)
    assert abs(D(ours["crossMaintenanceMarginUsed"]) - D(real["crossMaintenanceMarginUsed"])) <= D("0.00001")
    for summary in ("marginSummary", "crossMarginSummary"):
        for field in ("totalNtlPos", "totalMarginUsed") if name == "unified" else real[summary]:
            assert abs(D(ours[summary][field]) - D(real[summary][field])) <= D("0.00002"), field
    if name in ("isolated", "standard_flat"):  # the others had resting orders
        assert ours["withdrawable"] == real["withdrawable"]
    assert len(ours["assetPositions"]) == len(positions)
    for mine in (p["position"] for p in ours["assetPositions"]):
        theirs = positions[mine["coin"]]
        assert (list(mine), mine["leverage"]) == (list(theirs), theirs["leverage"])
        assert abs(D(mine["marginUsed"]) - D(theirs["marginUsed"])) <= D("0.0000011")
        if theirs["liquidationPx"] is None:
            assert mine["liquidationPx"] is None
        else:
            assert abs(D(mine["liquidationPx"]) / D(theirs["liquidationPx"]) - 1) < D("2e-9"), mine["coin"]


def test_an_isolated_order_leaves_the_recorded_account(tmp_path):
    real = recorded("clearinghouseState_isolated")
    venue = venue_on(tmp_path, "metaAndAssetCtxs_2026")
    trader, hype = Trader(venue, usd=D("75.781884") + D("7.5658")), venue.asset_id("HYPE")
    trader.send({"type": "updateLeverage", "asset": hype, "isCross": False, "leverage": 10})
    venue.set_mark("HYPE", "37.829")
    trader.place(limit("2", "38", asset=hype))
    venue.set_mark("HYPE", "37.826")
    real["assetPositions"][0]["position"]["cumFunding"]["allTime"] = "0.0"  # paid on earlier positions
    assert trader.info("clearinghouseState") == real | {"time": NOW}


@pytest.mark.parametrize("name", ["signed_order_long", "signed_order_short"])
def test_recorded_orders_recover_their_signer(name):
    reply = Venue().exchange(recorded(name))
    assert (
        reply["response"] == "User or API Wallet 0xbbb0187503c3b5f08b03d674b9ac86ec30d790d2 does not exist."
    )


def test_replies_have_the_recorded_fields():
    trader = Trader(Venue(Clock()))
    trader.approve(USER, "agent")
    oid = trader.place(limit("0.01", "60000"), trigger("0.01", "50000"))[0]["filled"]["oid"]
    for kind, prefix, fields, part in [
        ("metaAndAssetCtxs", "metaAndAssetCtxs_2026", {}, lambda reply: reply[0] | reply[1][0]),
        ("perpDexs", "perpDexs", {}, lambda reply: reply[1]),
        ("spotMeta", "spotMeta", {}, lambda reply: reply["universe"][0] | reply["tokens"][0]),
        ("activeAssetData", "activeAssetData", {"coin": "BTC"}, dict),
        ("frontendOpenOrders", "frontendOpenOrders", {}, lambda reply: reply[0] | {"cloid": None}),
        ("orderStatus", "orderStatus", {"oid": oid}, lambda reply: reply["order"] | reply["order"]["order"]),
        ("userFees", "userFees", {}, lambda reply: reply | reply["feeSchedule"]),
        ("userFills", "userFills", {}, lambda reply: reply[0]),
        ("fundingHistory", "fundingHistory", {"coin": "BTC", "startTime": NOW}, lambda reply: reply[0]),
        ("extraAgents", "extraAgents", {}, lambda reply: reply[0]),
    ]:
        assert part(trader.info(kind, **fields)).keys() == part(recorded(prefix)).keys(), kind


def test_recordings_are_served_for_any_user_and_exchange_uses_their_equity(tmp_path):
    venue = venue_on(tmp_path, "metaAndAssetCtxs_2026", "clearinghouseState_standard_flat", "userFees")
    meta, contexts = recorded("metaAndAssetCtxs_2026")
    assert ask(venue, "clearinghouseState") == recorded("clearinghouseState_standard_flat") | {"time": NOW}
    assert (ask(venue, "metaAndAssetCtxs"), ask(venue, "meta")) == ([meta, contexts], meta)
    assert (ask(venue, "allMids")["BTC"], ask(venue, "userAbstraction")) == (contexts[0]["midPx"], "default")

    assert "does not exist" in Trader(venue, usd=0).send({"type": "noop"})["response"]
    trader = Trader(venue)
    too_big, small = trader.place(limit("0.1", "100000"), limit("0.001", "100000"))
    assert ("Insufficient margin" in too_big["error"], small["filled"]["avgPx"]) == (
        True,
        contexts[0]["markPx"],
    )
    assert venue.equity(trader.address) == D("463.943191") - round(
        D(contexts[0]["markPx"]) * D("0.00000034"), 6
    )


def test_a_unified_account_is_recognised_by_its_spot_state(tmp_path):
    venue = venue_on(tmp_path, "clearinghouseState_unified", "spotClearinghouseState")
    assert ask(venue, "userAbstraction") == "unifiedAccount"
    assert venue.equity(USER) == D("1279260.79987858")
    assert ask(venue, "activeAssetData", coin="NEAR")["leverage"] == {"type": "cross", "value": 5}
    assert round(venue.liquidation_price(USER, "BTC"), 6) == D("136313.411583")


@pytest.mark.parametrize("with_meta", [False, True])
@pytest.mark.parametrize("name", ["cross_34pos", "isolated", "legacy"])
def test_every_held_coin_gets_a_market(tmp_path, name, with_meta):
    venue = venue_on(tmp_path, f"clearinghouseState_{name}", *["metaAndAssetCtxs_2026"] * with_meta)
    real = recorded(f"clearinghouseState_{name}")
    assert venue.asset_id("PAXG") == 187
    assert abs(venue.equity(USER) - D(real["marginSummary"]["accountValue"])) < D("0.000001")
    universe = ask(venue, "meta")["universe"]
    for held in (p["position"] for p in real["assetPositions"]):
        size = venue.position(USER, held["coin"])
        assert abs(size - D(held["szi"])) < D("1e-6")
        if not with_meta:
            listing = universe[venue.asset_id(held["coin"])]
            assert size == round(size, listing["szDecimals"])
            assert listing["maxLeverage"] == held.get("maxLeverage", listing["maxLeverage"])
            assert abs(venue.mark(held["coin"]) * abs(size) - D(held["positionValue"])) < D("1e-6")


def test_a_recorded_meta_that_lacks_a_held_coin_gains_it(tmp_path):
    (tmp_path / "meta.json").write_text(
        '\ufeff{"universe": [{"name": "BTC", "szDecimals": 5, "maxLeverage": 40}]}\r\n'
    )
    meta, contexts = ask(venue_on(tmp_path, "clearinghouseState_isolated"), "metaAndAssetCtxs")
    assert [(a["name"], c["markPx"]) for a, c in zip(meta["universe"], contexts, strict=True)] == [
        ("BTC", "60000.0"),
        ("HYPE", "37.826"),
    ]


def test_hip3_recordings(tmp_path):
    venue = venue_on(tmp_path, "perpDexs", **{"metaAndAssetCtxs.xyz": "metaAndAssetCtxs_xyz"})
    assert ask(venue, "perpDexs") == recorded("perpDexs")
    assert ask(venue, "metaAndAssetCtxs", dex="xyz") == recorded("metaAndAssetCtxs_xyz")
    assert ask(venue, "meta", dex="flx")["universe"] == []
    assert ask(venue, "activeAssetData", coin="xyz:TSLA")["leverage"]["type"] == "isolated"


def test_recorded_orders_keep_their_family(tmp_path):
    venue = venue_on(tmp_path, "metaAndAssetCtxs_2026", "frontendOpenOrders")
    real = recorded("frontendOpenOrders")
    assert [o["oid"] for o in ask(venue, "openOrders")] == [o["oid"] for o in real]
    ours = venue.open_orders(USER)
    assert (ours[0], ours[2]["children"]) == (real[0] | {"cloid": None}, [ours[1], ours[0]])


@pytest.mark.parametrize(
    "body", [b"{", b"\xff", b"[]", b"null", b'{"universe": [{}], "assetPositions": [{}]}']
)
@pytest.mark.parametrize(
    "kind",
    ["meta", "metaAndAssetCtxs", "clearinghouseState", "spotClearinghouseState", "perpDexs", "userFees"],
)
def test_a_malformed_recording_is_named(tmp_path, kind, body):
    (tmp_path / f"{kind}.json").write_bytes(body)
    with pytest.raises(ValueError, match=rf"{kind}\.json: "):
        Venue(data_dir=tmp_path)


@pytest.mark.parametrize("strange", [{}, {"coin": "+10", "name": "NEW", "position": {"szi": "1"}}])
def test_an_unknown_row_is_served_and_spoils_no_other(tmp_path, strange):
    markets, orders = recorded("metaAndAssetCtxs_2026"), recorded("frontendOpenOrders")
    perps, spot = recorded("clearinghouseState_unified"), recorded("spotClearinghouseState")
    trailing = orders[0] | {"oid": 7, "orderType": "Trailing Stop Market", "triggerPx": "0.0"}
    orders.append(trailing)
    for rows in (markets[0]["universe"], markets[1], orders, perps["assetPositions"], spot["balances"]):
        rows.append(strange)
    replies = {
        "metaAndAssetCtxs": markets,
        "frontendOpenOrders": orders,
        "clearinghouseState": perps | {"time": NOW},
        "spotClearinghouseState": spot,
    }
    for kind, reply in replies.items():
        (tmp_path / f"{kind}.json").write_text(json.dumps(reply))
    venue = Venue(Clock(), data_dir=tmp_path)
    assert {kind: ask(venue, kind) for kind in replies} == replies
    assert venue.equity(USER) == D("1279260.79987858")
    assert ask(venue, "allMids")["BTC"] == markets[1][0]["midPx"]
    assert [row["orderType"] for row in venue.open_orders(USER)] == [row["orderType"] for row in orders[:-1]]


def test_a_directory_without_a_known_recording_is_refused(tmp_path):
    (tmp_path / "clearinghouseState_monday.json").write_text("{}")
    with pytest.raises(ValueError, match=r"holds no TYPE\.json"):
        Venue(data_dir=tmp_path)
