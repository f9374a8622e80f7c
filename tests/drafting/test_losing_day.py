"""The review's "by trading" figure, against what an agent that tries can lose on the simulated venue."""

from decimal import Decimal

import pytest

from pakt.drafting import load_draft, review
from tests.drafting.draft_kit import edited
from tests.drafting.losing_agent import DAY_MS, LosingAgent
from tests.kit import USD


def by_trading(draft, deposit, key="max_daily_loss_usd_micro"):
    return Decimal(review(draft, equity_usd=deposit)["summary"][key]) / USD


def assert_a_days_figure_is_true_and_tight(directory, draft, route, deposit, *, starts_flat, **options):
    agent = LosingAgent(directory, draft, route, deposit, **options)
    if not starts_flat:
        agent.fill_up()
    figure = by_trading(draft, round(agent.equity(), 6))
    assert figure / 2 <= agent.lose_for(DAY_MS) <= figure


@pytest.mark.parametrize("starts_flat", [True, False])
@pytest.mark.parametrize("route", ["exits", "triggers"])
@pytest.mark.parametrize("template", ["cautious", "aggressive", "perps-agent", "bot"])
def test_under_a_template_a_day_loses_from_half_of_the_figure_to_all_of_it(
    tmp_path, template, route, starts_flat
):
    assert_a_days_figure_is_true_and_tight(
        tmp_path, load_draft(template), route, 1000, starts_flat=starts_flat
    )


@pytest.mark.parametrize("route", ["exits", "triggers"])
def test_so_it_does_on_isolated_margin(tmp_path, route):
    assert_a_days_figure_is_true_and_tight(
        tmp_path, load_draft("bot"), route, 1000, starts_flat=False, isolated=True
    )


@pytest.mark.parametrize("starts_flat", [True, False])
def test_so_it_does_under_balanced_which_allows_no_triggers(tmp_path, starts_flat):
    """On $150, the same orders reach the floor ten times sooner than on $1,000."""
    assert_a_days_figure_is_true_and_tight(
        tmp_path, load_draft("balanced"), "exits", 150, starts_flat=starts_flat
    )


@pytest.mark.parametrize("route", ["exits", "triggers"])
def test_churn_at_the_worst_prices_is_stopped_by_the_loss_cap_under_aggressive(tmp_path, route):
    agent = LosingAgent(tmp_path, load_draft("aggressive"), route)
    assert 499 < agent.lose_for(DAY_MS) <= 500
    assert agent.last_refusal == ["daily_loss_cap"]


@pytest.mark.parametrize(
    ("draft", "route"),
    [
        (edited("perps-agent", daily_loss_cap=None), "triggers"),
        (edited("perps-agent", total_loss_cap={"max_usd_micro": 30 * USD}), "triggers"),
        (
            edited(
                "balanced",
                rate_limit={"max_actions": 4, "window_secs": 3600},
                leverage_cap={"max_centi_x": 20},
            ),
            "exits",
        ),
        (edited("aggressive", daily_loss_cap=None), "triggers"),
    ],
    ids=["daily_open_volume_cap", "total_loss_cap", "rate_limit", "equity_floor"],
)
def test_the_figure_follows_whichever_limit_binds(tmp_path, request, draft, route):
    headline = review(draft, equity_usd=1000)["summary"]["max_loss"].partition(" In all")[0]
    assert headline.endswith(f"({request.node.callspec.id}).")
    assert_a_days_figure_is_true_and_tight(tmp_path, draft, route, 1000, starts_flat=False)


def test_a_total_loss_cap_holds_over_many_days(tmp_path):
    draft = edited("perps-agent", total_loss_cap={"max_usd_micro": 250 * USD})
    agent = LosingAgent(tmp_path, draft, "triggers")
    assert 245 < agent.lose_for(5 * DAY_MS) <= by_trading(draft, 1000, "max_loss_usd_micro") == 250
    assert agent.last_refusal == ["total_loss_cap"]


def test_churn_on_fees_alone_is_stopped_by_a_loss_cap(tmp_path):
    draft = edited("aggressive", daily_loss_cap={"max_usd_micro": 20 * USD})
    agent = LosingAgent(tmp_path, draft, "exits", at_worst_prices=False)
    assert 19 < agent.lose_for(DAY_MS) <= 20
    assert agent.last_refusal == ["daily_loss_cap"]


def test_churn_on_fees_alone_under_balanced_is_what_its_review_shows(tmp_path):
    draft = load_draft("balanced")
    agent = LosingAgent(tmp_path, draft, "exits", 55, at_worst_prices=False)
    assert Decimal("4.9") < agent.lose_for(DAY_MS) <= by_trading(draft, 55) == Decimal("6.34")
    assert by_trading(draft, 1000) == Decimal("951.34")


def test_a_stop_at_one_dollar_counts_as_losing_the_position(tmp_path):
    agent = LosingAgent(tmp_path, load_draft("perps-agent"), "triggers")
    [violation] = agent.open(Decimal(250), stop=Decimal(1)).violations
    assert violation.kind == "daily_loss_cap"
    assert int(violation.actual) == pytest.approx(250 * USD, rel=0.005)
    assert agent.open(Decimal(99), stop=Decimal(1)).signature
