"""The perpetuals agent's limits, through gRPC: each signs at its limit and refuses one step past it."""

from decimal import Decimal

import pytest

from pakt_simulator.sandbox import Sandbox
from tests.kit import BTC, ETH, USD, asset, minimal
from tests.trading.actions import ask, execute, ioc, order, refused, set_leverage, signed

BUY, SELL, EXIT = order(ioc()), order(ioc(buy=False)), order(ioc(buy=False, reduce=True))
BUILDER = "0x" + "ab" * 20


def test_allowed_sides(sandbox):
    trader = sandbox.add_trader(minimal(allowed_sides={"sides": ["long"]}))
    signed(ask(trader, BUY))
    signed(ask(trader, EXIT))
    assert refused(ask(trader, SELL), "allowed_sides").actual == "short"


def test_scoped_sides(sandbox):
    trader = sandbox.add_trader(minimal({"kind": "allowed_sides", "sides": ["long"], "scope": asset(ETH)}))
    signed(ask(trader, SELL))
    refused(ask(trader, order(ioc(ETH, "0.01", "3000", buy=False))), "allowed_sides")


def test_open_size_cap_counts_only_opening_legs(sandbox):
    trader = sandbox.add_trader(minimal(open_size_cap={"max_usd_micro": 60 * USD}))
    signed(ask(trader, order(ioc(), ioc(size="1", buy=False, reduce=True))))
    refused(ask(trader, order(ioc(size="0.00101"))), "open_size_cap")


def test_total_exposure_cap(sandbox):
    trader = sandbox.add_trader(minimal(total_exposure_cap={"max_usd_micro": 90 * USD}))
    sandbox.venue.set_position(trader.user, "ETH", "-0.01")
    refused(ask(trader, order(ioc(size="0.00101"))), "total_exposure_cap")
    signed(ask(trader, BUY))


def test_daily_cap_ignores_closes_outlives_activations_and_frees_after_a_day(sandbox):
    trader = sandbox.add_trader(minimal())
    execute(trader, BUY)
    execute(trader, EXIT)
    trader.activate(minimal(daily_open_volume_cap={"max_usd_micro": 120 * USD}))
    refused(ask(trader, order(ioc(size="0.00101"))), "daily_open_volume_cap")
    signed(ask(trader, BUY))
    sandbox.clock.advance(86_000)
    result = ask(trader, BUY)
    refused(result, "daily_open_volume_cap")
    assert 0 < result.outcome.retry_after_ms <= 410_000
    sandbox.clock.advance(result.outcome.retry_after_ms / 1000)
    signed(ask(trader, BUY))


def test_leverage_setting_cap(sandbox):
    trader = sandbox.add_trader(minimal(leverage_setting_cap={"max_x": 3}))
    assert refused(ask(trader, BUY), "leverage_setting_cap").actual == "10"
    assert refused(ask(trader, set_leverage(4)), "leverage_setting_cap").actual == "4"
    execute(trader, set_leverage(3))
    signed(ask(trader, BUY))


def test_leverage_changes_need_a_cap_for_that_asset(sandbox):
    refused(ask(sandbox.add_trader(minimal()), set_leverage(2)), "leverage_setting_cap")
    trader = sandbox.add_trader(minimal({"kind": "leverage_setting_cap", "max_x": 50, "scope": asset(ETH)}))
    refused(ask(trader, set_leverage(2)), "leverage_setting_cap")
    signed(ask(trader, set_leverage(25, ETH)))
    refused(ask(trader, set_leverage(26, ETH)), "venue_rule")


def test_a_hoarded_leverage_change_counts_at_its_worst_for_margin(sandbox):
    draft = minimal(leverage_setting_cap={"max_x": 10}, liquidity_reserve={"min_bps": 5000})
    trader = sandbox.add_trader(draft, deposit=100)
    signed(ask(trader, set_leverage(1)))
    result = ask(trader, BUY)
    refused(result, "liquidity_reserve")
    sandbox.clock.advance(result.outcome.retry_after_ms / 1000)
    execute(trader, BUY)
    refused(ask(trader, set_leverage(1)), "liquidity_reserve")


def test_a_hoarded_leverage_change_counts_against_a_later_lower_cap(sandbox):
    trader = sandbox.add_trader(minimal(leverage_setting_cap={"max_x": 20}))
    signed(ask(trader, set_leverage(20)))
    trader.activate(minimal(leverage_setting_cap={"max_x": 10}))
    assert refused(ask(trader, BUY), "leverage_setting_cap").actual == "20"


@pytest.mark.parametrize(("sign", "paying", "paid"), [(1, BUY, SELL), (-1, SELL, BUY)])
def test_funding_rate_cap(sandbox, sign, paying, paid):
    trader = sandbox.add_trader(minimal(funding_rate_cap={"max_micro_per_hour": 100}))
    sandbox.venue.set_funding("BTC", sign * Decimal("0.0001"))
    signed(ask(trader, paying))
    sandbox.venue.set_funding("BTC", sign * Decimal("0.0001000001"))
    assert refused(ask(trader, paying), "funding_rate_cap").actual == "101"
    signed(ask(trader, paid))


def test_builder_fee(sandbox):
    def paying(address, fee, leg=None):
        return order(leg or ioc(), builder={"b": address, "f": fee})

    refused(ask(sandbox.add_trader(minimal()), paying(BUILDER, 0, ioc(reduce=True))), "builder_fee")
    draft = minimal(
        builder_fee={"address": BUILDER, "max_fee_tenths_bp": 5}, equity_floor={"floor_usd_micro": 50 * USD}
    )
    trader = sandbox.add_trader(draft)
    assert "0.006%" in refused(ask(trader, paying(BUILDER, 6)), "builder_fee").message
    refused(ask(trader, paying("0x" + "cd" * 20, 5)), "builder_fee")
    sandbox.venue.approve_builder(trader.user, BUILDER, 5)
    sandbox.venue.set_equity(trader.user, "50.029999")
    refused(ask(trader, paying(BUILDER, 5)), "equity_floor")
    sandbox.venue.set_equity(trader.user, "50.03")
    execute(trader, paying(BUILDER, 5))
    assert sandbox.venue.equity(trader.user) == 50


def test_a_wallet_account_trades_its_own_funds(sandbox):
    trader = sandbox.add_trader("balanced", kind="wallet")
    execute(trader, BUY)
    assert trader.user == "0x" + trader.profile.key_address.hex()
    assert sandbox.venue.position(trader.user, "BTC") == Decimal("0.001")


def test_testnet_has_its_own_ids_and_signatures(tmp_path):
    with Sandbox(tmp_path, minimal(allowed_assets={"assets": [asset(3, "hyperliquid_testnet")]})) as testnet:
        execute(testnet.trader, order(ioc(3)))
        assert testnet.venue.position(testnet.trader.user, "BTC") == Decimal("0.001")
        assert "allowed_assets" in ask(testnet.trader, order(ioc(BTC))).violated
