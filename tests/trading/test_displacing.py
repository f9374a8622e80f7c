"""Under required stops, whatever could displace a stop is judged as its cancel."""

import pytest

from tests.kit import USD, minimal
from tests.trading.actions import (
    ask,
    cancel,
    cancel_by_cloid,
    execute,
    fast,
    ioc,
    limit,
    modify,
    on_position,
    open_with_stop,
    order,
    refused,
    schedule_cancel,
    signed,
    trigger,
)
from tests.trading.production import Bot, production

ANYTHING = {
    "protective_orders": {"max_slippage_bps": 500},
    "sized_triggers": {},
    "resting_orders": {"max_orders": 50},
}
REQUIRED = {**ANYTHING, "require_stop_loss": {}}
STOPS = "require_stop_loss"


@pytest.fixture
def bot(tmp_path):
    """Long 0.001 BTC, with an attached stop at 58,000, on a venue that displaces all that it might."""
    stack = production(tmp_path, weight_per_minute=None)
    for name in ("position_tpsl_replaces", "cancel_takes_siblings", "reduce_only_displaces_triggers"):
        stack.venue.set_unconfirmed(name, True)
    bot = Bot(stack, minimal(**REQUIRED, daily_loss_cap={"max_usd_micro": 100 * USD}))
    bot.execute(open_with_stop())
    bot.wait(5)
    return bot


def take_profit(at="62000", **fields):
    return trigger(at, kind="tp", **fields)


def bid_with_stop(price="59000", stop="58000"):
    return order(limit(price=price), trigger(stop, size="0.001"), grouping="normalTpsl")


@pytest.mark.parametrize(
    ("action", "says"),
    [
        (order(limit(price="61000", buy=False, reduce=True)), "resting reduce-only"),
        (order(take_profit(size="0.001", market=False)), "limit trigger"),
        (on_position(trigger("59000"), take_profit(size="0.0005")), "smaller than its stop"),
        (
            order(ioc(), trigger("59000", size="0.001"), take_profit(size="0.0005"), grouping="normalTpsl"),
            "smaller",
        ),
        (order(ioc(), trigger("59000", size="0.0005"), grouping="normalTpsl"), "for its whole size"),
        (order(ioc(), trigger("59000", size="0.001")), "carries no stop-loss"),
        (order(limit()), "carries no stop-loss"),
        (schedule_cancel(), "scheduled cancel"),
    ],
)
def test_what_could_later_remove_a_stop_is_refused_only_where_stops_are_required(bot, action, says):
    assert says in bot.refuses(action, STOPS).reason
    Bot(bot.stack, minimal(**ANYTHING)).signs(action)


def test_a_take_profit_of_its_own_can_be_placed_and_removed(bot):
    [status] = bot.execute(order(take_profit(size="0.0005")))
    bot.execute(cancel(status["resting"]["oid"]))
    assert bot.oids("Stop Market")


def test_position_triggers_must_keep_the_positions_stop(bot):
    bot.execute(on_position(trigger("59000")))
    for _ in ("while it is reserved", "once it is attested"):
        bot.refuses(on_position(trigger("58999")), STOPS)
        bot.refuses(on_position(take_profit()), STOPS)
        bot.refuses(on_position(trigger("59500", size="0.001")), STOPS)
        bot.wait(40)
    bot.execute(on_position(trigger("59000"), take_profit()))


def test_a_tighter_stop_is_signed_while_the_account_cannot_be_read(bot):
    bot.execute(on_position(trigger("59000")))
    bot.wait(100)
    bot.venue.set_outage(["clearinghouseState", "frontendOpenOrders"])
    bot.execute(on_position(trigger("59500")))


def test_a_hoarded_loose_stop_counts_in_place_of_a_later_tight_one(bot):
    [attached] = bot.oids("Stop Market")
    bot.signs(on_position(trigger("1000", limit="1000")), lifetime_ms=30_000)
    bot.execute(on_position(trigger("59000")))
    bot.wait(1)
    outcome = bot.refuses(cancel(attached), STOPS)
    bot.wait(outcome.retry_after_ms / 1000)
    bot.execute(cancel(attached))


def test_cancelling_a_take_profit_is_judged_as_cancelling_its_stop(bot):
    [attached] = bot.oids("Stop Market")
    bot.execute(on_position(trigger("59000"), take_profit()))
    bot.wait(5)
    [its_take_profit] = bot.oids("Take Profit Market")
    bot.refuses(cancel(its_take_profit), STOPS)
    assert (
        "could remove the stop"
        in bot.refuses(modify(its_take_profit, take_profit(size="0.001")), STOPS).reason
    )
    bot.execute(cancel(attached))


def test_a_resting_open_carries_a_stop_beyond_its_own_price(bot):
    bot.refuses(bid_with_stop(stop="59000"), "protective_orders")
    # It counts from where it would fill, so a far bid is no large loss.
    bot.execute(
        order(limit(size="0.01", price="30000"), trigger("29500", size="0.01"), grouping="normalTpsl")
    )
    bot.wait(61)
    assert 23 * USD < int(bot.headroom("daily_loss_cap").actual) < 26 * USD


def test_a_resting_opens_stop_goes_only_with_it(bot):
    bot.execute(on_position(trigger("59500")))
    bot.wait(1)
    before = set(bot.oids("Stop Market"))
    bot.execute(bid_with_stop())
    bot.wait(5)
    [parent], [child] = bot.oids("Limit"), set(bot.oids("Stop Market")) - before
    assert "cancel that open" in bot.refuses(cancel(child), STOPS).reason
    assert "place the new one" in bot.refuses(modify(parent, limit()), STOPS).reason
    bot.execute(cancel(parent))
    assert set(bot.oids("Stop Market")) == before


def test_a_cancel_that_could_name_a_stop_must_be_fast(bot):
    [stop] = bot.oids("Stop Market")
    bot.refuses(cancel(stop + 1), "protective_orders")
    bot.refuses(cancel_by_cloid("0x" + "12" * 16), "protective_orders")
    with pytest.raises(AssertionError):
        bot.execute(fast(cancel(stop)))
    assert bot.oids("Stop Market") == [stop]


def test_the_only_stop_cannot_be_modified(bot):
    [stop] = bot.oids("Stop Market")
    tighter = trigger("59000", size="0.001")
    assert "place the new one" in bot.refuses(modify(stop, tighter), STOPS).reason
    bot.execute(on_position(trigger("58000")))
    bot.signs(modify(stop, tighter))


def test_a_position_trigger_cannot_be_modified_into_one_that_replaces_the_stop(bot):
    bot.execute(on_position(take_profit()))
    bot.wait(1)
    bot.execute(on_position(trigger("59000")))
    bot.wait(5)
    [oid] = bot.oids("Take Profit Market")
    outcome = bot.refuses(modify(oid, trigger("58000", size="0.0002")) | {"a": True}, STOPS)
    assert "could replace the position's stop" in outcome.reason


def test_a_modify_under_an_earlier_pakt_rests_and_is_waited_out(sandbox):
    trader = sandbox.add_trader(minimal(**ANYTHING | {"resting_orders": None}))
    [status] = execute(trader, order(trigger("59000", size="0.001")))
    oid = status["resting"]["oid"]
    refused(ask(trader, modify(oid, ioc())), "resting_orders")
    signed(ask(trader, modify(oid, trigger("58000", size="0.001"))))
    trader.activate(minimal(**REQUIRED))
    assert "earlier Pakt" in refused(ask(trader, open_with_stop()), STOPS).message


@pytest.mark.parametrize("name", ["scheduled", "unchecked", "position", "resting exit", "limit trigger"])
def test_opens_wait_out_what_an_earlier_pakt_signed(sandbox, name):
    trader = sandbox.add_trader(minimal(**ANYTHING))
    action, least_ms = {
        "scheduled": (schedule_cancel(sandbox.clock() + 600_000), 590_000),
        "resting exit": (order(limit(price="61000", buy=False, reduce=True)), 10_000),
        "limit trigger": (order(trigger("59000", size="0.001", market=False)), 10_000),
        "unchecked": (cancel(12345), 10_000),
        "position": (on_position(trigger("1000", limit="1000")), 10_000),
    }[name]
    signed(ask(trader, action))
    trader.activate(minimal(**REQUIRED))
    result = ask(trader, open_with_stop())
    assert "earlier Pakt" in refused(result, STOPS).message and result.outcome.retry_after_ms > least_ms
    sandbox.clock.advance(result.outcome.retry_after_ms / 1000)
    signed(ask(trader, open_with_stop()))


def test_a_stop_from_before_this_pakt_cannot_be_replaced_unseen(sandbox):
    trader = sandbox.add_trader(minimal(**ANYTHING))
    execute(trader, order(ioc()))
    execute(trader, on_position(trigger("59000")))
    sandbox.clock.advance(30)
    trader.activate(minimal(**REQUIRED))
    refused(ask(trader, on_position(trigger("30000"))), STOPS)


def test_an_activation_forgets_which_stops_were_seen(sandbox):
    trader = sandbox.add_trader(None)
    address = sandbox.venue.create_sub_account(trader.user, "bot")
    sandbox.venue.fund(address, 1000)
    trader.activate(minimal(**REQUIRED))
    execute(trader, open_with_stop())
    execute(trader, on_position(trigger("59000")))
    sandbox.clock.advance(30)
    trader.activate(minimal(**REQUIRED, sub_account={"address": address}))
    signed(ask(trader, open_with_stop()))
    trader.activate(minimal(**REQUIRED))
    refused(ask(trader, on_position(trigger("30000"))), STOPS)
