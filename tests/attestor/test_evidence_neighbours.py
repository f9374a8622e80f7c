"""Whole decisions on production's budget: what one account can do to another, and venues with many dexes."""

import json
from contextlib import suppress

import pytest

from pakt_proto.faults import Fault
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.context_pb2 import ContextSelection
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction
from pakt_proto.v1.proposal_pb2 import Intent
from tests.kit import BTC, asset, balanced, minimal
from tests.trading.actions import ioc, order
from tests.trading.production import Bot, production

CLOSE = order(ioc(buy=False, reduce=True))
either_way = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "polled"])


def started(directory, **options):
    stack = production(directory, metered=True, **options)
    stack.pass_time(2000)
    return stack


def on_dex(number):
    return 100_000 + 10_000 * number


def poll_two_dexes(bot, _):
    bot.context(on_dex(3), on_dex(4))


def poll_every_dex(bot, second):
    selection = ContextSelection(assets=[on_dex(3 + second % 27)], marks_only=second % 2)
    bot.stack.host.GetExecutionContext(rpc.GetExecutionContextRequest(account_id=bot.id, selection=selection))


def dry_run_in_forbidden_markets(bot, second):
    if second % 15 == 0:
        now_ms, action = bot.stack.now_ms, order(ioc(on_dex(5 + second // 15), "0.2", "100"))
        message = HyperliquidAction(
            action_json=json.dumps(action), nonce=now_ms, expires_after_ms=now_ms + 2000
        )
        proposal = bot.proposal(Intent(hyperliquid_action=message))
        bot.stack.host.CheckExecution(rpc.CheckExecutionRequest(proposal=proposal))


@either_way
@pytest.mark.parametrize("nuisance", [poll_two_dexes, dry_run_in_forbidden_markets, poll_every_dex])
def test_one_account_costs_its_neighbours_no_exit_and_no_open(tmp_path, stream, nuisance):
    stack = started(tmp_path, stream=stream, dexes=30)
    allowed = {"assets": [asset(BTC), asset(on_dex(3)), asset(on_dex(4))]}
    noisy, leaving = Bot(stack, balanced(allowed_assets=allowed)), Bot(stack, minimal())
    opening, served = Bot(stack, minimal()), 0
    for second in range(120):
        with suppress(Fault):
            nuisance(noisy, second)
            served += 1
        if second % 2:
            leaving.signs(CLOSE)
        if second % 12 == 11:
            opening.signs(order(ioc()))
        stack.pass_time(1000)
    Bot(stack, balanced()).signs(order(ioc()))
    assert served >= (20 if nuisance is poll_every_dex else 110)


@either_way
def test_an_exit_on_a_hip3_dex_gets_marks_beside_a_poller(tmp_path, stream):
    stack = started(tmp_path, stream=stream, dexes=30)
    noisy = Bot(stack, balanced())
    leaving = Bot(stack, minimal(allowed_assets={"assets": [asset(on_dex(1) + 1)]}))
    for second in range(100):
        with suppress(Fault):
            noisy.context(on_dex(3 + second % 27))
        leaving.signs(order(ioc(on_dex(1) + 1, "0.1", "400", buy=False, reduce=True)))
        stack.pass_time(1000)


@either_way
def test_a_unified_account_on_nine_dexes_opens_after_setting_its_leverage(tmp_path, stream):
    stack = started(tmp_path, stream=stream, dexes=10)
    bot = Bot(stack, minimal(leverage_setting_cap={"max_x": 3}))
    stack.venue.set_account_mode(bot.user, "unified")
    bot.execute({"type": "updateLeverage", "asset": BTC, "isCross": True, "leverage": 3})
    bot.signs(order(ioc()))


@pytest.mark.parametrize("mode", ["standard", "unified"])
def test_three_reads_and_a_close_on_209_dexes(tmp_path, mode):
    stack = started(tmp_path, stream=True, dexes=209)
    bot = Bot(stack, minimal())
    stack.venue.set_account_mode(bot.user, mode)
    stack.venue.set_position(bot.user, "BTC", "0.001")
    for _ in range(3):
        bot.context(BTC)
        stack.pass_time(3000)
    bot.execute(CLOSE)
    assert stack.venue.weight_used() < 300


def test_without_the_stream_209_dexes_still_leave_the_exit_open(tmp_path):
    stack = started(tmp_path, dexes=209)
    bot = Bot(stack, balanced())
    stack.venue.set_account_mode(bot.user, "unified")
    stack.venue.set_position(bot.user, "BTC", "0.001")
    bot.signs(order(ioc()))
    for _ in range(3):
        stack.pass_time(3000)
        with pytest.raises(Fault, match="budget is spent"):
            bot.ask(order(ioc()))
    bot.execute(CLOSE)


def test_an_open_is_not_judged_on_the_old_terms_that_serve_an_exit(tmp_path):
    stack = started(tmp_path, stream=True)
    bot = Bot(stack, minimal())
    bot.signs(CLOSE)
    stack.venue.set_outage("metaAndAssetCtxs")
    stack.pass_time(61_000)
    honest = stack.attestor.GetEvidence

    def as_if_for_an_exit(request):
        for need in request.needs:
            need.for_exit, need.hyperliquid.terms_ms = True, 0
        return honest(request)

    stack.attestor.GetEvidence = as_if_for_an_exit
    bot.signs(CLOSE)
    with pytest.raises(Fault, match="the market's terms is stale"):
        bot.ask(order(ioc()))
