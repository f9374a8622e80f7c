"""Isolated margin, against the simulated venue's own arithmetic."""

from decimal import Decimal

import pytest

from pakt import drafting
from pakt_proto.faults import Fault
from tests.kit import BTC, ETH, USD, minimal
from tests.trading.actions import (
    ask,
    execute,
    ioc,
    isolate,
    limit,
    move_margin,
    open_with_stop,
    order,
    refused,
    set_leverage,
    signed,
    trigger,
)
from tests.trading.production import Bot, production

ISOLATED = {"isolated_margin": {}, "leverage_setting_cap": {"max_x": 40}}
BUY = order(ioc(size="0.01"))
DISTANCE = "liquidation_distance"


@pytest.fixture
def stack(tmp_path):
    return production(tmp_path, weight_per_minute=None)


@pytest.fixture(params=["default", "unifiedAccount"])
def isolated(stack, request):
    """Makes a bot whose BTC is set to isolated margin."""

    def make(leverage, deposit=1000, **constraints):
        bot = Bot(stack, minimal(**ISOLATED, **constraints), deposit)
        stack.venue.set_account_mode(bot.user, request.param)
        stack.venue.set_leverage(bot.user, "BTC", leverage, cross=False)
        return bot

    return make


@pytest.mark.parametrize("buy", [True, False])
def test_the_projected_liquidation_is_the_venues(isolated, buy):
    action = order(ioc(size="0.01", buy=buy))
    bot = isolated(10)
    bot.execute(action)
    distance_bps = int(abs(bot.venue.liquidation_price(bot.user, "BTC") - 60_000) / 6)
    isolated(10, liquidation_distance={"min_bps": distance_bps - 5}).signs(action)
    outcome = isolated(10, liquidation_distance={"min_bps": distance_bps + 1}).refuses(action, DISTANCE)
    assert outcome.reason.startswith("On BTC's isolated margin, liquidation comes within")


def test_a_crossing_offer_is_margined_at_its_limit(isolated):
    action = order(limit(size="0.01", price="59800", buy=False))
    resting = {"max_orders": 5}
    bot = isolated(2, resting_orders=resting)
    bot.venue.set_fill(1, at_limit=True)
    bot.execute(action)
    distance_bps = int((bot.venue.liquidation_price(bot.user, "BTC") - 60_000) / 6)
    bot = isolated(2, resting_orders=resting, liquidation_distance={"min_bps": distance_bps + 1})
    bot.refuses(action, DISTANCE)


def test_a_hoarded_long_lends_a_short_no_margin(isolated):
    bot = isolated(10, protective_orders={"max_slippage_bps": 500}, require_stop_loss={})
    bot.signs(open_with_stop(size="0.01"))
    stop = trigger("70000", size="0.001", buy=True)
    outcome = bot.refuses(order(ioc(buy=False), stop, grouping="normalTpsl"), "require_stop_loss")
    assert "beyond liquidation, at $65,1" in outcome.reason


def test_it_is_part_of_the_account_for_leverage_exposure_and_loss(isolated):
    limits = {
        "leverage_cap": {"max_centi_x": 100},
        "total_exposure_cap": {"max_usd_micro": 1000 * USD},
        "equity_floor": {"floor_usd_micro": 990 * USD},
        "daily_loss_cap": {"max_usd_micro": 10 * USD},
    }
    bot = isolated(2, **limits)
    bot.execute(BUY)
    bot.wait(5)
    bot.refuses(order(ioc(ETH, "0.14", "3000")), "leverage_cap", "total_exposure_cap")
    bot.venue.set_mark("BTC", 59_000)
    bot.wait(5)
    bot.refuses(order(ioc(ETH, "0.01", "3000")), "equity_floor", "daily_loss_cap")
    bot.venue.set_mark("BTC", 60_000)


def test_margin_that_leaves_the_cross_pool_no_longer_backs_it(isolated):
    bot = isolated(1, health_floor={"min_bps": 100_000})
    bot.venue.set_position(bot.user, "ETH", "1")
    maintenance = Decimal(3000) / 50
    assert 1000 - 600 < 10 * maintenance < 1000 - 300
    bot.refuses(BUY, "health_floor")
    bot.execute(order(ioc(size="0.005")))
    bot.wait(5)
    bot.signs(move_margin(60))
    bot.refuses(move_margin(60), "health_floor")


def test_isolated_margin_counts_as_tied_up(isolated):
    bot = isolated(1, liquidity_reserve={"min_bps": 5000})
    bot.refuses(BUY, "liquidity_reserve")
    bot.signs(order(ioc(size="0.008")))


def test_spare_margin_does_not_carry_a_new_open_or_a_removal(isolated):
    """Close the position first, and only the least margin is left."""
    bot = isolated(20, liquidation_distance={"min_bps": 1000})
    bot.venue.set_position(bot.user, "BTC", "0.01", isolated=True)
    bot.execute(move_margin(300))
    bot.wait(5)
    assert bot.venue.liquidation_price(bot.user, "BTC") < 30_000
    bot.refuses(order(ioc()), DISTANCE)
    bot.refuses(move_margin(-1), DISTANCE)
    bot.execute(isolate(5))
    bot.wait(5)
    bot.execute(move_margin(-100))


def test_a_live_change_of_setting_weighs_on_an_open_and_the_reverse(stack):
    draft = minimal(**ISOLATED, liquidation_distance={"min_bps": 1000})
    first, second = Bot(stack, draft), Bot(stack, draft)
    first.signs(isolate(20))
    first.refuses(BUY, DISTANCE)
    second.signs(BUY)
    second.refuses(isolate(20), DISTANCE)
    second.signs(isolate(5))


def test_a_change_to_cross_is_judged_on_the_pool_that_it_joins(isolated):
    bot = isolated(2, health_floor={"min_bps": 180_000})
    bot.venue.set_position(bot.user, "ETH", "0.6")
    bot.signs(BUY)
    bot.refuses(set_leverage(2), "health_floor")


def test_a_required_stop_must_come_before_the_isolated_liquidation(isolated):
    bot = isolated(20, protective_orders={"max_slippage_bps": 500}, require_stop_loss={})
    assert "beyond liquidation" in bot.refuses(open_with_stop("0.01", "57000"), "require_stop_loss").reason
    bot.signs(open_with_stop("0.01", "58500"))
    bot.refuses(isolate(40), "require_stop_loss")


def test_an_isolated_only_market_can_be_traded(stack):
    stack.venue.set_isolated_only("BTC")
    bot = Bot(stack, minimal(**ISOLATED))
    [market] = bot.context(BTC).markets
    assert market.isolated_only and market.min_price and not market.unsupported
    bot.refuses(set_leverage(3), "venue_rule")
    bot.execute(isolate(3))
    bot.execute(BUY)


def test_a_later_pakt_without_it_waits_for_a_live_change_of_mode(sandbox):
    trader = sandbox.add_trader(minimal(**ISOLATED))
    signed(ask(trader, isolate(3)))
    trader.activate(minimal())
    refused(ask(trader, order(ioc())), "margin_mode")


def test_it_excludes_margin_mode():
    with pytest.raises(Fault, match="margin_mode: it forbids what isolated_margin allows"):
        drafting.compile_draft(minimal(**ISOLATED, margin_mode={"required_mode": "cross"}))


def test_a_later_pakt_without_it_counts_a_resting_opens_margin_and_calls_it_no_loss(sandbox):
    trader = sandbox.add_trader(minimal(**ISOLATED, resting_orders={"max_orders": 5}))
    sandbox.venue.set_leverage(trader.user, "BTC", 1, cross=False)
    execute(trader, order(limit(size="0.015")))
    sandbox.clock.advance(120)
    limits = {"liquidation_distance": {"min_bps": 5000}, "daily_loss_cap": {"max_usd_micro": 100 * USD}}
    trader.activate(minimal(**limits))
    refused(ask(trader, order(ioc(ETH, "0.3", "3000"))), DISTANCE)


@pytest.mark.parametrize("held", [move_margin(900), order(ioc(size="0.015"))], ids=["top-up", "open"])
def test_a_later_pakt_without_it_counts_margin_that_may_still_leave(sandbox, held):
    trader = sandbox.add_trader(minimal(**ISOLATED))
    sandbox.venue.set_leverage(trader.user, "BTC", 1, cross=False)
    signed(ask(trader, held))
    trader.activate(minimal(liquidation_distance={"min_bps": 5000}))
    refused(ask(trader, order(ioc(ETH, "0.3", "3000"))), DISTANCE)
