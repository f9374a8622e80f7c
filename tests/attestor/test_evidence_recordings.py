"""The evidence service on real replies of the venue, whole and damaged."""

import json
import math
from decimal import Decimal
from pathlib import Path

import pytest

from pakt_attestor.hyperliquid import HyperliquidSource
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.hyperliquid_pb2 import TRIGGER_STOP_MARKET, TRIGGER_TAKE_PROFIT
from tests.attestor.test_evidence import MAINNET, START, Asker, account, market

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "hyperliquid"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the venue's recordings are absent")


def load(name):
    return json.loads((DATA / f"{name}.json").read_text())


@pytest.fixture
def replies():
    return {
        "metaAndAssetCtxs": load("metaAndAssetCtxs_2026-02-06"),
        "metaAndAssetCtxs.xyz": load("metaAndAssetCtxs_xyz_2026-02-06"),
        "perpDexs": load("perpDexs_2026-06")[:2],
        "clearinghouseState": load("clearinghouseState_isolated_2025-08-06"),
        "clearinghouseState.xyz": load("clearinghouseState_standard_flat_2026-10-08"),
        "spotClearinghouseState": load("spotClearinghouseState_unified_2026-10-08"),
        "frontendOpenOrders": load("frontendOpenOrders_tpsl_2023-11"),
        "activeAssetData": load("activeAssetData_testnet_2025-08-23"),
        "userFees": load("userFees_2026-10"),
        "userAbstraction": "default",
    }


def asker(replies):
    def transport(request):
        return replies[f"{request['type']}.{request.get('dex', '')}".rstrip(".")]

    return Asker(HyperliquidSource({MAINNET: transport}, clock=lambda: START))


@pytest.mark.parametrize(("name", "first"), [("metaAndAssetCtxs", 0), ("metaAndAssetCtxs.xyz", 110_000)])
def test_every_recorded_market(replies, name, first):
    meta, contexts = replies[name]
    service = asker(replies)
    for slot, (entry, context) in enumerate(zip(meta["universe"], contexts, strict=True)):
        facts = service.facts(market(first + slot))
        assert (facts.name, facts.size_decimals) == (entry["name"], entry["szDecimals"])
        assert facts.mark_e8 == Decimal(context["markPx"]) * 10**8
        assert abs(facts.funding_nano_per_hour) == math.ceil(abs(Decimal(context["funding"])) * 10**9)
        assert (facts.funding_nano_per_hour < 0) == (Decimal(context["funding"]) < 0)
        assert bool(facts.unsupported) == bool(entry.get("isDelisted") or entry.get("onlyIsolated"))
        assert facts.tiers[0].max_leverage == entry["maxLeverage"]


def test_tiers_come_from_the_tables_or_else_from_max_leverage(replies):
    def tiers():
        return [
            (tier.lower_bound_usd_micro, tier.max_leverage) for tier in asker(replies).facts(market()).tiers
        ]

    assert tiers() == [(0, 40), (150_000_000 * 10**6, 20)]
    del replies["metaAndAssetCtxs"][0]["marginTables"]
    assert tiers() == [(0, 40)]


@pytest.mark.parametrize(
    ("of_dex", "of_asset", "growth", "scale"),
    [
        ("1.0", None, None, 2_000_000),
        ("1.0", None, "enabled", 200_000),
        ("0.1111", None, None, 1_111_100),
        ("1.0", "3.0", None, 6_000_000),
        (None, None, "enabled", 6_000_000),
    ],
)
def test_fee_scale(replies, of_dex, of_asset, growth, scale):
    replies["perpDexs"][1]["deployerFeeScale"] = of_dex
    replies["metaAndAssetCtxs.xyz"][0]["universe"][0] |= {"deployerFeeScale": of_asset, "growthMode": growth}
    assert asker(replies).facts(market(110_000)).fee_scale_micro == scale


def test_a_late_meta_with_cross_hip3_assets(replies):
    replies["metaAndAssetCtxs.xyz"] = [
        load("meta_xyz_first6_late2026"),
        replies["metaAndAssetCtxs.xyz"][1][:6],
    ]
    markets = [asker(replies).facts(market(asset)) for asset in (110_001, 110_003, 110_004)]
    assert [(facts.unsupported, facts.fee_scale_micro) for facts in markets] == [
        ("", 200_000),
        ("", 2_000_000),
        ("is isolated-only", 200_000),
    ]


def test_34_positions_lose_their_float_noise(replies):
    state = replies["clearinghouseState"] = load("clearinghouseState_cross_34pos_2026-06")
    universe = replies["metaAndAssetCtxs"][0]["universe"]
    facts = asker(replies).facts(account())
    assert (len(facts.positions), facts.positions_time_ms) == (34, state["time"])
    for position, recorded in zip(facts.positions, state["assetPositions"], strict=True):
        entry, recorded = universe[position.asset], recorded["position"]
        assert entry["name"] == recorded["coin"]
        assert position.size_e8 == round(Decimal(recorded["szi"]), entry["szDecimals"]) * 10**8
        assert position.value_usd_micro == round(Decimal(recorded["positionValue"]) * 10**6)


def test_an_isolated_position_fees_and_inactive_children(replies):
    replies["userFees"]["activeReferralDiscount"] = "0.04"
    replies["frontendOpenOrders"] += [{"coin": "@107"}, {"coin": "PURR/USDC"}]
    facts = asker(replies).facts(account())
    [held] = facts.positions
    assert (held.isolated, held.isolated_margin_usd_micro, held.leverage) == (True, 7_525_754, 10)
    assert (facts.dexes[0].cross_equity_usd_micro, facts.taker_rate_e8) == (75_781_884, 32_640)
    assert [(order.trigger, order.trigger_price_e8, order.inactive) for order in facts.orders] == [
        (0, 0, False),
        (TRIGGER_STOP_MARKET, 999_500_000, True),
        (TRIGGER_TAKE_PROFIT, 1_000_400_000, True),
    ]
    del replies["frontendOpenOrders"][2]
    assert [order.inactive for order in asker(replies).facts(account()).orders] == [False, False]


def test_a_unified_account(replies):
    replies |= {
        "userAbstraction": "unifiedAccount",
        "clearinghouseState": load("clearinghouseState_unified_2026-10-08"),
        "clearinghouseState.xyz": replies["clearinghouseState.xyz"] | {"time": 1791480973790},
    }
    facts = asker(replies).facts(account())
    assert (facts.spot_usdc_micro, facts.positions[0].size_e8) == (1_279_260_799_878, -22 * 10**8)


def test_a_state_without_a_time_is_unusable(replies):
    replies["clearinghouseState"] = load("clearinghouseState_legacy_2023")
    assert "time is missing" in asker(replies).fault(account())


@pytest.mark.parametrize("mark", ["NaN", "-1.0", "0.0", "1e400", "9" * 19, "", "１", None, 5.0, True, []])
def test_an_odd_mark_takes_no_other_market_down(replies, mark):
    replies["metaAndAssetCtxs"][1][0]["markPx"] = mark
    service = asker(replies)
    assert "markPx" in service.fault(market(0))
    assert service.facts(market(1)).mark_e8 == 191_910_000_000
    assert service.facts(account()).positions


def places(node):
    """Every (container, key) in a reply."""
    for key, child in list(node.items() if isinstance(node, dict) else enumerate(node)):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def evidence_of(result):
    return Evidence.FromString(Signed.FromString(result.signed).payload)


def takes_no_opens(result):
    """A market keeps its mark, for exits, when the rest of its listing is damaged."""
    market = evidence_of(result).hyperliquid_market
    return "cannot be read" in market.unsupported and not market.tiers


def loses_only_exits(result, expected):
    """Damage may make a reduce-only order unknown or unlisted. It never hides an open or adds cover."""
    ours, whole = evidence_of(result).hyperliquid_account, evidence_of(expected).hyperliquid_account
    opens = [
        [(o.oid, o.size_e8, o.limit_price_e8) for o in facts.orders if not o.reduce_only]
        for facts in (ours, whole)
    ]
    added_cover = [o for o in ours.orders if o.trigger == TRIGGER_STOP_MARKET and o not in whole.orders]
    ours.ClearField("orders")
    whole.ClearField("orders")
    return ours == whole and ours.ByteSize() and opens[0] == opens[1] and not added_cover


def test_damage_anywhere_is_a_named_fault_or_changes_nothing(replies):
    replies["userAbstraction"] = "unifiedAccount"
    replies["userFees"] = {
        name: replies["userFees"][name] for name in ("userCrossRate", "activeReferralDiscount")
    }
    del replies["spotClearinghouseState"]["balances"][2:]
    for name in ("metaAndAssetCtxs", "metaAndAssetCtxs.xyz"):
        del replies[name][0]["universe"][2:], replies[name][1][2:]
    replies["metaAndAssetCtxs"][0]["universe"][1] |= {"name": "INJ", "szDecimals": 1}
    replies["clearinghouseState"]["assetPositions"][0]["position"]["coin"] = "BTC"
    replies["perpDexs"][1] = {"name": "xyz", "deployerFeeScale": "1.0"}

    def answers():
        service = asker(replies)
        return [service.ask(need)[0] for need in (market(), account(assets=[0, 1]))]

    whole = answers()
    assert all(result.signed for result in whole)
    faults = 0
    for container, key in places(replies):
        original = container[key]
        for damage in (float("nan"), {"x": []}, -(10**30), "\ud800"):
            container[key] = damage
            for result, expected in zip(answers(), whole, strict=True):
                failed = result.fault.code == "evidence_unavailable" or takes_no_opens(result)
                faults += failed
                assert failed or result.signed == expected.signed or loses_only_exits(result, expected), (
                    key,
                    damage,
                )
        container[key] = original
    assert faults > 300
