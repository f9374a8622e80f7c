"""Stops and take-profits, whichever way the venue treats those that are placed or cancelled together."""

from itertools import product

import pytest

from pakt.drafting.templates import template
from tests.perps.perps_kit import Desk, production_stack, steps


def stop(price):
    return ("Stop Market", price)


def profit(price):
    return ("Take Profit Market", price)


@pytest.fixture(params=product([False, True], repeat=3), ids=str)
def desk(request, tmp_path):
    replaces, takes_siblings, sized = request.param
    stack, pakt = production_stack(tmp_path), template("perps-agent")
    stack.venue.set_unconfirmed("position_tpsl_replaces", replaces)
    stack.venue.set_unconfirmed("cancel_takes_siblings", takes_siblings)
    if not sized:
        pakt = pakt | {"constraints": [c for c in pakt["constraints"] if c["kind"] != "sized_triggers"]}
    desk = Desk(stack, pakt)
    stack.venue.set_leverage(desk.user, "BTC", 3)
    # Each action lands in a block of its own.
    desk.api.after_exchange = [lambda: desk.wait(0.2)] * 50
    return desk


@pytest.mark.parametrize("fraction", [1, "0.5"])
def test_a_take_profit_outlives_repair_and_stop_moves(desk, fraction):
    desk.venue.queue_fills([fraction])
    assert desk.open(take_profit=65_000).protection == "covered"
    assert desk.triggers() == [stop(58_000), profit(65_000)]
    for price in (58_500, 59_000):
        desk.wait(20)
        report = desk.perps.adjust_stop_loss("BTC", price)
        assert (report.ok, report.notes) == (True, [])
        assert desk.triggers() == [stop(price), profit(65_000)]


def test_an_addition_gets_its_take_profit_beside_a_tighter_stop(desk):
    desk.open()
    desk.perps.adjust_stop_loss("BTC", 59_000)
    desk.venue.queue_fills(["0.5"])
    report = desk.open(take_profit=65_000)
    assert (report.protection, report.notes) == ("covered", [])
    assert set(desk.triggers()) == {stop(59_000), profit(65_000)}


def test_a_take_profit_that_the_mark_has_passed_does_not_hold_back_the_stop(desk):
    desk.venue.queue_fills(["0.5"])
    desk.api.after_exchange = [lambda: (desk.venue.set_mark("BTC", 60_200), desk.wait(11))]
    report = desk.open(take_profit=60_100)
    assert (report.ok, report.protection, desk.triggers()) == (True, "covered", [stop(58_000)])
    assert "take-profit is not in place" in report.notes[0]


def test_the_live_signature_of_a_closed_positions_stop_does_not_cost_the_next_its_own(desk):
    desk.open(size_usd=100)
    desk.perps.adjust_stop_loss("BTC", 59_000)
    desk.close()
    desk.venue.queue_fills(["0.5"])
    report = desk.open(size_usd=100)
    assert (report.ok, report.protection) == (True, "covered"), steps(report)


@pytest.mark.parametrize("first", [None, 66_000])
@pytest.mark.parametrize("pause_secs", [0, 40])
def test_a_take_profit_is_set_moved_and_removed_with_the_stop_live_throughout(desk, first, pause_secs):
    def check_stop():
        assert stop(58_000) in desk.triggers()
        desk.wait(0.2)

    desk.open(take_profit=first)
    desk.api.after_exchange = [check_stop] * 50
    for price in (65_000, 64_000):
        desk.wait(pause_secs)
        report = desk.perps.set_take_profit("BTC", price)
        assert (report.status, report.protection) == ("adjusted", "covered"), report.message
        assert [each for each in desk.triggers() if each != stop(58_000)] == [profit(price)]
    assert desk.perps.set_take_profit("BTC", 64_000).steps == []
    desk.wait(pause_secs)
    report = desk.perps.cancel_take_profit("BTC")
    assert (report.status, report.protection) == ("cancelled", "covered"), report.message
    assert set(desk.triggers()) == {stop(58_000)} and len(desk.triggers()) <= 2
    assert desk.perps.cancel_take_profit("BTC").status == "unchanged"


def test_a_stop_move_keeps_or_names_each_of_several_take_profits(desk):
    desk.open(size_usd=100, take_profit=65_000)
    desk.open(size_usd=100, take_profit=66_000)
    report = desk.perps.adjust_stop_loss("BTC", 59_000)
    assert (report.ok, report.protection) == (True, "covered")
    for price in (65_000, 66_000):
        is_named = any(f"take-profit at {price} is gone" in note for note in report.notes)
        assert is_named != (profit(price) in desk.triggers())
        assert not is_named or "needs sized_triggers" in report.notes[0]


@pytest.mark.parametrize("takes_siblings", [False, True])
def test_cancelling_an_optional_stop_leaves_its_take_profit(tmp_path, takes_siblings):
    desk = Desk(production_stack(tmp_path), require_stop_loss=False)
    desk.venue.set_unconfirmed("cancel_takes_siblings", takes_siblings)
    desk.open(take_profit=65_000)
    assert (desk.perps.cancel_stop_loss("BTC").status, desk.triggers()) == ("cancelled", [profit(65_000)])


def test_a_take_profit_stands_if_only_the_copy_of_its_stop_is_rejected(desk):
    desk.open(stop=57_500)
    desk.perps.adjust_stop_loss("BTC", 58_000)
    desk.venue.fail_next_triggers(1)
    report = desk.perps.set_take_profit("BTC", 65_000)
    assert (report.status, desk.triggers()) == ("adjusted", [stop(58_000), profit(65_000)])
