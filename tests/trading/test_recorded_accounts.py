"""Margin figures against the venue's own, on recorded accounts, through the attestor's parser."""

import json
import shutil
from decimal import ROUND_DOWN, Decimal
from fractions import Fraction

import pytest
from msgspec.structs import replace

from pakt_enclave.perps.projection import project
from pakt_enclave.venues.hyperliquid.evidence import account_query, market_query, parse_account, parse_market
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, Signed
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_simulator.inprocess import Stack
from tests.kit import SHARED, USD, balanced, minimal, needs_shared
from tests.local_sandbox import LocalSandbox
from tests.trading.actions import ask, execute, ioc, order, refused, signed

pytestmark = needs_shared
DATA = SHARED / "data/hyperliquid"
CROSS, UNIFIED, ISOLATED, FLAT = (
    "cross_34pos_2026-06",
    "unified_2026-10-08",
    "isolated_2025-08-06",
    "standard_flat_2026-10-08",
)
DOLLAR = 10**16


def venue_data(directory, name):
    """The recorded account, with the recorded markets re-marked to the moment that it was read."""
    directory.mkdir()
    state = json.loads((DATA / f"clearinghouseState_{name}.json").read_text())
    meta, contexts = json.loads((DATA / "metaAndAssetCtxs_2026-02-06.json").read_text())
    positions = {each["position"]["coin"]: each["position"] for each in state["assetPositions"]}
    for market, context in zip(meta["universe"], contexts, strict=True):
        if position := positions.get(market["name"]):
            mark = Decimal(position["positionValue"]) / abs(Decimal(position["szi"]))
            context["markPx"] = str(round(mark, 8))
            if position["maxLeverage"] != market["maxLeverage"]:  # lowered between the recordings
                market["maxLeverage"] = market["marginTableId"] = position["maxLeverage"]
    (directory / "metaAndAssetCtxs.json").write_text(json.dumps([meta, contexts]))
    (directory / "clearinghouseState.json").write_text(json.dumps(state))
    if name == UNIFIED:
        shutil.copy(DATA / f"spotClearinghouseState_{name}.json", directory / "spotClearinghouseState.json")
    return state, positions


@pytest.mark.parametrize("name", [CROSS, UNIFIED, ISOLATED, FLAT])
def test_margin_and_liquidation_prices_match_the_venues(tmp_path, name):
    state, recorded = venue_data(tmp_path / "data", name)
    stack = Stack(tmp_path, venue_data=tmp_path / "data")

    def attested(query):
        [result] = stack.attestor.GetEvidence(GetEvidenceRequest(needs=[{"query": query}])).results
        return Evidence.FromString(Signed.FromString(result.signed).payload)

    account = parse_account(
        attested(account_query(CHAIN_HYPERLIQUID_MAINNET, b"\x01" * 20, frozenset({0}), frozenset()))
    ).account
    markets = {
        asset: parse_market(attested(market_query(CHAIN_HYPERLIQUID_MAINNET, asset)))
        for asset in account.positions
    }
    pools = project(account, markets, [], [])

    def error(ours, theirs):
        return abs(Fraction(ours, DOLLAR) - Fraction(theirs))

    cross, summary = pools.cross[0], state["crossMarginSummary"]
    assert len(account.positions) == len(recorded)
    assert error(cross.exposure_e16, summary["totalNtlPos"]) <= Fraction("0.000001")
    # The venue cuts each position's margin to six places before it adds them up.
    assert error(cross.initial_e16, summary["totalMarginUsed"]) <= Fraction("0.000001") * len(recorded)
    assert error(cross.maintenance_e16, state["crossMaintenanceMarginUsed"]) <= Fraction("0.000008")
    assert error(
        cross.equity_e16, "1279260.79987858" if name == UNIFIED else summary["accountValue"]
    ) <= Fraction("0.000001")

    for asset, position in account.positions.items():
        pool, theirs = pools.isolated.get(asset, cross), recorded[markets[asset].name]
        if pool is cross:
            assert error(
                project_alone(account, markets, asset).initial_e16, theirs["marginUsed"]
            ) <= Fraction("0.000001")
        ours = Fraction(pool.liquidation_e8(pool.holdings[asset], long=position.size_e8 > 0), 10**8)
        expected = Fraction(theirs["liquidationPx"] or 0)
        # Our prices have eight places.
        assert abs(ours - expected) <= expected * Fraction("1.3e-9") + Fraction("1e-8"), theirs["coin"]


def project_alone(account, markets, asset):
    alone = replace(account, cross_equity_e16={0: 0}, positions={asset: account.positions[asset]})
    return project(alone, markets, [], []).cross[0]


def btc_buy(sandbox, usd):
    mark = sandbox.venue.mark("BTC")
    return order(
        ioc(
            size=str((usd / mark).quantize(Decimal("0.00001"), ROUND_DOWN).normalize()),
            price=str(int(mark) + 1),
        )
    )


@pytest.mark.parametrize(
    ("name", "centi_x", "equity"),
    [(CROSS, 59, 12_985_854), (UNIFIED, 188, 1_279_260), (FLAT, 13, 463)],
)
def test_the_sandbox_signs_and_refuses_on_recorded_accounts(tmp_path, name, centi_x, equity):
    venue_data(tmp_path / "data", name)
    with LocalSandbox(tmp_path / "sandbox", venue_data=tmp_path / "data") as sandbox:
        buy = btc_buy(sandbox, 60)
        execute(sandbox.trader, buy)
        assert "trade_size_cap" in ask(sandbox.trader, btc_buy(sandbox, 101)).violated

        def bounded(centi_x, equity):
            bounds = {
                "leverage_cap": {"max_centi_x": centi_x},
                "equity_floor": {"floor_usd_micro": equity * USD},
            }
            return ask(sandbox.add_trader(minimal(**bounds)), buy)

        signed(bounded(centi_x, equity))
        refused(bounded(centi_x - 1, equity + 1), "leverage_cap", "equity_floor")


def test_a_recorded_isolated_position_stops_opens_under_margin_mode(tmp_path):
    venue_data(tmp_path / "data", ISOLATED)
    with LocalSandbox(tmp_path / "sandbox", venue_data=tmp_path / "data") as sandbox:
        assert "HYPE" in refused(ask(sandbox.trader, btc_buy(sandbox, 60)), "margin_mode").message
        signed(ask(sandbox.add_trader(balanced(margin_mode=None)), btc_buy(sandbox, 60)))
