"""Resting orders, their cancels and modifies, and sub-accounts, with production's cache and budget."""

import json

import pytest

from pakt_proto.faults import Fault
from tests.kit import ETH, USD, balanced, minimal
from tests.stored.released import released_draft
from tests.trading.actions import (
    batch_modify,
    cancel,
    cancel_by_cloid,
    fast,
    ioc,
    isolate,
    limit,
    modify,
    move_margin,
    on_position,
    order,
    schedule_cancel,
    trigger,
)
from tests.trading.production import Bot, production

RESTING = {"resting_orders": {"max_orders": 50}}
TRIGGERS = {"protective_orders": {"max_slippage_bps": 500}}
CLOID = "0x" + "12" * 16
BID = order(limit())


@pytest.fixture
def stack(tmp_path):
    return production(tmp_path)


def rest(bot, *legs):
    return [status["resting"]["oid"] for status in bot.execute(order(*(legs or [limit()])))]


@pytest.mark.parametrize("name", ["cautious", "balanced", "aggressive", "perps-agent"])
def test_a_released_pakt_still_refuses_all_that_its_review_denied(tmp_path, name):
    stack = production(tmp_path, weight_per_minute=None)
    bot = Bot(stack, released_draft(name))
    stack.venue.set_leverage(bot.user, "BTC", 1)
    stack.venue.set_position(bot.user, "BTC", "0.001")
    owners = stack.venue.rest_order(bot.user, "BTC", True, "0.001", 50_000)
    stop, near = trigger("59000", size="0.001"), limit(price="59900")
    denied = {
        "resting_orders": [
            order(near),
            order(near | {"t": {"limit": {"tif": "Alo"}}}),
            order(near, stop, grouping="normalTpsl"),
            order(limit(price="60100", buy=False, reduce=True)),
            fast(cancel(owners)),
            fast(cancel_by_cloid(CLOID)),
            modify(owners, near),
            modify(owners, ioc()),
            batch_modify((owners, ioc(buy=False, reduce=True))),
            schedule_cancel(stack.now_ms + 60_000),
        ],
        "protective_orders": [
            cancel(owners),
            cancel_by_cloid(CLOID),
            on_position(stop),
            on_position(trigger("59000", market=False)),
            order(ioc(), trigger("59000", size="0.0005"), grouping="normalTpsl"),
        ],
        "sized_triggers": [order(stop), order(ioc(), stop), modify(owners, stop)],
        "isolated_margin": [isolate(1), move_margin(5), move_margin(-5)],
    }
    for kind, actions in denied.items():
        for action in actions:
            assert kind in [violation.kind for violation in bot.ask(action).violations], action
    bot.refuses(order(ioc(buy=False, reduce=True)), "sub_account", vault=b"\x33" * 20)
    stack.venue.set_isolated_only("ETH")
    bot.wait(4)
    with pytest.raises(Fault, match="is isolated-only"):
        bot.ask(order(ioc(ETH, "0.01", "3000")))


def test_a_frontend_market_order_is_immediate_under_any_pakt(stack):
    [status] = Bot(stack, balanced()).execute(order(limit(price="60000", tif="FrontendMarket")))
    assert status["filled"]["totalSz"] == "0.001"


def test_the_collar_has_one_side_for_a_resting_leg(stack):
    bot = Bot(stack, minimal(**RESTING))
    bot.signs(
        order(
            limit(price="1"),
            limit(price="60240"),
            limit(price="59760", buy=False),
            limit(price="99000", buy=False),
        )
    )
    bot.refuses(order(limit(price="60241")), "effective_rate_collar")
    bot.refuses(order(limit(price="59759", buy=False)), "effective_rate_collar")
    bot.refuses(order(ioc(price="59000")), "effective_rate_collar")


def test_a_resting_open_counts_without_a_gap_while_orders_are_cached(stack):
    bot = Bot(stack, minimal(**RESTING, total_exposure_cap={"max_usd_micro": 100 * USD}))
    [oid] = rest(bot)
    for seconds in (5, 20, 40):
        bot.wait(seconds)
        bot.refuses(BID, "total_exposure_cap")
    bot.execute(cancel(oid))
    bot.wait(1)
    bot.signs(BID)


def test_an_order_that_fills_just_before_the_orders_are_read_is_in_the_positions(stack):
    """The reply about positions may come from a replica that is behind the one that listed the orders."""
    bot = Bot(stack, minimal(**RESTING, total_exposure_cap={"max_usd_micro": 100 * USD}))
    [oid] = rest(bot)
    bot.wait(100)
    link, honest = stack.attestor._sources["hyperliquid_market"].links["mainnet"], stack.venue.info
    behind = honest({"type": "clearinghouseState", "user": bot.user, "dex": ""})
    stack.venue.fill_order(bot.user, oid)
    bot.wait(1)
    link.transport = lambda request: behind if request["type"] == "clearinghouseState" else honest(request)
    with pytest.raises(Fault, match="evidence_unavailable"):
        bot.ask(BID)

    asked = stack.attestor.GetEvidence

    def without_asking_for_later_positions(request):
        for need in request.needs:
            need.hyperliquid.positions_after_orders = False
        return asked(request)

    stack.attestor.GetEvidence = without_asking_for_later_positions
    with pytest.raises(Fault, match="positions is older than that of open orders"):
        bot.ask(BID)


def test_max_orders_counts_attested_and_reserved_opens(stack):
    bot = Bot(stack, minimal(resting_orders={"max_orders": 3}))
    stack.venue.rest_order(bot.user, "BTC", True, "0.001", 50_000)
    bot.signs(BID)
    bot.refuses(order(limit(), limit()), "resting_orders")
    bot.signs(BID)
    bot.signs(order(ioc()))


def test_a_cancel_passes_the_rate_limit_the_loss_cap_and_an_outage(stack):
    limits = {"rate_limit": {"max_actions": 2}, "daily_loss_cap": {"max_usd_micro": 20 * USD}}
    bot = Bot(stack, minimal(**RESTING, **TRIGGERS, **limits))
    [oid, _] = rest(bot, limit(), limit(cloid=CLOID))
    stack.venue.set_equity(bot.user, 900)
    bot.wait(20)
    bot.refuses(BID, "rate_limit", "daily_loss_cap")
    stack.venue.set_outage(["clearinghouseState", "metaAndAssetCtxs", "frontendOpenOrders", "l2Book"])
    bot.wait(20)
    gone, cancelled = stack.venue.exchange(json.loads(bot.signs(cancel(999, oid)).submission))["response"][
        "data"
    ]["statuses"]
    assert "already canceled" in gone["error"] and cancelled == "success"
    bot.execute(cancel_by_cloid(CLOID))
    assert not stack.venue.open_orders(bot.user)


def test_cancels_have_an_allowance_of_their_own(stack):
    bot = Bot(stack, minimal(resting_orders={"max_orders": 15}, rate_limit={"max_actions": 5}))
    bot.signs(fast(cancel(*range(40))))
    outcome = bot.refuses(fast(cancel(1)), "resting_orders")
    bot.signs(BID)
    bot.wait(outcome.retry_after_ms / 1000)
    bot.signs(fast(cancel(1)))


def test_where_stops_may_not_be_cancelled_a_cancel_is_fast_or_names_an_attested_order(stack):
    bot = Bot(stack, minimal(**RESTING, rate_limit={"max_actions": 2}))
    [oid, _] = rest(bot, limit(), limit(cloid=CLOID))
    bot.execute(cancel(oid))
    bot.execute(fast(cancel_by_cloid(CLOID)))
    bot.wait(100)
    assert '"f": true' in bot.refuses(cancel(999), "protective_orders").reason
    bot.refuses(cancel_by_cloid(CLOID), "protective_orders")
    bot.refuses(modify(CLOID, limit()), "protective_orders")


def test_a_modify_counts_beside_the_order_that_it_may_fail_to_cancel(stack):
    bot = Bot(stack, minimal(**RESTING, **TRIGGERS, total_exposure_cap={"max_usd_micro": 120 * USD}))
    [oid] = rest(bot)
    bot.wait(5)
    bot.refuses(modify(oid, limit(size="0.00101")), "total_exposure_cap")
    bot.execute(modify(oid, limit(price="58000")))
    assert [each["limitPx"] for each in stack.venue.open_orders(bot.user)] == ["58000.0"]
    bot.refuses(
        modify(oid, limit(price="61000", size="0.0002")), "effective_rate_collar", "total_exposure_cap"
    )


def test_a_cancel_can_be_scheduled_for_a_day(stack):
    bot = Bot(stack, minimal(**RESTING))
    stack.venue.set_volume(bot.user, 10**6)
    rest(bot)
    bot.refuses(schedule_cancel(stack.now_ms + 86_400_001), "venue_rule")
    bot.execute(schedule_cancel(stack.now_ms + 10_000))
    bot.wait(11)
    assert not stack.venue.open_orders(bot.user)
    bot.signs(schedule_cancel())


def test_a_sub_accounts_pakt_signs_for_it_and_is_judged_on_its_funds(sandbox):
    trader = sandbox.add_trader(None, deposit=10_000)
    address = sandbox.venue.create_sub_account(trader.user, "bot")
    sandbox.venue.fund(address, 100)
    trader.activate(minimal(sub_account={"address": address}, leverage_cap={"max_centi_x": 100}))
    assert trader.account.context().context.venue_account == bytes.fromhex(address[2:])
    assert trader.propose(trader.action(order(ioc(size="0.002")))).violated == ["leverage_cap"]
    for other in (trader.user, "0x" + "33" * 20):
        assert trader.propose(trader.action(order(ioc())) | {"vault_address": other}).violated == [
            "sub_account"
        ]
    result = trader.propose(trader.action(order(ioc())) | {"vault_address": address})
    assert result.submission["vaultAddress"] == address
    trader.submit(result)
    assert sandbox.venue.position(address, "BTC") and not sandbox.venue.position(trader.user, "BTC")
