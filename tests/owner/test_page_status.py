"""The statuses and dates that the page is given, with every party in this process."""

import pytest

from pakt.profile import Profile
from tests.kit import USD, balanced
from tests.lifecycle.lifecycle_kit import page_view
from tests.local_sandbox import ServedSandbox
from tests.owner.owner_kit import new_owner, pakt, small_buy, with_owner_key

DAY_SECS = 86_400


@pytest.fixture
def sandbox(tmp_path):
    with ServedSandbox(tmp_path / "sandbox") as running:
        yield running


def test_the_page_says_at_its_loss_cap_just_when_opens_are_refused(sandbox):
    trader = sandbox.add_trader(balanced(daily_loss_cap={"max_usd_micro": 50 * USD}))
    sandbox.venue.set_position(trader.user, "ETH", "0.1")
    assert trader.propose(small_buy(trader)).signed
    mark = sandbox.venue.mark("ETH")
    for fall, status, violated in ((300, "active", False), (600, "capped", True)):
        sandbox.venue.set_mark("ETH", mark - fall)
        sandbox.clock.advance(62)
        assert page_view(trader.profile, sandbox.clock)["status"] == status
        assert ("daily_loss_cap" in trader.propose(small_buy(trader)).violated) == violated


def test_the_page_says_expired_once_the_pakts_time_is_up(sandbox):
    trader = sandbox.add_trader(balanced() | {"valid_until": sandbox.clock() // 1000 + 3600})
    for pause_secs, status in ((3500, "active"), (100, "expired")):
        sandbox.clock.advance(pause_secs)
        assert page_view(trader.profile, sandbox.clock)["status"] == status


def test_the_page_is_told_when_the_api_wallet_expires_and_that_it_has(sandbox, tmp_path):
    path, pins = tmp_path / "agent.json", with_owner_key(sandbox, tmp_path, new_owner(sandbox))
    done = pakt(sandbox, pins, "onboard", "--out", path, "--days", 10, "--yes")
    assert done.returncode == 0, done.stderr
    profile = Profile.load(path)
    view = page_view(profile, sandbox.clock)
    api_wallet = view["api_wallet"]["data"]
    assert (view["status"], api_wallet["works"]) == ("active", True)
    assert (api_wallet["until_ms"] - sandbox.clock()) / 1000 == pytest.approx(10 * DAY_SECS, abs=3600)

    sandbox.clock.advance(11 * DAY_SECS)
    view = page_view(profile, sandbox.clock)
    assert (view["status"], view["api_wallet"]["data"]["works"]) == ("blocked", False)
