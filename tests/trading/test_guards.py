"""Each guard signs at its limit and refuses one step past it."""

import pytest

from pakt import Fault
from pakt_simulator.trader import leg
from tests.kit import BTC, ETH, PAXG, USD, asset, balanced, minimal
from tests.trading.actions import ask, execute, ioc, order, refused, signed

EXIT = order(ioc(buy=False, reduce=True))


def test_allowed_assets(sandbox):
    trader = sandbox.add_trader("balanced")
    signed(ask(trader, order(ioc(PAXG, "0.01", "4470"))))
    sandbox.venue.set_mark("SOL", 100)
    assert refused(ask(trader, order(ioc(5, "0.5", "100"))), "allowed_assets").actual == "asset 5"


@pytest.mark.parametrize("unknown", [9_999, 10_001, 100_000_001, 2**32 - 1])
def test_an_asset_that_is_neither_allowed_nor_a_market_is_refused(sandbox, unknown):
    refused(ask(sandbox.add_trader("balanced"), order(ioc(unknown))), "allowed_assets")


def test_any_asset_allows_perpetuals_but_fails_closed_on_the_rest(sandbox):
    trader = sandbox.add_trader(minimal(allowed_assets={"assets": "any"}))
    sandbox.venue.set_mark("SOL", 100)
    signed(ask(trader, order(ioc(5, "0.5", "100"))))
    for coin, why in [("SIMISO", "isolated-only"), ("xyz:HOOD", "isolated-only"), ("flx:OIL", "non-USDC")]:
        with pytest.raises(Fault, match=f"unsupported_market_metadata.*{why}"):
            ask(trader, order(ioc(sandbox.venue.asset_id(coin))))
    with pytest.raises(Fault, match=r"unsupported_market_metadata.*spot"):
        ask(trader, order(ioc(10_001)))


def test_trade_size_cap(sandbox):
    trader = sandbox.add_trader(minimal(trade_size_cap={"max_usd_micro": 60 * USD}))
    signed(ask(trader, order(ioc(size="0.001"))))
    result = ask(trader, order(ioc(size="0.00101")))
    violation = refused(result, "trade_size_cap")
    assert (violation.limit, violation.actual) == ("60000000", "60600000")
    assert result.reason == "The order is worth $60.60, and the cap is $60."
    assert not result.outcome.retry_after_ms


def test_trade_size_cap_sums_legs_and_values_each_at_the_higher_of_limit_and_mark(sandbox):
    trader = sandbox.add_trader(minimal(trade_size_cap={"max_usd_micro": 60 * USD - 1}))
    assert (
        refused(ask(trader, order(ioc(size="0.0005"), ioc(ETH, "0.01", "3000"))), "trade_size_cap").actual
        == "60000000"
    )
    assert refused(ask(trader, order(ioc(price="59800", buy=False))), "trade_size_cap").actual == "60000000"
    assert refused(ask(trader, order(ioc(price="60200"))), "trade_size_cap").actual == "60200000"


def test_a_scoped_cap_applies_to_its_asset_on_top_of_the_unscoped_one(sandbox):
    scoped = {"kind": "trade_size_cap", "max_usd_micro": 30 * USD, "scope": asset(ETH)}
    trader = sandbox.add_trader(minimal(scoped, trade_size_cap={"max_usd_micro": 90 * USD}))
    signed(ask(trader, order(ioc(), ioc(ETH, "0.01", "3000"))))
    assert refused(ask(trader, order(ioc(ETH, "0.0101", "3000"))), "trade_size_cap").limit == "30000000"
    assert (
        refused(ask(trader, order(ioc(size="0.00101"), ioc(ETH, "0.01", "3000"))), "trade_size_cap").limit
        == "90000000"
    )


@pytest.mark.parametrize("buy", [True, False])
def test_collar(sandbox, buy):
    trader = sandbox.add_trader("balanced")
    signed(ask(trader, order(ioc(price="60240", buy=buy))))
    signed(ask(trader, order(ioc(price="59760", buy=buy))))
    assert (
        refused(ask(trader, order(ioc(price="60241", buy=buy))), "effective_rate_collar").limit == "1004000"
    )
    assert refused(ask(trader, order(ioc(price="59759", buy=buy))), "effective_rate_collar").limit == "996000"


def test_scoped_collar(sandbox):
    narrow = {
        "kind": "effective_rate_collar",
        "min_rate_micro": 999_000,
        "max_rate_micro": 1_001_000,
        "scope": asset(BTC),
    }
    trader = sandbox.add_trader(minimal(narrow))
    signed(ask(trader, order(ioc(price="60060"), ioc(ETH, "0.01", "3012"))))
    refused(ask(trader, order(ioc(price="60061"))), "effective_rate_collar")
    [btc] = trader.account.context([BTC]).context.markets
    assert (btc.min_price, btc.max_price) == ("59940", "60060")


def test_rate_limit_counts_signed_legs_and_frees_them_ten_seconds_late(sandbox):
    trader = sandbox.add_trader(minimal(rate_limit={"max_actions": 3}))
    first = trader.action(order(ioc(), ioc()))
    signed(trader.propose(first))
    signed(trader.propose(first))
    refused(ask(trader, order(ioc(), ioc())), "rate_limit")
    signed(ask(trader, order(ioc())))
    result = ask(trader, order(ioc()))
    assert refused(result, "rate_limit").actual == "4"
    assert 60_000 < result.outcome.retry_after_ms <= 70_000

    sandbox.clock.advance(61)
    result = ask(trader, order(ioc()))
    refused(result, "rate_limit")
    sandbox.clock.advance(result.outcome.retry_after_ms / 1000)
    signed(ask(trader, order(ioc())))


def test_exit_allowance_has_its_own_collar_and_budget_and_no_size_cap(sandbox):
    allowance = {"max_slippage_bps": 100, "max_actions": 2}
    trader = sandbox.add_trader(balanced(exit_allowance=allowance, rate_limit={"max_actions": 1}))
    signed(ask(trader, order(ioc())))
    signed(ask(trader, order(ioc(size="1", price="59400", buy=False, reduce=True))))
    refused(ask(trader, order(ioc(price="59399", buy=False, reduce=True))), "exit_allowance")
    signed(ask(trader, EXIT))
    assert refused(ask(trader, EXIT), "exit_allowance").actual == "3"


def test_without_an_allowance_exits_keep_to_the_guards(sandbox):
    trader = sandbox.add_trader("balanced")
    refused(ask(trader, order(ioc(size="0.002", buy=False, reduce=True))), "trade_size_cap")


def test_one_opening_leg_forfeits_the_exit_allowance(sandbox):
    trader = sandbox.add_trader(balanced(exit_allowance={"max_slippage_bps": 100, "max_actions": 9}))
    refused(ask(trader, order(ioc(size="1", buy=False, reduce=True), ioc())), "trade_size_cap")


def test_an_exit_works_under_the_floor_and_while_the_account_cannot_be_read(sandbox):
    trader = sandbox.add_trader("balanced")
    execute(trader, order(ioc()))
    sandbox.venue.set_equity(trader.user, 45)
    refused(ask(trader, order(ioc(size="0.0002"))), "equity_floor")
    sandbox.venue.set_outage(["userAbstraction", "frontendOpenOrders", "userFees"])
    try:
        with pytest.raises(Fault, match="evidence_unavailable"):
            ask(trader, order(ioc()))
        assert "evidence_unavailable" in trader.account.context().context.account_unavailable
        execute(trader, EXIT)
    finally:
        sandbox.venue.set_outage(None)
    assert sandbox.venue.position(trader.user, "BTC") == 0


def test_collateral_movement_is_inert(sandbox):
    signed(ask(sandbox.add_trader(minimal(collateral_movement={"max_out_usd_micro": 0})), order(ioc())))


def test_expiry_is_bounded_by_valid_until_exactly(sandbox):
    until = sandbox.clock() // 1000 + 600
    trader = sandbox.add_trader({**minimal(), "valid_until": until})

    def expiring(at_ms):
        return trader.propose({**trader.action(order(ioc())), "expires_after_ms": at_ms})

    signed(expiring(until * 1000))
    assert refused(expiring(until * 1000 + 1), "expiry_config").limit == str(until * 1000)
    sandbox.clock.advance(601)
    assert "the Pakt ended" in refused(ask(trader, EXIT), "expiry_config").message


def test_expiry_is_bounded_by_delta_from_the_receipts_time(sandbox):
    trader = sandbox.add_trader("balanced")
    signed(ask(trader, order(ioc()), lifetime_ms=1_200_000))
    result = ask(trader, order(ioc()), lifetime_ms=1_260_000)
    decided_ms = trader.account.receipt(result.receipt_id).receipt.time_ms
    assert refused(result, "expiry_config").limit == str(decided_ms + 1_200_000)
    refused(ask(trader, order(ioc()), lifetime_ms=0), "expiry_config")


def test_heartbeat(sandbox):
    trader = sandbox.add_trader("balanced")
    try:
        sandbox.venue.set_lag_ms(15_000)
        with pytest.raises(Fault, match="evidence_unavailable"):
            ask(trader, order(ioc()))
        sandbox.venue.set_lag_ms(5_000)
        signed(ask(trader, order(ioc())))
    finally:
        sandbox.venue.set_lag_ms(0)


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        (ioc(price="60000.5"), "tick of 1"),
        (ioc(size="0.000015"), "lot of 0.00001"),
        (ioc(ETH, "0.01", "3000.05"), "tick of 0.1"),
    ],
)
def test_ticks_and_lots(sandbox, bad, says):
    assert says in refused(ask(sandbox.add_trader(minimal()), order(bad)), "venue_rule").message


def test_amounts_too_large_to_store_are_refused(sandbox):
    refused(
        ask(sandbox.add_trader(minimal()), order(ioc(size="9" * 30, buy=False, reduce=True))), "venue_rule"
    )


def test_nonces(sandbox):
    trader = sandbox.add_trader(minimal())

    def with_nonce(nonce, size="0.001", lifetime_ms=60_000):
        intent = trader.order(leg(BTC, size, 60000))
        intent["order"].update(nonce=nonce, expires_after_ms=now + lifetime_ms)
        return trader.propose(intent)

    now = sandbox.clock()
    signed(with_nonce(now + 10_000))
    assert "10 s ahead" in refused(with_nonce(now + 59_000), "venue_rule").message
    assert "later than" in refused(with_nonce(now + 9_001, lifetime_ms=9_000), "venue_rule").message
    assert "already uses" in refused(with_nonce(now + 10_000, "0.002"), "venue_rule").message
    signed(with_nonce(now - 2 * 86_400_000 + 60_000))
    assert "2 days old" in refused(with_nonce(now - 2 * 86_400_000), "venue_rule").message


def test_a_refusal_lists_everything_that_failed(sandbox):
    result = ask(sandbox.add_trader("balanced"), order(ioc(size="2", price="61000")))
    refused(
        result,
        "trade_size_cap",
        "effective_rate_collar",
        "leverage_cap",
        "liquidity_reserve",
        "health_floor",
        "equity_floor",
        "positive_equity",
    )
