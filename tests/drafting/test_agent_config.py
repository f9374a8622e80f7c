"""Agent configs, and the market registry that resolves their names."""

from pathlib import Path

import pytest

from pakt.drafting import compile_draft, load_draft, review, source_of
from pakt.drafting.names import WELL_KNOWN
from pakt.drafting.registry import Registry
from pakt_enclave.constraints.losses import DailyLossCap, TotalLossCap
from pakt_proto.faults import Fault
from pakt_simulator.hyperliquid import Venue, VenueServer
from tests.drafting.draft_kit import edited, ref

RECORDINGS = Path(__file__).parents[3] / "shared/data/hyperliquid"
BUILDER = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"


@pytest.fixture(scope="module")
def registry():
    return Registry(Venue().info)


def compiled(registry, **config):
    return compile_draft(source_of({"allowed_markets": ["BTC", "ETH"]} | config, registry).draft)


def test_the_defaults_are_the_perps_agent_template(registry):
    expected = compile_draft(load_draft("perps-agent"))
    assert compiled(registry) == compiled(registry, max_leverage=None, builder_code=None) == expected


def test_every_field_converts_exactly(registry):
    assert compiled(
        registry,
        allowed_markets=["xyz:TSLA", "BTC-USD", "sol"],
        allowed_sides=["short"],
        max_leverage=5,
        max_position_size_usd=1100.1,
        max_total_exposure_usd="2000.000001",
        max_open_volume_per_day_usd=1e4,
        max_daily_loss_usd=75.5,
        max_total_loss_usd="300",
        min_equity_usd=0.29,
        min_distance_to_liquidation_pct=8.29,
        max_funding_rate_bps_against=0.57,
        builder_code={"address": BUILDER, "fee_tenths_bp": 5},
    ) == compile_draft(
        edited(
            "perps-agent",
            allowed_assets={"assets": [ref(0), ref(5), ref(110_001)]},
            allowed_sides={"sides": ["short"]},
            leverage_setting_cap={"max_x": 5},
            leverage_cap={"max_centi_x": 500},
            open_size_cap={"max_usd_micro": 1_100_100_000},
            total_exposure_cap={"max_usd_micro": 2_000_000_001},
            daily_open_volume_cap={"max_usd_micro": 10_000_000_000},
            daily_loss_cap={"max_usd_micro": 75_500_000},
            total_loss_cap={"max_usd_micro": 300_000_000},
            equity_floor={"floor_usd_micro": 290_000},
            liquidation_distance={"min_bps": 829},
            funding_rate_cap={"max_micro_per_hour": 57},
            builder_fee={"address": BUILDER.lower(), "max_fee_tenths_bp": 5},
        )
    )


@pytest.mark.parametrize(("exposure", "cap"), [(5000, 500_000_000), ("0.000001", 1), (10**12, 10**17)])
def test_the_daily_loss_cap_defaults_to_a_tenth_of_the_exposure(registry, exposure, cap):
    policy = compiled(registry, max_total_exposure_usd=exposure, max_daily_loss_usd=None)[0].policy()
    assert policy.find(DailyLossCap).max_usd_micro == cap
    assert policy.find(TotalLossCap) is None


def test_zero_disables_the_liquidation_distance_but_is_a_real_funding_cap(registry):
    expected = edited(
        "perps-agent",
        require_stop_loss=None,
        liquidation_distance=None,
        funding_rate_cap={"max_micro_per_hour": 0},
    )
    assert compiled(
        registry, require_stop_loss=False, min_distance_to_liquidation_pct=0, max_funding_rate_bps_against=0
    ) == compile_draft(expected)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"max_leverage": 51}, "max_leverage: must be from 1 to 50"),
        ({"max_leverage": 2.5}, "max_leverage: must be a whole number"),
        ({"max_leverage": True}, "max_leverage: must be a number"),
        ({"max_position_size_usd": 0}, "max_position_size_usd: must be from 0.000001"),
        ({"max_position_size_usd": "$1,000"}, "max_position_size_usd: must be a plain number"),
        ({"max_position_size_usd": "NaN"}, "max_position_size_usd: must be a plain number"),
        ({"max_position_size_usd": 123456789012.345678}, "max_position_size_usd: has too many digits"),
        ({"min_distance_to_liquidation_pct": 5.001}, "min_distance_to_liquidation_pct: must have at most 2"),
        ({"max_daily_loss_usd": 0}, "max_daily_loss_usd: must be from 0.000001"),
        ({"max_total_loss_usd": "10%"}, "max_total_loss_usd: must be a plain number"),
        ({"require_stop_loss": "false"}, "require_stop_loss: "),
        ({"allowed_sides": ["buy"]}, "allowed_sides[0]: "),
        ({"allowed_sides": []}, "allowed_sides: "),
        ({"max_levrage": 2}, "max_levrage: unknown field"),
        ({"builder_code": {"address": BUILDER}}, "builder_code.fee_tenths_bp: required"),
        ({"allowed_markets": ["BTC", "BTC-USD"]}, "allowed_markets[1]: BTC is listed twice"),
        (
            {"allowed_markets": ["BTCC"]},
            'allowed_markets[0]: "BTCC" is not a Hyperliquid perpetual; did you mean BTC?',
        ),
        ({"allowed_markets": ["TSLA"]}, 'allowed_markets[0]: "TSLA" is not a'),
        ({"sub_account": "0x12"}, "sub_account: must be 0x and 40 hex digits"),
        ({"resting_orders": 200}, "resting_orders: "),
        ({"allowed_markets": [":BTC"]}, 'allowed_markets[0]: ":BTC" is not a'),
        (
            {"allowed_markets": ["xyz:HOOD"]},
            'allowed_markets[0]: xyz:HOOD is isolated-only, so it needs "isolated_margin',
        ),
        ({"allowed_markets": ["flx:OIL"]}, "allowed_markets[0]: flx:OIL has non-USDC collateral"),
    ],
)
def test_a_bad_config_names_the_field(registry, config, message):
    with pytest.raises(Fault) as caught:
        compiled(registry, **config)
    assert caught.value.message.startswith(message)


def test_resting_orders_lay_a_config_over_bot(registry):
    bot = {"allowed_markets": ["BTC", "ETH", "SOL"], "resting_orders": True}
    assert compiled(registry, **bot, isolated_margin=True) == compile_draft(load_draft("bot"))
    strict = {"require_stop_loss": True, "max_leverage": 2, "max_total_exposure_usd": 900}
    assert compiled(registry, **bot, **strict, min_distance_to_liquidation_pct=0) == compile_draft(
        edited(
            "bot",
            isolated_margin=None,
            require_stop_loss={},
            leverage_cap={"max_centi_x": 200},
            total_exposure_cap={"max_usd_micro": 900_000_000},
            daily_loss_cap={"max_usd_micro": 90_000_000},
        )
    )
    assert compiled(registry, **bot, isolated_margin=True, max_leverage=2) == compile_draft(
        edited("bot", leverage_cap={"max_centi_x": 200}, leverage_setting_cap={"max_x": 2})
    )


def test_isolated_margin_admits_isolated_only_markets(registry):
    config = {"allowed_markets": ["SIMISO"], "isolated_margin": True, "sub_account": BUILDER}
    draft = source_of(config, registry).draft
    assert compile_draft(draft) == compile_draft(
        edited(
            "perps-agent",
            allowed_assets={"assets": [ref(188)]},
            margin_mode=None,
            isolated_margin={},
            sub_account={"address": BUILDER},
        )
    )
    assert review(draft, registry=registry)["summary"]["warnings"][1:] == []
    assert registry.list_markets("SIMISO")["markets"][0]["isolated_only"]


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        (
            "BTC",
            ["BTC-PERP", "BTCUSDT", "btc/usdc:usdc", "BTC-USDT-SWAP", "BTCUSDT.P", "xyz:BTC", " BTC", "btcc"],
        ),
        ("xyz:TSLA", ["TSLA", "tsla-usd", "TSLA-PERP", "abc:TSLA", "xyz:TSLA/USDC", "xyz:TSLAA"]),
    ],
)
def test_another_spelling_of_a_market_is_refused_with_the_venues(registry, meant, spellings):
    for spelling in spellings:
        with pytest.raises(Fault, match=f"is not a Hyperliquid perpetual; did you mean {meant}\\?$"):
            registry.resolve(spelling)


def test_a_name_is_still_called_wrong_when_no_suggestion_can_be_read():
    with VenueServer(Venue()) as server:
        server.venue.set_outage(["perpDexs"])
        with pytest.raises(Fault, match="is not a Hyperliquid perpetual"):
            Registry(server.url).resolve("TSLA")


def test_a_template_on_testnet_takes_testnets_ids():
    draft = load_draft("cautious", Registry(Venue(testnet=True).info, testnet=True))
    assert draft["constraints"][6]["assets"] == [ref(3, "hyperliquid_testnet"), ref(4, "hyperliquid_testnet")]


def test_the_review_warns_of_assets_that_cannot_be_traded(registry):
    draft = edited(allowed_assets={"assets": [ref(index) for index in (188, 9_000, 10_001, 110_001)]})
    summary = review(draft, registry=registry)["summary"]
    assert "xyz:TSLA (asset 110001)" in summary["allowed"][2]
    assert summary["warnings"][1:] == [
        "No open can be signed in SIMISO (asset 188): it is isolated-only.",
        "No open can be signed in asset 9000: it does not exist.",
        "No open can be signed in asset 10001: it is a spot market.",
    ]


@pytest.mark.parametrize("assets", [[ref(0), ref(6)], "any"])
def test_the_review_warns_of_a_tick_wider_than_the_exit_band(assets):
    venue = Venue()
    venue.set_mark("SIM6", "0.005")  # A tick of 0.0001.

    def warnings(name, **changes):
        draft = edited(name, allowed_assets={"assets": assets}, **changes)
        return review(draft, registry=Registry(venue.info))["summary"]["warnings"][1:]

    assert warnings("balanced") == [
        "The agent may be unable to close SIM6 (asset 6): one tick is 2% of its price, and an exit must stay"
        " within 0.4%. Widen the exit_allowance, or leave that market out."
    ]
    assert warnings("perps-agent") == []
    assert len(warnings("perps-agent", exit_allowance={"max_slippage_bps": 199})) == 1


def every_market(registry, query="", limit=7):
    markets, cursor = [], 0
    while cursor is not None:
        page = registry.list_markets(query, cursor=cursor, limit=limit)
        assert len(page["markets"]) <= limit
        markets, cursor = markets + page["markets"], page["next_cursor"]
    return markets


def test_paging_lists_each_market_once_with_a_ref_or_a_reason(monkeypatch):
    venue = Venue()
    registry = Registry(venue.info)
    markets = every_market(registry)
    assert [market["asset"] for market in markets] == [*range(192), *range(110_000, 110_005), 120_000]
    assert all(market["asset"] == venue.asset_id(market["name"]) for market in markets)
    assert all(market["asset_ref"] == ref(market["asset"]) for market in markets if market["supported"])
    assert (markets[-1]["asset_ref"], markets[-1]["unsupported"]) == (None, "flx:OIL has non-USDC collateral")
    assert venue.request_counts() == {"perpDexs": 1, "metaAndAssetCtxs": 3}
    monkeypatch.setattr("pakt.drafting.registry._DEXES_PER_PAGE", 1)
    assert every_market(registry, limit=500) == markets


def test_queries(registry):
    assert [market["name"] for market in every_market(registry, "tsla")] == ["xyz:TSLA"]
    assert [market["name"] for market in every_market(registry, "BTC-USD")] == ["BTC"]
    assert len(every_market(registry, "xyz:")) == 5


@pytest.mark.skipif(not RECORDINGS.exists(), reason="the Hyperliquid recordings are absent")
def test_on_the_real_listings(tmp_path):
    for name, recording in {
        "perpDexs": "perpDexs_2026-06",
        "metaAndAssetCtxs": "metaAndAssetCtxs_2026-02-06",
        "metaAndAssetCtxs.xyz": "metaAndAssetCtxs_xyz_2026-02-06",
    }.items():
        (tmp_path / f"{name}.json").symlink_to(RECORDINGS / f"{recording}.json")
    registry = Registry(Venue(data_dir=tmp_path).info)
    assert {asset: registry.market(asset).name for asset in WELL_KNOWN[1]} == WELL_KNOWN[1]
    assert registry.resolve("KPEPE-USD").name == "kPEPE"
    assert registry.resolve("xyz:TSLA").asset == 110_001
    for asked, meant in {"PEPE": "kPEPE", "1000PEPEUSDT": "kPEPE", "KAITO-PERP": "KAITO"}.items():
        with pytest.raises(Fault, match=f"did you mean {meant}\\?"):
            registry.resolve(asked)
    assert registry.resolve("MATIC").unsupported == "is delisted"
    assert not any(
        "unusable" in (market["unsupported"] or "") for market in every_market(registry, limit=500)
    )
