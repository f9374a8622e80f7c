"""The safeguards of `pakt disable --close` one at a time, with every party in this process."""

import pytest

from pakt.onboarding.venue import Venue
from tests.kit import BTC
from tests.local_sandbox import ServedSandbox
from tests.owner.owner_kit import PASSPHRASE, pakt, quick_backup, saved
from tests.owner.test_stop_and_close import holding_btc, keep_signature, orders, place_stop, wide_draft


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with ServedSandbox(tmp_path_factory.mktemp("sandbox")) as running:
        yield running


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("pakt.stopping.steps._PAUSE_SECS", 0)


@pytest.fixture
def close(sandbox, tmp_path):
    def close(trader, **changes):
        backup = quick_backup(trader, tmp_path) if trader.profile.kind == "wallet" else ()
        profile = saved(trader.profile, tmp_path, **changes)
        return pakt(sandbox, profile, "disable", "--close", "--yes", *backup, stdin=PASSPHRASE)

    return close


@pytest.fixture
def before_action(monkeypatch):
    """Has something happen just before the command first sends the venue an action of a type."""
    exchange, waiting = Venue.exchange, {}

    def after_it(venue, request):
        if happen := waiting.pop(request["action"]["type"], None):
            happen()
        return exchange(venue, request)

    monkeypatch.setattr(Venue, "exchange", after_it)
    return waiting


def assert_kept_signature_ends_first(sandbox, close, before_action, kind, refusal):
    trader, replies = sandbox.add_trader(wide_draft(), kind=kind), []
    sandbox.venue.set_position(trader.user, "BTC", "0.01")
    kept = keep_signature(trader)
    before_action["order"] = lambda: replies.append(trader.submit(kept))
    done = close(trader)
    assert refusal in str(replies)
    assert (done.returncode, sandbox.venue.position(trader.user, "BTC")) == (0, 0)


def test_the_agents_api_wallet_is_revoked_before_anything_is_closed(sandbox, close, before_action):
    assert_kept_signature_ends_first(sandbox, close, before_action, "delegated", "does not exist")


def test_a_wallets_nonces_are_burnt_before_anything_is_closed(sandbox, close, before_action):
    assert_kept_signature_ends_first(sandbox, close, before_action, "wallet", "nonce too low")


def test_an_api_wallet_that_is_still_listed_is_not_called_revoked(sandbox, close, before_action, monkeypatch):
    trader = holding_btc(sandbox)
    key = f"0x{trader.profile.key_address.hex()}"
    monkeypatch.setattr(Venue, "comes_true", lambda _, condition: condition())
    # It moves to another slot, so the closing key takes an empty one.
    before_action["approveAgent"] = lambda: sandbox.venue.approve_agent(trader.user, key, "moved")
    done = close(trader)
    assert done.returncode == 3 and "still lists the agent's API wallet" in done.stdout


def test_what_was_opened_while_the_owner_read_the_plan_is_closed_too(sandbox, close, before_action):
    trader = sandbox.add_trader(wide_draft())
    kept = keep_signature(trader)
    before_action["approveAgent"] = lambda: trader.submit(kept)
    assert "Closed BTC: long 0.0005" in close(trader).stdout
    assert sandbox.venue.position(trader.user, "BTC") == 0


def test_a_stop_is_cancelled_only_once_its_position_is_gone(sandbox, close):
    trader = holding_btc(sandbox)
    place_stop(trader, BTC, 58000)
    sandbox.venue.queue_fills([0] * 4)
    assert (close(trader).returncode, orders(sandbox, trader.user)) == (3, ["BTC"])
    assert (close(trader).returncode, orders(sandbox, trader.user)) == (0, [])


def test_a_close_that_comes_after_the_stop_opens_nothing(sandbox, close, before_action):
    trader, venue = holding_btc(sandbox), sandbox.venue
    before_action["order"] = lambda: venue.set_position(trader.user, "BTC", 0)
    assert close(trader).returncode == 0
    assert venue.info({"type": "userFills", "user": trader.user}) == []


def test_the_owners_other_markets_are_left_alone_whatever_a_stale_profile_says(sandbox, close):
    trader, venue, sol = holding_btc(sandbox), sandbox.venue, 5
    venue.set_position(trader.user, "SOL", 1)
    venue.rest_order(trader.user, "SOL", True, 1, 140)
    assert close(trader, markets=[BTC, sol]).returncode == 0
    assert [venue.position(trader.user, coin) for coin in ("BTC", "SOL")] == [0, 1]
    assert orders(sandbox, trader.user) == ["SOL"]


def test_unknown_markets_are_not_closed_unattended(sandbox, close, monkeypatch):
    trader = holding_btc(sandbox)
    monkeypatch.setattr("pakt.stopping.markets.latest_activation", lambda _: None)
    assert "--all-markets" in close(trader).stderr
    assert sandbox.venue.position(trader.user, "BTC")
