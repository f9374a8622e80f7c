"""Stops and take-profits, through gRPC."""

import pytest
from eth_account import Account
from hyperliquid.utils.signing import sign_l1_action

from tests.kit import ETH, minimal
from tests.trading.actions import (
    ask,
    cancel,
    execute,
    ioc,
    on_position,
    open_with_stop,
    order,
    refused,
    signed,
    trigger,
)

TRIGGERS = {"protective_orders": {"max_slippage_bps": 500}}
REQUIRED = {**TRIGGERS, "require_stop_loss": {}}


def oids(sandbox, trader):
    """Open orders by trigger price."""
    return {
        order["triggerPx"].removesuffix(".0"): order["oid"]
        for order in sandbox.venue.open_orders(trader.user)
    }


def refused_for_ms(result):
    refused(result, "require_stop_loss")
    return result.outcome.retry_after_ms


@pytest.fixture
def long(sandbox):
    """0.001 BTC with a stop at 58,000, and nothing reserved."""
    trader = sandbox.add_trader(minimal(**REQUIRED))
    execute(trader, open_with_stop())
    sandbox.clock.advance(18)
    return trader


def test_triggers_and_cancels_need_the_constraint(sandbox):
    trader = sandbox.add_trader(minimal())
    for action in (open_with_stop(), on_position(trigger("58000")), cancel(1)):
        refused(ask(trader, action), "protective_orders")


@pytest.mark.parametrize(
    ("at_limit", "past_limit"),
    [
        (trigger("58000", limit="55100"), trigger("58000", limit="55099")),
        (trigger("62000", limit="65100", buy=True), trigger("62000", limit="65101", buy=True)),
        (trigger("59999"), trigger("60000")),
        (trigger("60001", buy=True), trigger("60000", buy=True)),
        (trigger("60001", kind="tp"), trigger("60000", kind="tp")),
        (trigger("59999", kind="tp", buy=True), trigger("60000", kind="tp", buy=True)),
        (trigger("58000", limit="58000"), trigger("58000", limit="58001")),
        (trigger("58000"), trigger("58000", market=False)),
        (trigger("58000"), trigger("58000", size="0.0001")),
    ],
)
def test_protective_orders(sandbox, at_limit, past_limit):
    trader = sandbox.add_trader(minimal(**TRIGGERS))
    signed(ask(trader, on_position(at_limit)))
    refused(ask(trader, on_position(past_limit)), "protective_orders")


def test_a_small_take_profit_cannot_ride_along_to_cancel_the_stop(sandbox):
    legs = ioc(), trigger("58000", size="0.001"), trigger("60001", kind="tp", size="0.00001")
    refused(
        ask(sandbox.add_trader(minimal(**REQUIRED)), order(*legs, grouping="normalTpsl")),
        "protective_orders",
        "require_stop_loss",
    )


def test_triggers_skip_the_size_cap_but_count_for_the_rate_limit(sandbox):
    draft = minimal(**TRIGGERS, trade_size_cap={"max_usd_micro": 60_000_000}, rate_limit={"max_actions": 2})
    trader = sandbox.add_trader(draft)
    signed(ask(trader, open_with_stop()))
    refused(ask(trader, on_position(trigger("58000"))), "rate_limit")


def test_an_open_needs_a_stop_before_liquidation(sandbox):
    # $7 of equity after the fee on $60 of BTC: liquidation is at 53,670.886.
    trader = sandbox.add_trader(minimal(**REQUIRED), deposit="7.027")
    refused(ask(trader, order(ioc())), "require_stop_loss")
    only_take_profit = order(ioc(), trigger("62000", kind="tp", size="0.001"), grouping="normalTpsl")
    refused(ask(trader, only_take_profit), "require_stop_loss")
    assert (
        "beyond liquidation"
        in refused(ask(trader, open_with_stop(stop="53670")), "require_stop_loss").message
    )
    signed(ask(trader, open_with_stop(stop="53671")))


def test_a_partial_fill_leaves_no_stop_and_blocks_opens_until_one_is_placed(sandbox):
    trader = sandbox.add_trader(minimal(**REQUIRED))
    sandbox.venue.queue_fills(["0.5"])
    execute(trader, open_with_stop())
    assert "lacks a live stop" in refused(ask(trader, open_with_stop()), "require_stop_loss").message
    execute(trader, on_position(trigger("58000")))
    signed(ask(trader, open_with_stop()))


def test_a_stop_beyond_liquidation_is_no_protection(sandbox):
    trader = sandbox.add_trader(minimal(**REQUIRED), deposit=100)
    sandbox.venue.set_position(trader.user, "ETH", "0.3")
    execute(trader, on_position(trigger("2000", limit="1950", asset=ETH)))
    assert "ETH position lacks" in refused(ask(trader, open_with_stop()), "require_stop_loss").message


def test_an_inactive_child_is_no_protection(sandbox):
    trader = sandbox.add_trader(minimal(**REQUIRED))
    sandbox.venue.set_position(trader.user, "BTC", "0.001")
    resting = {**ioc(price="59000"), "t": {"limit": {"tif": "Gtc"}}}
    action, nonce = order(resting, trigger("58000", size="0.001"), grouping="normalTpsl"), sandbox.clock()
    by_owner = sign_l1_action(Account.from_key(trader.profile.owner_key), action, None, nonce, None, True)
    sandbox.venue.exchange({"action": action, "nonce": nonce, "signature": by_owner})
    assert "58000" in oids(sandbox, trader)
    assert "lacks a live stop" in refused(ask(trader, open_with_stop()), "require_stop_loss").message


def test_only_an_attested_trigger_can_be_cancelled(sandbox):
    trader = sandbox.add_trader(minimal(**TRIGGERS))
    execute(trader, open_with_stop())
    resting, stop = (
        sandbox.venue.rest_order(trader.user, "BTC", True, "0.001", 50000),
        oids(sandbox, trader)["58000"],
    )
    for action in (cancel(resting), cancel(10**12), cancel(stop, asset=ETH)):
        refused(ask(trader, action), "protective_orders")
    execute(trader, cancel(stop))


def test_a_required_stop_can_be_tightened_but_not_loosened_or_removed(sandbox, long):
    old = oids(sandbox, long)["58000"]
    refused(ask(long, cancel(old)), "require_stop_loss")
    execute(long, on_position(trigger("57999")))
    refused(ask(long, cancel(old)), "require_stop_loss")
    execute(long, on_position(trigger("58000")))
    # Until it expires, the looser one's signature could replace it.
    sandbox.clock.advance(refused_for_ms(ask(long, cancel(old))) / 1000)
    execute(long, cancel(old))


def test_two_cancels_cannot_together_remove_a_required_stop(sandbox, long):
    attached = oids(sandbox, long)["58000"]
    execute(long, on_position(trigger("58000")))
    execute(long, cancel(attached))
    sandbox.clock.advance(18)
    first = oids(sandbox, long)["58000"]
    execute(long, on_position(trigger("58000")))
    [second] = {order["oid"] for order in sandbox.venue.open_orders(long.user)} - {first}
    refused(ask(long, cancel(first, second)), "require_stop_loss", "require_stop_loss")
    signed(ask(long, cancel(first)))
    result = ask(long, cancel(second))
    refused(result, "require_stop_loss")
    sandbox.clock.advance(result.outcome.retry_after_ms / 1000)
    signed(ask(long, cancel(second)))
    refused(ask(long, cancel(first)), "require_stop_loss")


def test_a_stop_named_by_a_live_cancel_does_not_cover_an_open_either(sandbox):
    trader = sandbox.add_trader(minimal(**TRIGGERS))
    execute(trader, open_with_stop())
    signed(ask(trader, cancel(oids(sandbox, trader)["58000"])))
    trader.activate(minimal(**REQUIRED))
    refused(ask(trader, open_with_stop()), "require_stop_loss")
