"""The SDK's writes when things go wrong, against the real enclave and the simulated venue."""

from decimal import Decimal

import pytest

from pakt import Code, Fault
from pakt_simulator.inprocess import Stack
from tests.kit import balanced
from tests.perps.perps_kit import ACCOUNT_READS, Desk, lose_reply, steps

FULL, HALF = Decimal("0.00332"), Decimal("0.00166")
STOP = ("Stop Market", 58_000)
BUILDER = "0x" + "b1" * 20


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)


@pytest.fixture
def desk(stack):
    desk = Desk(stack)
    stack.venue.set_leverage(desk.user, "BTC", 3)
    return desk


def test_no_fill(desk):
    desk.venue.set_fill(0)
    report = desk.open()
    assert (report.ok, report.status, desk.held(), desk.triggers()) == (False, "not_filled", 0, [])


def test_a_partial_fill_gets_both_triggers_back(desk):
    desk.venue.queue_fills(["0.5"])
    report = desk.open(take_profit=65_000)
    assert (report.ok, report.status, report.filled_size, report.protection) == (
        True,
        "partly_filled",
        HALF,
        "covered",
    )
    assert desk.triggers() == [STOP, ("Take Profit Market", 65_000)]


def test_an_addition_gets_its_tighter_stop_though_a_looser_one_covers_it(desk):
    desk.venue.queue_fills(["0.5", "0.5"])
    desk.open()
    desk.open(stop=59_000)
    assert desk.triggers() == [STOP, ("Stop Market", 59_000)]


def test_a_rejected_attached_stop_is_placed_again(desk):
    desk.venue.fail_next_triggers(1)
    assert steps(desk.open()) == [("open", "filled"), ("stop_placed", "accepted")]
    assert (desk.held(), desk.triggers()) == (FULL, [STOP])


@pytest.mark.parametrize(("side", "stop"), [("long", 58_000), ("short", 62_000)])
def test_a_position_that_cannot_be_protected_is_closed(desk, side, stop):
    desk.venue.fail_next_triggers(2)
    report = desk.open(side, stop=stop)
    assert steps(report) == [("open", "filled"), ("stop_placed", "rejected"), ("close_unprotected", "filled")]
    assert (report.ok, report.status, report.protection, desk.held()) == (
        False,
        "closed_unprotected",
        "flat",
        0,
    )


def test_a_mark_that_passes_the_stop_before_it_is_placed_closes_the_position(desk):
    desk.venue.queue_fills(["0.5"])
    desk.api.after_exchange = [lambda: desk.venue.set_mark("BTC", 57_000)]
    report = desk.open()
    assert steps(report)[1:] == [("stop_placed", "refused"), ("close_unprotected", "filled")]
    assert desk.held() == 0


def test_a_position_that_can_be_neither_protected_nor_closed_says_so(desk):
    desk.venue.queue_fills(["0.5", 0, 0, 0])
    desk.venue.fail_next_triggers(9)
    report = desk.open()
    assert (report.ok, report.status, report.protection, desk.held()) == (False, "unprotected", "none", HALF)


def test_a_fill_is_protected_though_reads_fail_just_after_it(desk):
    desk.venue.queue_fills(["0.5"])
    desk.api.after_exchange = [lambda: desk.venue.set_outage(ACCOUNT_READS)]
    report = desk.open()
    assert (report.ok, report.protection, desk.triggers()) == (True, "unconfirmed", [STOP])


def test_a_fill_is_reported_though_the_host_fails_just_after_it(desk, monkeypatch):
    def down(_):
        raise Fault(Code.OVERLOADED, "busy")

    def fail_host():
        for method in ("ProposeExecution", "GetExecutionContext", "RecordCompletion"):
            monkeypatch.setattr(desk.stack.host, method, down)

    desk.venue.queue_fills(["0.5"])
    desk.api.after_exchange = [fail_host]
    report = desk.open()
    assert (report.status, report.filled_size) == ("unprotected", HALF)
    assert "was not recorded" in report.notes[-1]


def test_a_lost_reply_is_looked_up_and_not_traded_twice(desk):
    desk.venue.queue_fills(["0.5"])
    desk.api.after_exchange = [lose_reply, lose_reply]
    report = desk.open()
    assert steps(report) == [("open", "partly_filled"), ("stop_placed", "accepted")]
    assert (report.filled_size, report.average_price, desk.held(), desk.triggers()) == (
        HALF,
        60_000,
        HALF,
        [STOP],
    )


def test_an_order_that_the_host_submitted_first_is_reported_as_filled(desk, monkeypatch):
    submit = desk.api.exchange
    monkeypatch.setattr(desk.api, "exchange", lambda submission: submit(submission) and submit(submission))
    report = desk.open()
    assert (report.status, report.filled_size, desk.triggers()) == ("filled", desk.held(), [STOP])


def test_a_lost_reply_that_cannot_be_looked_up_is_judged_by_the_position(desk):
    desk.venue.queue_fills(["0.5"])
    desk.venue.set_outage(["orderStatus"])
    desk.api.after_exchange = [lose_reply]
    report = desk.open()
    assert (report.status, report.filled_size, desk.held(), desk.triggers()) == (
        "partly_filled",
        HALF,
        HALF,
        [STOP],
    )


@pytest.mark.parametrize("mode", ["error", "hang", "nonsense"])
def test_an_unanswered_order_is_given_up_only_once_it_has_expired(desk, mode):
    desk.venue.set_outage(["exchange"], mode)
    started_ms = desk.stack.now_ms
    assert desk.open().status == "not_executed"
    assert desk.stack.now_ms - started_ms > 17_000


def test_an_outcome_that_cannot_be_learnt_is_unknown(desk):
    def go_dark():
        desk.venue.set_outage("all")
        lose_reply()

    desk.api.after_exchange = [go_dark]
    report = desk.open()
    assert (report.ok, report.status, report.protection, desk.held()) == (
        False,
        "unknown",
        "unconfirmed",
        FULL,
    )


def test_an_opposite_position_must_be_closed_first(desk):
    desk.open()
    report = desk.open("short", stop=62_000)
    assert ([v.kind for v in report.violations], report.steps, desk.held()) == (
        ["opposite_position"],
        [],
        FULL,
    )


def test_refused_leverage_opens_nothing(desk):
    report = desk.open(leverage=4)
    assert (report.violations[0].kind, report.violations[0].limit, report.violations[0].actual) == (
        "leverage_setting_cap",
        "3",
        "4",
    )
    assert (steps(report), desk.held()) == ([("leverage", "refused")], 0)


@pytest.mark.parametrize("mark", ["0.0123456", "0.987654", "9.99987", "9999.93", "99999.7", "123456.7"])
@pytest.mark.parametrize("sign", [1, -1])
def test_prices_and_sizes_fit_the_venue_and_the_pakt(stack, mark, sign):
    coin = "SIM2" if float(mark) < 10 else "BTC"
    stack.venue.set_mark(coin, mark)
    desk = Desk(stack, allowed_markets=[coin])
    stop, profit = float(mark) * (1 - sign * 0.031), float(mark) * (1 + sign * 0.11)
    report = desk.perps.open_position(
        coin, "long" if sign > 0 else "short", 250, 2, stop, profit, reason="test"
    )
    assert (report.status, report.protection) == ("filled", "covered"), report.message
    assert 240 < report.position.size_usd <= 250
    placed = next(t.trigger_price for t in report.position.triggers if t.kind == "stop_loss")
    assert 0 <= sign * (float(placed) / stop - 1) < 0.01
    assert desk.perps.close_position(coin, reason="test").protection == "flat"


def test_the_builder_is_paid_once_approved(stack):
    desk = Desk(stack, builder_code={"address": BUILDER, "fee_tenths_bp": 50})
    assert "No builder fee" in desk.open().notes[0]
    stack.venue.approve_builder(desk.user, BUILDER, 50)
    desk.close()
    fills = stack.venue.info({"type": "userFills", "user": desk.user})
    assert sorted(Decimal(fill.get("builderFee", 0)) for fill in fills) == [
        0,
        FULL * 60_000 * Decimal("0.0005"),
    ]


def test_a_close_goes_on_after_a_partial_fill(desk):
    desk.open()
    desk.venue.queue_fills(["0.5", 0])
    report = desk.close()
    assert (report.status, report.filled_size, report.protection, desk.held()) == ("filled", FULL, "flat", 0)


def test_a_close_that_stays_partial_leaves_the_stop(desk):
    desk.open()
    desk.venue.queue_fills(["0.5", 0, 0])
    report = desk.close()
    assert (report.status, report.protection, desk.held(), desk.triggers()) == (
        "partly_filled",
        "covered",
        HALF,
        [STOP],
    )


def test_a_partial_close(desk):
    desk.open()
    with pytest.raises(Fault, match="at least \\$10"):
        desk.close(5)
    assert (desk.close(60).protection, desk.held()) == ("covered", FULL - Decimal("0.001"))
    assert (desk.close(10_000).protection, desk.held()) == ("flat", 0)


def test_without_an_exit_allowance_a_close_keeps_to_the_size_cap(stack):
    desk = Desk(stack, balanced())
    stack.venue.set_position(desk.user, "BTC", "-0.004")
    assert (steps(desk.close()), desk.held()) == ([("close", "filled")] * 3, 0)


@pytest.mark.parametrize("size", ["0.004", "-0.004"])
@pytest.mark.parametrize(("size_usd", "share_left"), [(None, 0), (60, "0.75")])
def test_a_position_never_seen_is_closed_while_reads_are_down(desk, size, size_usd, share_left):
    desk.venue.set_position(desk.user, "BTC", size)
    desk.venue.set_outage(ACCOUNT_READS)
    report = desk.close(size_usd)
    assert (report.status, report.protection) == ("filled", "unconfirmed")
    assert desk.held() == Decimal(size) * Decimal(share_left)


@pytest.mark.parametrize("size", ["0.009", "-0.002", "0"])
def test_a_stale_memory_of_the_position_does_no_harm(desk, size):
    desk.open()
    desk.venue.set_position(desk.user, "BTC", size)
    desk.venue.set_outage(ACCOUNT_READS)
    report = desk.close()
    assert (report.ok, report.filled_size, desk.held()) == (size != "0", abs(Decimal(size)), 0)


def test_marks_read_without_account_reads_still_show_the_venues_lag(desk):
    desk.venue.set_position(desk.user, "BTC", "0.004")
    desk.venue.set_outage(ACCOUNT_READS)
    desk.venue.set_lag_ms(16 * 60_000)
    with pytest.raises(Fault, match="evidence_unavailable"):
        desk.close()


def test_the_old_stop_stays_if_the_new_one_fails(desk):
    desk.open()
    desk.venue.fail_next_triggers(1)
    assert desk.perps.adjust_stop_loss("BTC", 59_000).status == "rejected"
    assert desk.perps.adjust_stop_loss("BTC", 61_000).violations[0].kind == "protective_orders"
    assert desk.triggers() == [STOP]


def test_adjusting_again_finishes_a_failed_cancel(desk):
    desk.open()
    desk.venue.set_outage(["cancel"])
    assert desk.perps.adjust_stop_loss("BTC", 59_000).ok and len(desk.triggers()) == 2
    desk.venue.set_outage(None)
    assert steps(desk.perps.adjust_stop_loss("BTC", 59_000)) == [("stop_replaced", "accepted")]
    assert desk.triggers() == [("Stop Market", 59_000)]


def test_stops_are_optional_where_the_pakt_says_so(stack):
    desk = Desk(stack, require_stop_loss=False)
    assert desk.open(stop=None).protection == "none"
    assert desk.perps.adjust_stop_loss("BTC", 58_000).protection == "covered"
    assert (desk.perps.cancel_stop_loss("BTC").status, desk.triggers()) == ("cancelled", [])
    assert desk.perps.cancel_stop_loss("BTC").status == "unchanged"
    desk.open()
    assert desk.triggers() == [STOP, STOP] and desk.perps.get_position("BTC")[0].covered_by_stop


@pytest.mark.parametrize(("failures", "protection"), [(0, "covered"), (1, "none")])
def test_a_stop_that_nobody_asked_for_is_stretched_but_closes_nothing(stack, failures, protection):
    desk = Desk(stack, require_stop_loss=False)
    desk.open()
    stack.venue.fail_next_triggers(failures)
    report = desk.open(stop=None)
    assert (report.ok, report.protection, desk.held()) == (True, protection, 2 * FULL)


def test_a_partial_close_mends_a_stop_that_is_too_small(desk):
    desk.open()
    desk.venue.set_position(desk.user, "BTC", "0.01")
    report = desk.close(60)
    assert (steps(report), report.protection) == (
        [("close", "filled"), ("stop_placed", "accepted")],
        "covered",
    )


def test_positions_are_shown_while_orders_cannot_be_read(desk):
    desk.open()
    desk.venue.set_outage(["frontendOpenOrders"])
    (position,) = desk.perps.get_position()
    assert (position.size, position.covered_by_stop) == (FULL, None)
