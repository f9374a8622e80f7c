"""What the tools show of an account that its owner also uses, under production's cache and weight budget."""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from pakt import Fault
from pakt.drafting.registry import Registry
from pakt.drafting.templates import template
from pakt.mcp import perps_tools
from pakt.mcp.tools import ToolServer
from tests.kit import balanced
from tests.perps.perps_kit import Desk, lose_reply, production_stack, steps

ODD_ROWS = [
    None,
    "new",
    {},
    {"type": "hedge", "orderType": 7, "children": [None], "position": {"coin": "SOL"}},
]


@pytest.fixture
def stack(tmp_path):
    return production_stack(tmp_path)


@pytest.fixture
def desk(stack):
    return Desk(stack, template("perps-agent"))


def call(desk, tool, **arguments):
    server = ToolServer()
    perps_tools.register(server, SimpleNamespace(perps=desk.perps))
    return server.call(tool, arguments).structured_content


def open_by_mcp(desk, leverage=3):
    order = {"market": "BTC", "side": "long", "size_usd": 200, "stop_loss_price": 58_000}
    return call(desk, "perps_open_position", **order, leverage=leverage, reason="test")


def add_rows(desk, kind, rows_of, rows):
    honest = desk.api.info

    def info(request):
        reply = honest(request)
        if request["type"] == kind:
            rows_of(reply).extend(rows)
        return reply

    desk.api.info = info
    desk.perps.venue.registry = Registry(info)


@pytest.mark.parametrize("order_type", ["Trailing Stop Market", "Stop Trailing Market", "Take Profit Ladder"])
def test_an_order_of_an_unknown_type_is_neither_a_stop_nor_a_take_profit(desk, order_type):
    desk.venue.set_position(desk.user, "BTC", "0.002")
    desk.venue.rest_unknown_order(desk.user, "BTC", False, "0.002", True, order_type)
    # As it is once it has activated.
    active = desk.venue.open_orders(desk.user)[0] | {"oid": 10**9, "triggerPx": "59000.0"}
    add_rows(desk, "frontendOpenOrders", lambda reply: reply, [active])
    (position,) = desk.perps.get_position()
    assert (position.triggers, position.covered_by_stop) == ((), False)
    assert desk.perps.cancel_stop_loss("BTC").status == "unchanged"
    assert desk.perps.adjust_stop_loss("BTC", 58_000).protection == "covered"
    assert desk.open().protection == "covered"


def test_an_odd_row_spoils_no_other(desk):
    desk.venue.set_account_mode(desk.user, "unified")
    for kind in ("frontendOpenOrders", "fundingHistory", "userFills", "perpDexs"):
        add_rows(desk, kind, lambda reply: reply, ODD_ROWS)
    add_rows(desk, "clearinghouseState", lambda reply: reply["assetPositions"], ODD_ROWS)
    add_rows(desk, "spotClearinghouseState", lambda reply: reply["balances"], ODD_ROWS)
    desk.api.after_exchange = [lambda: None, lose_reply]
    report = desk.open()
    assert (report.average_price, report.protection) == (60_000, "covered")
    shown = call(desk, "perps_get_position")
    assert [each["covered_by_stop"] for each in shown["positions"]] == [True]
    account = desk.perps.get_account()
    assert account.equity_usd == desk.venue.equity(desk.user)
    for notes in (shown["notes"], account.notes):
        assert any("A position in SOL is left out" in note for note in notes)
    with pytest.raises(Fault, match="cannot read the SOL position"):
        desk.perps.get_position("SOL")
    assert desk.perps.get_market("xyz:TSLA").mark == 400
    assert len(desk.perps.get_funding_history("BTC")) == 24


@pytest.mark.parametrize(
    ("mode", "coin", "price", "available"),
    [
        ("standard", "BTC", 50_000, [250, 1000]),
        ("standard", "xyz:TSLA", 300, [1000, 250]),
        ("unified", "xyz:TSLA", 300, [1250]),
    ],
)
def test_a_resting_order_holds_margin(desk, mode, coin, price, available):
    venue = desk.venue
    venue.fund(desk.user, 1000, "xyz")
    venue.set_account_mode(desk.user, mode)
    venue.set_leverage(desk.user, coin, 2)
    venue.rest_order(desk.user, coin, True, Decimal(1500) / price, price)
    account = desk.perps.get_account()
    assert [pool.available_margin_usd for pool in account.pools] == available
    assert account.available_margin_usd == 1250


def test_a_position_does_not_hide_what_a_resting_order_holds(desk):
    desk.venue.set_leverage(desk.user, "BTC", 2)
    desk.venue.set_position(desk.user, "BTC", "0.005")
    desk.venue.rest_order(desk.user, "BTC", True, "0.03", 50_000)
    assert desk.perps.get_account().available_margin_usd == 100


@pytest.mark.parametrize("leverage", [3, 3.0, "3"])
def test_an_open_and_the_account_show_the_loss_caps_headroom(desk, leverage):
    (before,) = call(desk, "perps_get_account")["loss_caps"]
    assert (before["kind"], before["limit_usd"], before["remaining_usd"]) == ("daily_loss_cap", "100", "100")
    (after,) = open_by_mcp(desk, leverage)["loss_caps"]
    # $200 leaves at 5% under a stop that is 3.3% down.
    assert 16 < Decimal(after["used_usd"]) == 100 - Decimal(after["remaining_usd"]) < 18


def test_an_open_past_a_loss_cap_is_refused_with_its_headroom(desk):
    assert desk.open().ok
    desk.venue.set_equity(desk.user, 920)
    desk.wait(30)
    report = desk.open()
    assert [each.kind for each in report.violations] == ["daily_loss_cap"]
    assert 0 < report.loss_caps[0].remaining_usd < 5 and desk.close().ok


def test_a_pakt_without_loss_caps_costs_no_account_read(stack):
    assert Desk(stack, balanced()).perps.get_account().loss_caps == ()
    assert "frontendOpenOrders" not in stack.venue.request_counts()


def spend_the_budget(stack):
    for _ in range(20):
        Desk(stack, balanced()).account.context()


def test_a_fault_gives_its_retry_time(stack, desk):
    spend_the_budget(stack)
    error = open_by_mcp(desk)["error"]
    assert (error["code"], error["retry"]) == ("evidence_unavailable", "wait")
    assert call(desk, "perps_get_account")["loss_caps"] is None
    desk.wait(error["retry_after_ms"] / 1000)
    assert open_by_mcp(desk)["ok"]


def test_a_fault_after_a_first_action_gives_its_retry_time(stack, desk):
    desk.open()
    spend_the_budget(stack)
    report = desk.perps.adjust_stop_loss("BTC", 59_000)
    assert report.ok and steps(report) == [("stop_adjusted", "accepted"), ("stop_replaced", "not_executed")]
    desk.wait(report.retry_after_ms / 1000)
    assert steps(desk.perps.adjust_stop_loss("BTC", 59_000)) == [("stop_replaced", "accepted")]


def test_sized_stops_are_joined_by_a_whole_one_before_a_looser_is_cancelled(desk):
    desk.venue.set_position(desk.user, "BTC", "0.002")
    desk.perps.adjust_stop_loss("BTC", 58_000)
    desk.open(stop=59_000)
    desk.wait(20)
    assert desk.close(120).ok
    report = desk.perps.adjust_stop_loss("BTC", 59_000)
    assert steps(report) == [("stop_adjusted", "accepted"), ("stop_replaced", "accepted")]
    assert desk.triggers() == [("Stop Market", 59_000)] * 2
