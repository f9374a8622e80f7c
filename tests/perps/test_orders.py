"""Limit orders, cancels, margin, sub-accounts and history, under production's cache and weight budget."""

import threading
from decimal import Decimal

import pytest

from pakt import Code, Fault, drafting
from pakt.account import Account
from pakt.drafting.registry import Registry
from pakt.drafting.templates import template
from pakt.perps import HyperliquidVenue, Perps
from pakt_simulator.hyperliquid.server import VenueServer
from tests.perps.perps_kit import Desk, lose_reply, production_stack, steps

STOP = ("Stop Market", 58_000)


@pytest.fixture
def stack(tmp_path):
    return production_stack(tmp_path)


@pytest.fixture
def bot(stack):
    return Desk(stack, template("bot"))


@pytest.fixture
def guarded(stack):
    """Orders may rest, and stops are required."""
    return Desk(stack, resting_orders=True, require_stop_loss=True)


def setting(desk, coin="BTC"):
    leverage = desk.venue.info({"type": "activeAssetData", "user": desk.user, "coin": coin})["leverage"]
    return leverage["value"], leverage["type"]


def test_a_limit_open_rests_fills_and_is_closed_at_a_limit(bot):
    report = bot.open(stop=None, limit_price="59000.7")
    (order,) = bot.perps.get_orders()
    assert (report.status, report.order_id, bot.held()) == ("resting", order.order_id, 0)
    assert (order.kind, order.side, order.limit_price) == ("limit", "buy", 59_000)
    bot.venue.set_mark("BTC", 59_000)
    bot.wait(30)
    assert (bot.close(limit_price=61_000).status, bot.held()) == ("resting", order.size)
    bot.venue.set_mark("BTC", 61_000)
    closed, opened = bot.perps.get_fills()
    assert (closed.realized_pnl_usd, closed.cause, opened.realized_pnl_usd) == (order.size * 2000, "order", 0)


def test_a_limit_through_the_book_is_narrowed_and_post_only_is_rejected(bot):
    assert bot.open(stop=None, limit_price=70_000, time_in_force="post_only").status == "rejected"
    assert bot.open(stop=None, limit_price=70_000).status == "filled"
    with pytest.raises(Fault, match="gtc needs a limit_price"):
        bot.close(time_in_force="gtc")


def test_a_limit_does_not_rest_where_the_pakt_forbids_it(stack):
    desk = Desk(stack)
    report = desk.open(limit_price=59_900)
    assert (report.status, desk.perps.get_orders()) == ("not_filled", [])
    assert "allows no resting orders" in report.notes[0]
    assert [v.kind for v in desk.open(limit_price=59_900, time_in_force="gtc").violations] == [
        "resting_orders"
    ]
    assert desk.open(limit_price=60_010).protection == "covered"
    assert desk.close(limit_price=60_100).status == "not_filled"
    assert (desk.close(limit_price=59_990).status, desk.held()) == ("filled", 0)


@pytest.mark.parametrize("is_lost", [False, True])
def test_the_part_of_a_resting_open_that_fills_at_once_gets_a_stop(guarded, is_lost):
    guarded.venue.set_leverage(guarded.user, "BTC", 3)
    guarded.venue.queue_fills(["0.5"])
    guarded.api.after_exchange = [lose_reply] if is_lost else []
    report = guarded.open(limit_price=60_000)
    assert (report.status, report.protection) == ("resting", "covered")
    assert report.filled_size == guarded.held() > 0


def test_cancelling_a_part_filled_open_gives_what_filled_its_stop(guarded):
    order_id = guarded.open(limit_price=59_000).order_id
    assert [each.waits_for for each in guarded.perps.get_orders("BTC")] == [order_id, None]
    guarded.venue.fill_order(guarded.user, order_id, "0.001")
    report = guarded.perps.cancel_orders("BTC")
    assert (report.status, report.protection, guarded.triggers()) == ("cancelled", "covered", [STOP])


def test_an_order_that_is_gone_and_a_refused_stop_spoil_no_other_cancel(guarded):
    guarded.open()
    ids = [guarded.venue.rest_order(guarded.user, "BTC", True, "0.001", 50_000 + n) for n in range(45)]
    # It goes after the orders were read, and before its own batch.
    guarded.api.after_exchange = [lambda: guarded.venue.fill_order(guarded.user, ids[0])]
    report = guarded.perps.cancel_orders("BTC", [999_999, *(o.order_id for o in guarded.perps.get_orders())])
    assert (report.status, sorted(report.cancelled), guarded.triggers()) == ("refused", ids, [STOP])
    assert "999999" in report.notes[0] and report.violations[0].kind == "require_stop_loss"


def test_a_resting_order_is_cancelled_by_a_new_process_while_nothing_can_be_read(guarded):
    order_id = guarded.open(limit_price=59_000).order_id
    old = guarded.account
    guarded.account = Account(old.connection, old.name, old._proposer.secret)
    guarded.restart()
    guarded.perps.venue.instrument("BTC")
    guarded.wait(60)
    guarded.venue.set_outage(["info"])
    assert (guarded.perps.cancel_orders("BTC", [order_id]).ok, guarded.triggers()) == (True, [])


@pytest.mark.parametrize(
    ("order", "rule"),
    [
        ({"size_usd": 300}, "open_size_cap"),
        ({"stop": None}, "require_stop_loss"),
        ({"stop": 61_000}, "protective_orders"),
    ],
)
def test_a_refused_open_leaves_the_leverage(stack, order, rule):
    desk = Desk(stack, template("perps-agent"))
    before, report = setting(desk), desk.open(**order)
    assert ([v.kind for v in report.violations], report.steps, setting(desk)) == ([rule], [], before)


def test_the_leverage_does_not_take_the_last_action_that_the_open_needs(stack):
    draft = template("perps-agent")
    rules = [c | {"max_actions": 2} if c["kind"] == "rate_limit" else c for c in draft["constraints"]]
    desk = Desk(stack, draft | {"constraints": rules})
    before, report = setting(desk), desk.open()
    assert ([v.kind for v in report.violations], setting(desk)) == (["rate_limit"], before)


def test_the_leverage_is_put_back_if_the_new_setting_is_what_fails(bot):
    before, report = setting(bot), bot.open(stop=None, size_usd=2000, leverage=1)
    assert (report.ok, setting(bot)) == (False, before), steps(report)


def test_an_isolated_only_market_is_opened_funded_and_closed(bot):
    bot.venue.set_isolated_only("BTC")
    market = bot.perps.get_market("BTC")
    assert (market.isolated_only, market.unsupported) == (True, None)
    with pytest.raises(Fault, match="allows only isolated"):
        bot.open(margin_mode="cross")
    position = bot.open().position
    assert (position.margin_mode, position.covered_by_stop) == ("isolated", True)
    for arguments, change in (({"add_usd": 30}, 30), ({"remove_usd": 10}, 20)):
        report = bot.perps.adjust_isolated_margin("BTC", **arguments, reason="test")
        assert report.position.margin_used_usd == position.margin_used_usd + change
    assert bot.close().protection == "flat"


def test_the_margin_mode_is_chosen_once_and_then_kept(bot):
    assert bot.open(margin_mode="isolated").ok and bot.open().ok
    assert setting(bot) == (3, "isolated")
    with pytest.raises(Fault, match="position is isolated"):
        bot.open(margin_mode="cross")


def test_reads_and_trades_go_to_the_pakts_sub_account(stack, monkeypatch):
    address = "0x" + "5a" * 20
    monkeypatch.setattr("pakt_simulator.hyperliquid.state.State.add_sub_account", _at(address))
    config = {"allowed_markets": ["BTC"], "sub_account": address}
    desk = Desk(stack, drafting.source_of(config, Registry(stack.venue.info)).draft)
    stack.venue.create_sub_account(desk.user, "agent")
    stack.venue.fund(address, 800)
    stack.venue.set_position(desk.user, "BTC", "-0.01")
    assert desk.open().protection == "covered"
    desk.restart()
    (position,), account = desk.perps.get_position(), desk.perps.get_account()
    assert (position.size, account.address) == (stack.venue.position(address, "BTC"), address)

    def disabled(_):
        raise Fault(Code.PAKT_NOT_ACTIVE, "disabled")

    later = Account(desk.account.connection, desk.account.name, None)
    with monkeypatch.context() as patch:
        patch.setattr(later, "context", lambda *_, **__: disabled(None))
        assert "0x" + later.funds_address().hex() == address
    assert (desk.close().protection, desk.held()) == ("flat", Decimal("-0.01"))


def _at(address):
    """The Pakt must name the sub-account before its master exists."""

    def add_sub_account(state, master, name):
        state.edit(master).sub_accounts[name] = address
        state.edit(address).master = master
        return address

    return add_sub_account


@pytest.mark.parametrize(("mark", "cause"), [(57_900, "stop_loss"), (65_100, "take_profit")])
def test_fills_show_why_a_position_has_gone(bot, mark, cause):
    size = bot.open(take_profit=65_000).filled_size
    bot.venue.set_mark("BTC", mark)
    (fill,) = bot.perps.get_fills("BTC", limit=1)
    assert (fill.cause, fill.realized_pnl_usd) == (cause, size * (mark - 60_000)) and fill.fee_usd > 0
    assert bot.perps.get_fills("ETH") == []


def test_candles_and_the_book(bot):
    for mark in (61_000, 59_000, 60_500):
        bot.venue.set_mark("BTC", mark)
    *earlier, last = bot.perps.get_candles("BTC", "5m", 3)
    assert (len(earlier), last.open, last.high, last.low, last.close) == (2, 60_000, 61_000, 59_000, 60_500)
    book = bot.perps.get_order_book("BTC", 2)
    assert [level.price for level in book.bids + book.asks] == [60_499, 60_498, 60_501, 60_502]
    with pytest.raises(Fault, match="interval: must be one of"):
        bot.perps.get_candles("BTC", "7m")


@pytest.mark.parametrize("has_websocket", [True, False])
def test_among_209_dexes_a_new_one_is_seen_and_the_budget_is_left_for_a_close(stack, has_websocket):
    venue = stack.venue
    for number in range(209 - len(venue.info({"type": "perpDexs"}))):
        venue.add_dex(f"d{number}")
    desk = Desk(stack, allowed_markets=["BTC", "xyz:TSLA"])
    venue.set_outage(None if has_websocket else ["ws"])
    with (
        VenueServer(venue) as server,
        Perps(desk.account, HyperliquidVenue(server.url, bytes.fromhex(desk.user[2:]))) as perps,
    ):
        assert desk.open().ok
        assert [each.market for each in perps.get_position()] == ["BTC"]
        venue.fund(desk.user, 500, "xyz")
        venue.fill_order(desk.user, venue.rest_order(desk.user, "xyz:TSLA", True, "0.1", 400))
        before = venue.weight_used()
        for _ in range(3):
            positions = perps.get_position()
            assert [each.market for each in positions] == ["BTC", "xyz:TSLA"]
            assert bool(positions.notes) != has_websocket
        assert venue.weight_used() - before < 200
        assert perps.get_account().equity_usd > 1400
        assert perps.close_position("BTC", reason="test").protection == "flat"


def test_a_mid_from_before_the_host_stalled_does_not_confirm_its_mark(bot, monkeypatch):
    answer, read_mid, mid_was_read = (
        bot.stack.host.GetExecutionContext,
        bot.perps.venue.mid,
        threading.Event(),
    )
    old = []

    def mid(instrument):
        try:
            return read_mid(instrument)
        finally:
            mid_was_read.set()

    def stall(request):
        if not old:
            old.append(answer(request))
            mid_was_read.wait(10)
            bot.venue.set_mark("BTC", 62_000)
            bot.wait(2)
        return old[0]

    monkeypatch.setattr(bot.perps.venue, "mid", mid)
    monkeypatch.setattr(bot.stack.host, "GetExecutionContext", stall)
    with pytest.raises(Fault, match="the venue's is 62000"):
        bot.open()
