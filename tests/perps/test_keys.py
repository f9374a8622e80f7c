"""A write with an idempotency key takes effect once, across restarts and crashes."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from pakt import Fault
from pakt.drafting.templates import template
from pakt.marks import state_directory
from pakt_simulator.sandbox import Sandbox
from tests.perps.perps_kit import Desk, lose_reply, mcp_tools, production_stack

FULL = Decimal("0.00332")


class Killed(BaseException):
    pass


def kill(*_):
    raise Killed


@pytest.fixture
def desk(tmp_path):
    desk = Desk(production_stack(tmp_path), template("perps-agent"))
    desk.venue.set_leverage(desk.user, "BTC", 3)
    return desk


def test_a_repeat_gets_the_first_result_and_another_request_an_error(desk):
    first = desk.open(idempotency_key="../one")
    desk.restart()
    again = desk.open(size_usd="200.0", idempotency_key="../one")
    assert (again.replayed, again.steps, again.position, desk.held()) == (
        True,
        first.steps,
        first.position,
        FULL,
    )
    with pytest.raises(Fault, match="used for another request"):
        desk.open(size_usd=100, idempotency_key="../one")
    for _ in range(2):
        desk.close(60, idempotency_key="two")
    assert desk.held() == FULL - Decimal("0.001")


def test_two_servers_with_one_key_open_once(desk):
    servers = [desk.perps, desk.restart() or desk.perps]

    def open_(perps):
        return perps.open_position("BTC", "long", 200, 3, 58_000, reason="test", idempotency_key="k").replayed

    with ThreadPoolExecutor(2) as threads:
        assert (sorted(threads.map(open_, servers)), desk.held()) == ([False, True], FULL)


def test_a_call_that_did_nothing_leaves_its_key_free(desk):
    assert desk.open(size_usd=300, idempotency_key="k").status == "refused"
    desk.venue.queue_fills([0])
    assert desk.open(idempotency_key="k").status == "not_filled"
    assert (desk.open(idempotency_key="k").replayed, desk.held()) == (False, FULL)


def test_a_crash_after_a_partial_fill_is_finished_and_not_repeated(desk):
    desk.venue.queue_fills(["0.5"])
    desk.api.after_exchange = [kill]
    with pytest.raises(Killed):
        desk.open(idempotency_key="k")
    desk.restart()
    report = desk.open(idempotency_key="k")
    assert (report.status, report.replayed, report.protection) == ("partly_filled", True, "covered")
    assert desk.held() == FULL / 2


def test_a_crash_after_a_partial_close_does_not_close_more(desk):
    desk.open()
    desk.api.after_exchange = [kill]
    with pytest.raises(Killed):
        desk.close(60, idempotency_key="k")
    assert (desk.close(60, idempotency_key="k").filled_size, desk.held()) == (
        Decimal("0.001"),
        Decimal("0.00232"),
    )


def test_an_order_that_was_signed_and_never_sent_must_expire_before_the_next(desk, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(desk.api, "exchange", kill)
        desk.open(idempotency_key="k")
    started_ms = desk.stack.now_ms
    assert (desk.open(idempotency_key="k").status, desk.held()) == ("filled", FULL)
    assert desk.stack.now_ms - started_ms > 15_000


def test_an_unknown_outcome_is_asked_about_and_never_sent_again(desk):
    desk.api.after_exchange = [lambda: (desk.venue.set_outage("all"), lose_reply())]
    assert desk.open(idempotency_key="k").status == "unknown"
    desk.venue.set_outage(["orderStatus"])
    assert desk.open(idempotency_key="k").status == "unknown"
    desk.venue.set_outage(None)
    assert (desk.open(idempotency_key="k").status, desk.held()) == ("filled", FULL)


def test_a_damaged_record_trades_nothing(desk):
    desk.open(idempotency_key="k")
    (record,) = (state_directory() / desk.account.id.hex() / "keys").glob("*.json")
    record.write_text("{")
    with pytest.raises(Fault, match="cannot use the idempotency key's record"):
        desk.open(idempotency_key="k")
    assert desk.held() == FULL


@pytest.fixture
def production(tmp_path):
    with Sandbox(tmp_path, metered=True, fact_lifetime_ms=None) as running:
        yield running


def test_through_a_real_client_and_a_restart_of_the_server(production):
    trader = production.add_trader(template("bot"))
    path = trader.save_profile()
    order = {"market": "BTC", "side": "long", "size_usd": 100, "leverage": 3, "reason": "test"}
    with mcp_tools(production.command, path) as tools:
        first = tools.call("perps_open_position", **order, idempotency_key="k", margin_mode="isolated")
    with mcp_tools(production.command, path) as tools:
        again = tools.call("perps_open_position", **order, idempotency_key="k", margin_mode="isolated")
        assert again == first | {"replayed": True}
        bid = tools.call("perps_get_order_book", market="BTC", depth=20)["bids"][-1]["price"]
        resting = tools.call("perps_open_position", **order, limit_price=bid)["order_id"]
        tools.call("perps_set_take_profit", market="BTC", take_profit_price=90_000)
        assert [each["kind"] for each in tools.call("perps_get_orders")["orders"]] == ["take_profit", "limit"]
        assert tools.call("perps_cancel_orders", market="BTC", order_ids=[str(resting)])["cancelled"] == [
            resting
        ]
        tools.call("perps_cancel_take_profit", market="BTC")
        tools.call("perps_adjust_isolated_margin", market="BTC", add_usd=5, reason="test")
        assert len(tools.call("perps_get_candles", market="BTC", count=2)["candles"]) == 2
        assert [each["size"] for each in tools.call("perps_get_fills")["fills"]] == [first["filled_size"]]
        assert tools.call("perps_get_orders") == {"orders": []}
