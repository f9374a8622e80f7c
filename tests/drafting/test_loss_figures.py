"""The review's loss figures, against sums worked by hand."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pakt.drafting import load_draft, render, review
from tests.drafting.draft_kit import drafts, edited, ref
from tests.kit import USD

KEYS = ("max_daily_loss", "max_loss", "further_daily_loss", "further_loss")
NO_LOSS_CAP = {"daily_loss_cap": None}
BUILDER = {"address": "0x" + "33" * 20, "max_fee_tenths_bp": 100}


def figures(draft, equity=1000):
    """By trading in a day and in all, and then beyond that, in dollars."""
    summary = review(draft, equity_usd=equity)["summary"]
    amounts = [summary[f"{key}_usd_micro"] for key in KEYS]
    return tuple(None if amount is None else int(amount) / USD for amount in amounts)


def lines(draft, equity=1000):
    return review(draft, equity_usd=equity)["summary"]["max_loss"].splitlines()


@pytest.mark.parametrize(
    ("name", "on_a_deposit", "without_one"),
    [
        # $200 above the floor, and 2.046% of $300 in flight on each side.
        ("cautious", (12, 212.28, 988, 787.72), (12, None, None, None)),
        # $950, and 0.445% of 3 × $50 on each side. Without a deposit: 14,610 orders of $100, at 0.445%.
        ("balanced", (951.34, 951.34, 48.66, 48.66), (6504.08, None, None, None)),
        # $975, and 5.047% of 8 × $25 on each side.
        ("aggressive", (500, 995.19, 500, 4.81), (500, None, None, None)),
        ("perps-agent", (100, 1000, 900, 0), (100, None, None, None)),
        ("bot", (200, 1000, 800, 0), (200, None, None, None)),
        # 3% of 500 USDT, and $50 of gas. Nothing bounds gas in all.
        ("usdt-gateway", (65, None, 485, 970), (65, None, 485, None)),
    ],
)
def test_each_template(name, on_a_deposit, without_one):
    assert figures(load_draft(name)) == on_a_deposit
    assert figures(load_draft(name), None) == without_one


@pytest.mark.parametrize(
    ("changes", "day"),
    [
        # $2,500 of opens and $1,000 in flight on each side, at 0.5% + 5% and two fees of 0.045%.
        ({}, 251.65),
        ({"allowed_sides": {"sides": ["long"]}}, 195.58),
        ({"builder_fee": BUILDER}, 260.85),
        # A HIP-3 dex may charge six times the fee.
        ({"allowed_assets": {"assets": [ref(0), ref(110_001)]}}, 272.35),
        ({"allowed_assets": {"assets": "any"}}, 272.35),
        ({"require_stop_loss": None, "protective_orders": None, "sized_triggers": None}, 116.59),
        # 2 windows of 2 opens, each with its stop, and $2,000 in flight.
        ({"rate_limit": {"max_actions": 5, "window_secs": 86_400}}, 167.77),
    ],
)
def test_a_days_volume_at_the_worst_prices(changes, day):
    assert figures(edited("perps-agent", **NO_LOSS_CAP, **changes))[0] == day


def test_a_scoped_limit_lowers_the_figure_only_once_it_covers_every_asset():
    draft = edited("perps-agent", **NO_LOSS_CAP)
    before = figures(draft)[0]
    draft["constraints"].append({"kind": "allowed_sides", "sides": ["long"], "scope": ref(0)})
    assert figures(draft)[0] == before
    draft["constraints"].append({"kind": "allowed_sides", "sides": ["long"], "scope": ref(1)})
    assert figures(draft)[0] == 195.58


def test_resting_orders_can_be_hoarded_past_a_days_rate_limit():
    slow = {"rate_limit": {"max_actions": 2, "window_secs": 86_400}}
    # 2 windows of 2 orders of $100, at 0.445%.
    assert figures(edited(**slow))[0] == 1.79
    # Those, and $3,000 on each side that rested from before, there and back.
    assert figures(edited(**slow, resting_orders={"max_orders": 100}))[0] == 56.96


def test_an_isolated_position_that_is_liquidated_on_entry_loses_more_than_a_loss_cap_counts():
    lopsided = {"effective_rate_collar": {"max_rate_micro": 1_090_000}, "allowed_sides": {"sides": ["long"]}}
    assert figures(edited("bot", **lopsided, isolated_margin=None))[0] == 200
    # The cap counts 9% in and 3% out, and a liquidation can take 9% in place of the 3%.
    assert figures(edited("bot", **lopsided))[0] == 300


def test_a_floor_keeps_nothing_while_exposure_has_no_cap():
    assert figures(edited(leverage_cap=None)) == (1000, 1000, 0, 0)


def test_a_total_loss_cap_bounds_a_day_too():
    draft = edited("perps-agent", total_loss_cap={"max_usd_micro": 60 * USD})
    assert figures(draft) == (60, 60, 940, 940)
    assert figures(draft, None) == (60, 60, None, None)


def test_a_pakt_that_ends_has_only_so_many_days():
    ends = {"valid_until": int(time.time()) + 60 * 3600}
    assert figures(load_draft("perps-agent") | ends)[:2] == (100, 300)
    assert figures(load_draft("usdt-gateway") | ends, None) == (65, 195, 485, 1455)


def test_the_whole_review_names_the_limit_that_binds():
    assert (
        "MOST YOU CAN LOSE\n"
        "  * By trading: in a day, up to $100 (daily_loss_cap). In all, up to $1,000 (the whole account)."
    ) in render(review(load_draft("perps-agent"), equity_usd=1000))


def test_it_says_which_deposit_they_are_for():
    assert lines(load_draft("usdt-gateway"), "12.5")[-1] == "These figures are for an account of $12.50."
    assert not any("are for an account" in line for line in lines(load_draft("balanced"), None))


def test_beyond_that_names_only_what_can_happen_under_this_pakt():
    with_stops, without = lines(load_draft("perps-agent"))[1], lines(load_draft("balanced"))[1]
    for cause in ("fills in part", "full 10%", "Such a trigger costs $50 more"):
        assert cause in with_stops and cause not in without
    assert "no stop is required" in without and "$3,000, each 1% move costs $30." in without
    assert "any distance away" in lines(edited("perps-agent", **NO_LOSS_CAP))[1]


def test_without_a_deposit_the_words_say_what_the_figures_cannot():
    assert "In all, up to all but $48.66 of the account" in lines(load_draft("balanced"), None)[0]
    assert "In all, up to the whole account." in lines(load_draft("perps-agent"), None)[0]
    assert "3% of the wallet's USDT and all of its ether" in lines(load_draft("usdt-gateway"), None)[0]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(drafts(), st.integers(0, 10**9))
def test_any_pakt_has_figures_that_agree_with_each_other(draft, equity):
    day, in_all, further_day, further = figures(draft, equity)
    assert min(day, further_day, further) >= 0
    assert in_all is None or day <= in_all
    unknown_deposit = figures(draft, None)[0]
    assert unknown_deposit is None or day <= unknown_deposit
