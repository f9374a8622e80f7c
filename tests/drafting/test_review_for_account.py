"""The review of an account that holds money and has a Pakt, as its owner and its agent get it."""

import json

import pytest

from pakt import drafting
from pakt.onboarding.pakts import active_pakt, candidate
from tests.drafting.draft_kit import edited, ref
from tests.owner.owner_kit import pakt, saved

BOT = drafting.load_draft("bot")


def card(trader, draft, origin="draft", deposit_usd=None):
    source = drafting.Source(draft, origin)
    return candidate(trader.profile, trader.account, source, trader.proposer, deposit_usd).step.card


@pytest.fixture
def config(tmp_path):
    def write(**fields):
        path = tmp_path / "config.json"
        path.write_text(json.dumps({"allowed_markets": ["BTC"], **fields}))
        return path

    return write


def test_a_template_or_config_that_could_open_nothing_is_not_activated(sandbox, tmp_path, config):
    trader = sandbox.add_trader(deposit=400)
    profile = saved(trader.profile, tmp_path)
    for source in (["cautious", "--deposit", 1000], [config(min_equity_usd=800)]):
        stopped = pakt(sandbox, profile, "activate", *source, "--yes")
        assert stopped.returncode == 2
        assert "Nothing can be opened on an account of $400: the equity floor is $800. Fund" in stopped.stderr
    assert active_pakt(trader.account).root == trader.root
    assert pakt(sandbox, profile, "activate", "cautious", "--yes").returncode == 0
    # A whole draft may be meant to leave the agent only its exits.
    assert any(
        "Nothing can be opened" in line for line in card(trader, drafting.load_draft("cautious")).warnings
    )


def test_the_figures_are_for_the_money_that_is_there(sandbox, tmp_path, config):
    trader = sandbox.add_trader(deposit=400)
    overstated = card(trader, BOT, "template", 1000)
    assert overstated.review["max_loss_usd_micro"] == 400_000_000
    assert any("holds $400.00, not the $1,000.00" in line for line in overstated.warnings)
    drafted = pakt(sandbox, saved(trader.profile, tmp_path), "draft", config())
    assert "Up to $100 in a day, and $400 in all, on an account of $400" in drafted.stdout
    sandbox.venue.set_equity(trader.user, 0)
    assert card(trader, BOT, "template", 1000).review["equity_usd_micro"] is None


def test_under_a_sub_account_they_are_for_its_money(sandbox):
    trader = sandbox.add_trader(deposit=5000)
    sub_account = sandbox.venue.create_sub_account(trader.user, "bot")
    sandbox.venue.fund(sub_account, 700)
    review = card(trader, edited("bot", sub_account={"address": sub_account})).review
    assert review["equity_usd_micro"] == 700_000_000


def test_a_change_warns_of_what_is_open_and_folds_the_rules(sandbox):
    trader = sandbox.add_trader(BOT)
    sandbox.venue.set_position(trader.user, "ETH", "0.1")
    sandbox.venue.rest_order(trader.user, "SOL", True, "1", "20")
    shown = card(trader, edited("bot", allowed_assets={"assets": [ref(0)]}))
    assert shown.warnings[-2:] == [
        "The agent could no longer close or protect your ETH position. Close it first, or manage it yourself.",
        "The agent could no longer cancel your resting SOL orders, which can still fill.",
    ]
    short = shown.to_text(full=False)
    assert "Tighter than before\n  - Markets removed: ETH, SOL." in short
    assert "Not allowed" not in short and "Not allowed" in shown.to_text(full=True)


def test_context_takes_names_and_suggests_the_venues(sandbox, tmp_path):
    profile = saved(sandbox.trader.profile, tmp_path)
    assert "ETH (1)" in pakt(sandbox, profile, "context", "eth").stdout
    assert "did you mean BTC?" in pakt(sandbox, profile, "context", "BTC-PERP").stderr
    assert "an asset id is from 0" in pakt(sandbox, profile, "context", "9" * 20).stderr
