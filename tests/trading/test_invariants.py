"""Each invariant, through gRPC, signs at its limit and refuses one micro-dollar past it.

The order is $60 of BTC at the mark, whose taker fee is $0.027.
"""

from decimal import Decimal

import pytest

from pakt import Fault
from pakt_enclave.constraints.invariants import EquityFloor
from tests.kit import BTC, ETH, USD, asset, balanced, minimal
from tests.trading.actions import ask, execute, ioc, order, refused, signed

FEE, STEP = Decimal("0.027"), Decimal("0.000001")
BUY = order(ioc())
TSLA = 110_001


def needs_exactly(sandbox, trader, equity, kind, action=BUY, dex=""):
    sandbox.venue.set_equity(trader.user, equity - STEP, dex)
    refused(ask(trader, action), kind)
    sandbox.venue.set_equity(trader.user, equity, dex)
    signed(ask(trader, action))


@pytest.mark.parametrize("mode", ["default", "unifiedAccount"])
@pytest.mark.parametrize(
    ("kind", "fields", "equity_after_fee"),
    [
        ("leverage_cap", {"max_centi_x": 300}, "20"),
        ("liquidity_reserve", {"min_bps": 2000}, "7.5"),  # $6 of margin at 10×
        ("health_floor", {"min_bps": 11500}, "0.8625"),  # $0.75 of maintenance at 40×
        ("equity_floor", {"floor_usd_micro": 50 * USD}, "50"),
        ("liquidation_distance", {"min_bps": 500}, "3.7125"),  # a $3 move, and 1.25% of $57
    ],
)
def test_invariant(sandbox, mode, kind, fields, equity_after_fee):
    trader = sandbox.add_trader(minimal(**{kind: fields}))
    sandbox.venue.set_account_mode(trader.user, mode)
    needs_exactly(sandbox, trader, Decimal(equity_after_fee) + FEE, kind)


def test_a_shorts_liquidation_distance(sandbox):
    trader = sandbox.add_trader(minimal(liquidation_distance={"min_bps": 500}))
    needs_exactly(sandbox, trader, Decimal("3.7875") + FEE, "liquidation_distance", order(ioc(buy=False)))


def test_no_equity_refuses_every_open(sandbox):
    needs_exactly(sandbox, sandbox.add_trader(minimal()), FEE + STEP, "positive_equity")


def test_a_limit_worse_than_the_mark_costs_equity(sandbox):
    trader = sandbox.add_trader(minimal(equity_floor={"floor_usd_micro": 50 * USD}))
    needs_exactly(
        sandbox, trader, Decimal("50.2") + FEE, "equity_floor", order(ioc(price="59800", buy=False))
    )


def test_an_open_against_the_position_assumes_that_the_position_is_closed_first(sandbox):
    trader = sandbox.add_trader(minimal(total_exposure_cap={"max_usd_micro": 120 * USD}))
    sandbox.venue.set_position(trader.user, "BTC", "0.001")
    assert (
        refused(ask(trader, order(ioc(size="0.00201", buy=False))), "total_exposure_cap").actual
        == "120600000"
    )
    signed(ask(trader, order(ioc(size="0.002", buy=False))))


def test_resting_orders_count(sandbox):
    trader = sandbox.add_trader(minimal(total_exposure_cap={"max_usd_micro": 90 * USD}))
    sandbox.venue.rest_order(trader.user, "ETH", True, "0.01", 2000)
    refused(ask(trader, order(ioc(size="0.00101"))), "total_exposure_cap")
    signed(ask(trader, BUY))


def test_a_standard_account_has_a_pool_for_each_dex(sandbox):
    assets = {"assets": [asset(BTC), asset(TSLA)]}
    trader = sandbox.add_trader(minimal(allowed_assets=assets, leverage_cap={"max_centi_x": 100}))
    sandbox.venue.set_mark("xyz:TSLA", 400)
    tsla = order(ioc(TSLA, "0.1", "400"))
    refused(ask(trader, tsla), "leverage_cap", "positive_equity")
    sandbox.venue.fund(trader.user, 41, "xyz")
    execute(trader, tsla)
    signed(ask(trader, BUY))


def test_a_unified_account_counts_positions_on_dexes_that_the_pakt_never_names(sandbox):
    trader = sandbox.add_trader(minimal(leverage_cap={"max_centi_x": 100}))
    sandbox.venue.set_account_mode(trader.user, "unifiedAccount")
    sandbox.venue.set_mark("xyz:TSLA", 400)
    sandbox.venue.set_position(trader.user, "xyz:TSLA", 1)
    needs_exactly(sandbox, trader, 460 + FEE, "leverage_cap")


@pytest.mark.parametrize("mode", ["portfolioMargin", "dexAbstraction"])
def test_other_account_modes_fail_closed_but_can_exit(sandbox, mode):
    trader = sandbox.add_trader("balanced")
    sandbox.venue.set_account_mode(trader.user, mode)
    with pytest.raises(Fault, match=f"unsupported_account_mode.*{mode}"):
        ask(trader, BUY)
    signed(ask(trader, order(ioc(buy=False, reduce=True))))


def test_margin_mode(sandbox):
    strict, lax = sandbox.add_trader("balanced"), sandbox.add_trader(balanced(margin_mode=None))
    for trader in (strict, lax):
        signed(ask(trader, BUY))
        sandbox.venue.set_position(trader.user, "PAXG", "0.01", isolated=True)
    assert "PAXG" in refused(ask(strict, BUY), "margin_mode").message
    signed(ask(lax, BUY))
    sandbox.venue.set_leverage(lax.user, "ETH", 5, cross=False)
    assert "ETH" in refused(ask(lax, order(ioc(ETH, "0.01", "3000"))), "margin_mode").message


def test_a_reservation_holds_until_the_account_is_read_after_its_expiry(sandbox):
    trader = sandbox.add_trader(minimal(total_exposure_cap={"max_usd_micro": 100 * USD}))
    first = signed(ask(trader, BUY))
    trader.account.record_completion(first.receipt_id, event="open", result="never submitted")
    result = ask(trader, BUY)
    refused(result, "total_exposure_cap")
    assert 0 < result.outcome.retry_after_ms <= 17_001
    assert trader.account.context().context.live_reservations == 1
    sandbox.clock.advance(result.outcome.retry_after_ms / 1000)
    signed(ask(trader, BUY))


def test_live_reservations_are_bounded_and_never_block_an_exit(sandbox):
    trader = sandbox.add_trader(minimal())
    small = ioc(size="0.00001")
    for count in [10] * 25 + [6]:
        signed(ask(trader, order(*[small] * count), lifetime_ms=600_000))
    result = ask(trader, order(small))
    assert refused(result, "reservation_limit").actual == "257"
    assert result.outcome.retry_after_ms
    signed(ask(trader, order(ioc(buy=False, reduce=True))))


def test_context_reports_headroom_with_reservations(sandbox):
    trader = sandbox.add_trader(balanced(total_exposure_cap={"max_usd_micro": 100 * USD}))
    signed(ask(trader, BUY))
    context = trader.account.context().context
    gauges = {gauge.kind: (gauge.remaining, gauge.used_bps) for gauge in context.headroom}
    assert gauges["total_exposure_cap"] == ("40000000", 6000)
    assert gauges["rate_limit"] == ("9", 1000)
    assert gauges["equity_floor"][0] == "949973000"
    assert context.pakt_root == trader.root
    assert [(m.name, m.mark, m.min_price, m.max_price) for m in context.markets] == [
        ("BTC", "60000", "59760", "60240"),
        ("ETH", "3000", "2988", "3012"),
        ("PAXG", "4470", "4452.2", "4487.8"),
    ]


@pytest.mark.parametrize(
    ("equity", "floor", "says"),
    [
        (2_016_515_000, 800 * USD, "$2,016.51, and the floor is $800"),
        (800 * USD - 1, 800 * USD, "$799.99, and the floor is $800"),
        (800 * USD + 1, 800 * USD, "$800, and the floor is $800"),
        (800_007_000, 800_005_000, "$800.007, and the floor is $800.005"),
        (-1, USD, "-$0.01, and the floor is $1"),
    ],
)
def test_equity_reads_in_whole_cents_on_its_true_side_of_the_floor(equity, floor, says):
    assert EquityFloor(floor_usd_micro=floor).finding(equity) == f"equity after fees comes to {says}"
