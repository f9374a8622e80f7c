"""The loss caps, with production's cache and budget."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pakt_enclave.perps.equity import EquityHistory
from tests.kit import BTC, ETH, USD, asset, minimal
from tests.trading.actions import (
    cancel,
    ioc,
    limit,
    on_position,
    open_with_stop,
    order,
    set_leverage,
    trigger,
)
from tests.trading.production import Bot, production

DAY = 86_400
TRIGGERS = {"protective_orders": {"max_slippage_bps": 500}}
STOPS = {**TRIGGERS, "require_stop_loss": {}}
BUY = order(ioc())
# The taker fee, on $60.
FEE = Decimal("0.027")


def capped(usd, kind="daily_loss_cap", **constraints):
    return minimal(**{kind: {"max_usd_micro": int(usd * USD)}}, **constraints)


@pytest.fixture
def stack(tmp_path):
    return production(tmp_path)


@pytest.mark.parametrize("kind", ["daily_loss_cap", "total_loss_cap"])
@pytest.mark.parametrize(
    ("constraints", "action", "cost"),
    [
        ({}, BUY, 2 * FEE + Decimal("0.24")),
        ({}, order(ioc(price="60240")), Decimal("0.027108") + FEE + Decimal("0.48")),
        ({}, order(ioc(buy=False)), FEE + Decimal("0.027108") + Decimal("0.24")),
        ({"exit_allowance": {"max_slippage_bps": 200, "max_actions": 5}}, BUY, 2 * FEE + Decimal("1.2")),
        # A reduce-only leg beside an open may use the whole collar, however narrow the exit band.
        ({"exit_allowance": {"max_slippage_bps": 10, "max_actions": 5}}, BUY, 2 * FEE + Decimal("0.24")),
        (TRIGGERS, BUY, 2 * FEE + 3),
        (TRIGGERS, open_with_stop(stop="50000"), 2 * FEE + 3),
        (STOPS, open_with_stop(stop="50000"), 2 * FEE + Decimal("12.5")),
        (
            {"builder_fee": {"address": "0x" + "33" * 20, "max_fee_tenths_bp": 100}},
            BUY,
            2 * FEE + Decimal("0.3"),
        ),
    ],
)
def test_an_open_counts_what_it_costs_to_enter_and_to_leave(stack, kind, constraints, action, cost):
    Bot(stack, capped(cost, kind, **constraints)).signs(action)
    outcome = Bot(stack, capped(cost - Decimal("0.000001"), kind, **constraints)).refuses(action, kind)
    assert outcome.violations[0].actual == str(int(cost * USD))


def test_a_stop_at_a_dollar_counts_as_losing_the_position(stack):
    bot = Bot(stack, capped(100, **STOPS))
    outcome = bot.refuses(open_with_stop("0.004", stop="1", limit="1"), "daily_loss_cap")
    assert 240 * USD < int(outcome.violations[0].actual) < 241 * USD
    bot.signs(open_with_stop("0.004"))


def test_a_position_counts_from_its_loosest_sized_stop_until_a_whole_one_is_tighter(stack):
    bot = Bot(stack, capped(100, **STOPS))
    bot.execute(open_with_stop(stop="20000"))
    bot.wait(5)
    bot.execute(open_with_stop(stop="59000"))
    bot.execute(order(ioc(buy=False, reduce=True)))
    bot.wait(61)
    assert 41 * USD < int(bot.headroom("daily_loss_cap").actual) < 42 * USD
    bot.execute(on_position(trigger("50000")))
    bot.wait(61)
    assert 12 * USD < int(bot.headroom("daily_loss_cap").actual) < 13 * USD


def test_signed_opens_share_the_cap(stack):
    bot = Bot(stack, capped(7, **TRIGGERS))
    bot.signs(BUY)
    bot.signs(BUY)
    outcome = bot.refuses(BUY, "daily_loss_cap")
    bot.wait(outcome.retry_after_ms / 1000)
    bot.signs(BUY)


def test_a_fall_counts_for_a_day_from_when_it_is_first_seen_and_exits_go_on(stack):
    bot = Bot(stack, capped(100, leverage_setting_cap={"max_x": 20}))
    bot.execute(BUY)
    stack.venue.set_equity(bot.user, 880)
    bot.wait(3 * DAY)
    outcome = bot.refuses(BUY, "daily_loss_cap")
    bot.refuses(set_leverage(5), "daily_loss_cap")
    bot.execute(order(ioc(buy=False, reduce=True)))
    assert outcome.retry_after_ms == (DAY + 10) * 1000
    bot.wait(DAY)
    bot.refuses(BUY, "daily_loss_cap")
    bot.wait(10)
    bot.signs(BUY)


def test_a_peak_seen_by_a_refusal_counts(stack):
    bot = Bot(stack, capped(100))
    stack.venue.set_equity(bot.user, 1200)
    bot.refuses(order(ioc(price="70000")), "effective_rate_collar")
    stack.venue.set_equity(bot.user, 1050)
    bot.wait(4)
    bot.refuses(BUY, "daily_loss_cap")


def test_the_total_cap_never_lapses(stack):
    bot = Bot(stack, capped(100, "total_loss_cap"))
    bot.signs(BUY)
    stack.venue.set_equity(bot.user, 880)
    for _ in range(3):
        bot.wait(2 * DAY)
        assert not bot.refuses(BUY, "total_loss_cap").retry_after_ms


def test_equity_is_summed_over_the_dexes_that_the_pakt_trades(stack):
    tsla = stack.venue.asset_id("xyz:TSLA")
    both = Bot(stack, capped(100, allowed_assets={"assets": [asset(BTC), asset(tsla)]}))
    main = Bot(stack, capped(100))
    for bot in (both, main):
        stack.venue.fund(bot.user, 500, "xyz")
        bot.signs(BUY)
        stack.venue.set_equity(bot.user, 300, "xyz")
    both.wait(4)
    both.refuses(BUY, "daily_loss_cap")
    main.signs(BUY)


def test_a_position_that_the_agent_cannot_trade_costs_nothing_to_leave(stack):
    bot = Bot(stack, capped(5, **TRIGGERS, allowed_assets={"assets": [asset(ETH)]}))
    stack.venue.set_position(bot.user, "BTC", "0.02")
    bot.signs(order(ioc(ETH, "0.02", "3000")))


@pytest.mark.parametrize("kind", ["daily_loss_cap", "total_loss_cap"])
def test_an_activation_restarts_the_peak_from_the_last_equity_seen(sandbox, kind):
    trader = sandbox.add_trader(capped(100, kind))

    def is_signed(equity):
        sandbox.venue.set_equity(trader.user, equity)
        return trader.propose(trader.action(BUY)).signed

    assert is_signed(1000) and not is_signed(880)
    trader.activate(capped(100, kind))
    assert not is_signed(770) and is_signed(790)


@given(st.lists(st.tuples(st.integers(0, 30 * 3_600_000), st.integers(0, 50)), min_size=1, max_size=60))
def test_the_days_peak_is_never_too_low_and_at_most_half_an_hour_late(sightings):
    history, now_ms, held = EquityHistory(), 10**12, []
    for gap_ms, equity in sightings:
        now_ms += gap_ms
        if held:
            held[-1][0] = now_ms
        held.append([now_ms, equity])
        history = history.after_seeing((0,), equity, now_ms)

        def peak(span_ms):
            return max(value for until_ms, value in held if until_ms + span_ms > now_ms)  # noqa: B023

        assert peak(DAY * 1000) <= history.highest_in_day_usd_micro() <= peak((DAY + 1810) * 1000)
        assert history.highest_usd_micro == max(value for _, value in held)


@pytest.mark.parametrize("kind", ["daily_loss_cap", "total_loss_cap"])
def test_nothing_that_a_refused_request_names_restarts_a_peak(stack, kind):
    bot = Bot(stack, capped(100, kind))
    bot.signs(BUY)
    stack.venue.set_equity(bot.user, 880)
    bot.wait(4)
    bot.refuses(BUY, kind, "sub_account", vault=b"\x33" * 20)
    other_dex = order(ioc(stack.venue.asset_id("xyz:TSLA"), "0.1", "400"))
    assert kind in [violation.kind for violation in bot.ask(other_dex).violations]
    bot.refuses(BUY, kind)


def test_a_resting_open_keeps_its_builder_fee_once_it_is_attested(stack):
    builder = "0x" + "33" * 20
    bot = Bot(
        stack,
        capped(
            100, resting_orders={"max_orders": 5}, builder_fee={"address": builder, "max_fee_tenths_bp": 100}
        ),
    )
    stack.venue.approve_builder(bot.user, builder, 100)
    bot.execute(order(limit(size="0.01", price="59999"), builder={"b": builder, "f": 100}), lifetime_ms=1000)
    reserved = int(bot.headroom("daily_loss_cap").actual)
    bot.wait(61)
    assert abs(int(bot.headroom("daily_loss_cap").actual) - reserved) < 100


def test_a_far_stop_that_might_be_removed_is_still_a_large_loss(stack):
    bot = Bot(stack, capped(20, **STOPS, leverage_setting_cap={"max_x": 10}))
    stack.venue.set_position(bot.user, "BTC", "0.001")
    bot.signs(on_position(trigger("65000", kind="tp")), lifetime_ms=20_000)
    bot.execute(on_position(trigger("30000", limit="29500")))
    bot.wait(5)
    # Its refusal has the orders read again.
    bot.refuses(cancel(999), "protective_orders")
    bot.refuses(set_leverage(2), "daily_loss_cap")
