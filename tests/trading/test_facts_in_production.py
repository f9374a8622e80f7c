"""What old, cached or unfamiliar facts may and may not justify, with production's cache and budget."""

import json

import pytest

from pakt_proto.faults import Code, Fault
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceResponse
from tests.kit import BTC, USD, asset, balanced, minimal
from tests.trading.actions import cancel, ioc, on_position, open_with_stop, order, trigger
from tests.trading.production import Bot, production

STOPS = {"protective_orders": {"max_slippage_bps": 500}, "require_stop_loss": {}}
CLOSE = order(ioc(buy=False, reduce=True))


@pytest.fixture
def stack(tmp_path):
    return production(tmp_path)


def bracket(size="0.001", stop="59000", take_profit="60001"):
    legs = (trigger(stop, size=size), trigger(take_profit, size=size, kind="tp"))
    return order(ioc(size=size), *legs, grouping="normalTpsl")


def hoard_evidence(stack, is_hoarded):
    """From now on, the host answers those needs with the first evidence that it got for them."""
    honest, kept = stack.attestor.GetEvidence, {}

    def get_evidence(request):
        results = honest(request).results
        return GetEvidenceResponse(
            results=[
                kept.setdefault(need.query, result) if is_hoarded(need) else result
                for need, result in zip(request.needs, results, strict=True)
            ]
        )

    stack.attestor.GetEvidence = get_evidence


def test_stops_that_died_with_their_take_profits_do_not_justify_a_cancel(stack):
    bot = Bot(stack, minimal(**STOPS))
    for action in (open_with_stop("0.002", "59000"),) * 2 + (bracket("0.002"),) * 2:
        bot.execute(action)
        bot.wait(5)
    bot.refuses(cancel(1), "protective_orders")  # Which reads all four stops into the cache.
    stack.venue.set_mark("BTC", 60001)
    bot.wait(4)
    left = bot.oids("Stop Market")
    assert len(left) == 2
    bot.refuses(cancel(*left), "require_stop_loss")


def test_a_dead_stop_in_the_cache_does_not_cover_an_open(stack):
    bot = Bot(stack, minimal(**STOPS))
    bot.execute(bracket())
    bot.wait(5)
    bot.refuses(cancel(1), "protective_orders")
    stack.venue.set_mark("BTC", 60001)
    stack.venue.set_position(bot.user, "BTC", "0.0005")
    assert not bot.oids("Stop Market")
    bot.wait(4)
    assert "lacks a live stop" in bot.refuses(open_with_stop(), "require_stop_loss").reason


def test_a_host_cannot_pair_old_stops_with_a_new_position(stack):
    bot = Bot(stack, minimal(**STOPS))
    bot.execute(bracket())
    bot.wait(5)
    bot.refuses(cancel(1), "protective_orders")
    stack.venue.set_mark("BTC", 60001)
    stack.venue.set_position(bot.user, "BTC", "0.0005")
    bot.wait(4)
    honest = stack.attestor.GetEvidence

    def without_asking_for_steady_stops(request):
        for need in request.needs:
            need.hyperliquid.steady_stops = need.refresh = False
        return honest(request)

    stack.attestor.GetEvidence = without_asking_for_steady_stops
    with pytest.raises(Fault, match="from before a position last changed"):
        bot.ask(open_with_stop())


def test_only_a_whole_position_stop_justifies_cancelling_another(stack):
    bot = Bot(stack, minimal(**STOPS))
    bot.execute(open_with_stop(stop="59000"))
    bot.wait(5)
    [first] = bot.oids("Stop Market")
    bot.execute(bracket(stop="59500"))
    bot.execute(CLOSE)
    bot.wait(5)
    bot.refuses(cancel(first), "require_stop_loss")
    bot.execute(on_position(trigger("59000")))
    bot.signs(cancel(first))


def test_a_take_profit_that_could_not_fill_is_refused(stack):
    bot = Bot(stack, minimal(**STOPS))
    bot.refuses(on_position(trigger("61000", kind="tp", limit="61001")), "protective_orders")


@pytest.mark.parametrize("action", [CLOSE, order(ioc())], ids=["exit", "open"])
def test_a_mark_is_used_for_ten_seconds_whatever_the_heartbeat(stack, action):
    bot = Bot(stack, balanced())
    hoard_evidence(stack, lambda need: need.query[0] == 0x0A)
    bot.signs(action)
    bot.wait(10)
    bot.signs(action)
    bot.wait(0.001)
    with pytest.raises(Fault, match=r"the mark is stale.*limit 10 s"):
        bot.ask(action)


def test_positions_are_used_for_a_minute_whatever_the_heartbeat(stack):
    bot = Bot(stack, balanced())
    hoard_evidence(stack, lambda need: need.query[0] == 0x12)
    bot.signs(order(ioc()))
    bot.wait(60)
    bot.signs(order(ioc()))
    bot.wait(0.001)
    with pytest.raises(Fault, match=r"positions is stale.*limit 60 s"):
        bot.ask(order(ioc()))
    bot.signs(CLOSE)


def test_a_held_market_that_turns_isolated_only_can_be_protected_and_left(stack):
    bot = Bot(stack, minimal(**STOPS))
    bot.execute(open_with_stop())
    [attached] = bot.oids("Stop Market")
    stack.venue.set_isolated_only("BTC")
    bot.wait(5)
    with pytest.raises(Fault, match="is isolated-only"):
        bot.ask(open_with_stop())
    [market] = bot.context(BTC).markets
    assert (market.mark, market.exit_min_price, market.min_price) == ("60000", "59760", "")
    bot.execute(on_position(trigger("59000")))
    bot.execute(cancel(attached))
    bot.execute(CLOSE)
    assert not stack.venue.position(bot.user, "BTC")


def test_an_exit_needs_no_margin_table(stack):
    honest = stack.venue.info

    def info(request):
        reply = honest(request)
        if request["type"] == "metaAndAssetCtxs":
            reply[0]["universe"][BTC] = {**reply[0]["universe"][BTC], "marginTableId": 999}
        return reply

    stack.attestor._sources["hyperliquid_market"].links["mainnet"].transport = info
    bot = Bot(stack, balanced())
    bot.signs(CLOSE)
    with pytest.raises(Fault, match="margin table 999 is missing"):
        bot.ask(order(ioc()))


def test_future_nonces_lock_the_key_out_for_ten_seconds_at_most(stack):
    bot = Bot(stack, minimal())
    bot.refuses(CLOSE, "venue_rule", nonce=stack.now_ms + 10_001, lifetime_ms=1_200_000)
    stack.venue.set_position(bot.user, "BTC", "0.101")
    for step in range(100):
        bot.execute(CLOSE, nonce=stack.now_ms + 9_901 + step, lifetime_ms=20_000)
    bot.wait(10)
    bot.execute(CLOSE, nonce=stack.now_ms + 1)


def test_a_refusal_on_facts_that_the_budget_cannot_refresh_is_a_fault_that_says_when_to_retry(stack):
    bot = Bot(stack, minimal(**STOPS))
    stack.venue.set_position(bot.user, "BTC", "0.001")
    bot.refuses(open_with_stop(), "require_stop_loss")
    for _ in range(3):
        Bot(stack, balanced()).signs(order(ioc()))
    bot.execute(on_position(trigger("59000")))
    bot.wait(1)
    with pytest.raises(
        Fault, match=r"require_stop_loss would refuse this on cached.*retry in \d+ s"
    ) as caught:
        bot.ask(open_with_stop())
    assert caught.value.code == Code.EVIDENCE_UNAVAILABLE and 0 < caught.value.retry_after_ms <= 30_000
    bot.wait(caught.value.retry_after_ms / 1000)
    bot.signs(open_with_stop())


def test_a_low_budget_does_not_hide_a_refusal_that_no_account_fact_could_lift(stack):
    bots = [Bot(stack, balanced()) for _ in range(6)]
    for bot in bots:
        bot.signs(order(ioc()))
    bots[0].refuses(order(ioc(size="0.01")), "trade_size_cap")
    # Nor one on facts that were read for this very request.
    Bot(stack, balanced(), deposit=40).refuses(order(ioc(size="0.0002")), "equity_floor")


def test_a_spent_budget_says_when_it_will_have_room(stack):
    with pytest.raises(Fault, match="budget is spent") as caught:
        for _ in range(20):
            bot = Bot(stack, balanced())
            bot.ask(order(ioc()))
    bot.wait(caught.value.retry_after_ms / 1000)
    bot.signs(order(ioc()))


def test_an_order_of_an_unknown_type_counts_as_an_open_and_is_never_cover(stack):
    bot = Bot(stack, minimal(**STOPS, total_exposure_cap={"max_usd_micro": 200 * USD}))
    stack.venue.rest_unknown_order(bot.user, "BTC", True, "0.002")
    bot.refuses(open_with_stop("0.002"), "total_exposure_cap")
    bot.signs(open_with_stop())

    held = Bot(stack, minimal(**STOPS))
    stack.venue.set_position(held.user, "BTC", "0.001")
    oid = stack.venue.rest_unknown_order(held.user, "BTC", False, "0.001", reduce_only=True)
    held.refuses(open_with_stop(), "require_stop_loss")
    held.wait(61)
    held.refuses(cancel(oid), "protective_orders")


def test_an_unfunded_dex_is_named(stack):
    tsla = stack.venue.asset_id("xyz:TSLA")
    bot = Bot(stack, balanced(allowed_assets={"assets": [asset(BTC), asset(tsla)]}))
    price = stack.venue.mark("xyz:TSLA")
    outcome = bot.ask(order(ioc(tsla, "0.1", f"{float(price):g}")))
    assert outcome.reason.startswith("The xyz dex holds no funds") and ";" not in outcome.reason


def test_a_refusal_that_reservations_cause_says_so_and_gives_the_position(stack):
    bot = Bot(stack, minimal(total_exposure_cap={"max_usd_micro": 150 * USD}))
    bot.execute(order(ioc()), lifetime_ms=30_000)
    bot.wait(4)
    outcome = bot.refuses(order(ioc()), "total_exposure_cap")
    assert "Reservations cause this: 1 signed action may still take effect, with $60 of" in outcome.reason
    assert outcome.reason.endswith("Apart from them, positions come to $60.")
    assert "Reservations" not in bot.refuses(order(ioc(size="0.002")), "total_exposure_cap").reason
    bot.wait(outcome.retry_after_ms / 1000)
    bot.signs(order(ioc()))


@pytest.mark.parametrize("mode", ["default", "unifiedAccount"])
def test_a_position_closed_and_opened_alike_does_not_keep_its_dead_stop(stack, mode):
    bot = Bot(stack, minimal(**STOPS))
    stack.venue.set_account_mode(bot.user, mode)
    hoarded = bot.signs(open_with_stop("0.002"), lifetime_ms=20_000)
    bot.execute(open_with_stop())
    bot.refuses(cancel(1), "protective_orders")
    bot.execute(CLOSE)
    stack.venue.queue_fills(["0.5"])
    stack.venue.exchange(json.loads(hoarded.submission))
    assert stack.venue.position(bot.user, "BTC") and not bot.oids("Stop Market")
    bot.wait(4)
    bot.refuses(open_with_stop(), "require_stop_loss")


@pytest.mark.parametrize("mode", ["disabled", "unifiedAccount"])
def test_a_new_stop_covers_no_position_from_a_replica_that_lacks_its_fill(stack, mode, monkeypatch):
    bot = Bot(stack, minimal(**STOPS))
    stack.venue.set_account_mode(bot.user, mode)
    hoarded = [bot.signs(open_with_stop("0.002"), lifetime_ms=20_000)]
    stack.venue.set_position(bot.user, "BTC", "0.0005")
    bot.wait(16)
    [link] = stack.source.links.values()
    lagging = []

    def land_it_and_lag(request):
        if request["type"] == "frontendOpenOrders" and hoarded:
            replica, then_ms = stack.venue.copy(), stack.now_ms
            replica.clock_ms = lambda: then_ms
            lagging.append(replica)
            stack.now_ms += 1
            assert "filled" in str(stack.venue.exchange(json.loads(hoarded.pop().submission)))
        is_main_state = request["type"] == "clearinghouseState" and not request.get("dex")
        return (lagging.pop() if lagging and is_main_state else stack.venue).info(request)

    monkeypatch.setattr(link, "transport", land_it_and_lag)
    bot.refuses(open_with_stop(), "require_stop_loss")
    assert not hoarded


def test_marks_are_refreshed_for_an_exit_while_accounts_cannot_be_read(stack):
    bot = Bot(stack, balanced())
    bot.signs(CLOSE)
    stack.venue.set_outage(["clearinghouseState"])
    stack.venue.set_mark("BTC", 59000)
    bot.signs(order(ioc(price="59000", buy=False, reduce=True)))


@pytest.mark.parametrize("mode", ["default", "unifiedAccount"])
def test_a_mark_that_ticks_between_reads_does_not_outdate_a_stop(stack, mode):
    bot = Bot(stack, minimal(**STOPS))
    stack.venue.set_account_mode(bot.user, mode)
    bot.execute(open_with_stop())
    honest = stack.venue.info

    def info(request):
        stack.venue.set_mark("BTC", stack.venue.mark("BTC") + 1)
        return honest(request)

    stack.attestor._sources["hyperliquid_market"].links["mainnet"].transport = info
    bot.wait(5)
    bot.signs(open_with_stop())


def test_an_activation_reopens_the_way_out_after_every_clock_ran_ahead(stack):
    draft = minimal(rate_limit={"max_actions": 2})
    bot = Bot(stack, draft)
    bot.wait(86_400)
    bot.signs(order(ioc()))
    bot.signs(CLOSE)
    bot.wait(-86_400)
    bot.activate(draft)
    bot.refuses(CLOSE, "rate_limit")
    bot.wait(70)
    bot.signs(CLOSE)
