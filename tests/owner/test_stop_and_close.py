"""`pakt disable --close`, against real processes that the tests kill."""

import json
from contextlib import contextmanager

import pytest
from eth_account import Account

from pakt.profile import Profile
from pakt_simulator.trader import leg
from tests.kit import BTC, ETH, asset, minimal
from tests.owner.owner_kit import (
    PASSPHRASE,
    agents,
    pakt,
    quick_backup,
    run_printed,
    saved,
    small_buy,
    unresponsive_host,
)

TSLA, DEXES = 110_001, ("", "xyz")


@contextmanager
def killed(*parties):
    for party in parties:
        party.kill()
    try:
        yield
    finally:
        for party in reversed(parties):
            party.start()


def wide_draft(*extra):
    return minimal(
        {"kind": "resting_orders", "max_orders": 10},
        {"kind": "isolated_margin"},
        {"kind": "protective_orders", "max_slippage_bps": 1000},
        *extra,
        allowed_assets={"assets": [asset(BTC), asset(ETH), asset(TSLA)]},
    )


def place_stop(trader, market, trigger):
    kind = {"trigger": {"isMarket": True, "triggerPx": str(trigger), "tpsl": "sl"}}
    stop = {"a": market, "b": False, "p": str(trigger), "s": "0", "r": True, "t": kind}
    signed = trader.propose(trader.action({"type": "order", "orders": [stop], "grouping": "positionTpsl"}))
    assert signed.signed, signed.reason
    assert trader.submit(signed)["status"] == "ok"


def keep_signature(trader):
    intent = trader.order(leg(BTC, "0.0005", 60000), lifetime_ms=60_000)
    # As far ahead as the enclave allows.
    intent["order"]["nonce"] += 9_000
    kept = trader.propose(intent)
    assert kept.signed, kept.reason
    return kept


def orders(sandbox, user):
    return [each["coin"] for dex in DEXES for each in sandbox.venue.open_orders(user, dex)]


def holding_btc(sandbox):
    trader = sandbox.add_trader(wide_draft())
    sandbox.venue.set_position(trader.user, "BTC", "0.01")
    return trader


@pytest.mark.parametrize("kind", ["delegated", "wallet"])
@pytest.mark.parametrize("in_sub_account", [False, True])
def test_with_the_host_killed_nothing_stays_open_and_a_kept_signature_is_dead(
    sandbox, tmp_path, kind, in_sub_account
):
    venue, trader = sandbox.venue, sandbox.add_trader(None, kind=kind)
    master = user = trader.user
    extra = []
    if in_sub_account:
        user = venue.create_sub_account(master, "agent")
        venue.fund(user, 1000)
        venue.set_position(master, "BTC", "0.002")
        extra = [{"kind": "sub_account", "address": user}]
    draft, profile = tmp_path / "draft.json", saved(trader.profile, tmp_path)
    draft.write_text(json.dumps(wide_draft(*extra)))
    trader.root = bytes.fromhex(
        pakt(sandbox, profile, "activate", draft, "--yes", "--json").json["pakt_root"]
    )
    kept = keep_signature(trader)
    venue.fund(user, 500, "xyz")
    venue.set_position(user, "BTC", "0.01")
    venue.set_position(user, "ETH", "-0.1", isolated=True)
    venue.set_position(user, "xyz:TSLA", "0.5")
    place_stop(trader, BTC, 58000)
    venue.rest_order(user, "ETH", True, "0.01", 2900)
    venue.rest_order(user, "xyz:TSLA", True, "0.1", 390)
    venue.rest_unknown_order(user, "BTC", True, "0.001")
    # The owner's own.
    venue.set_position(user, "SOL", 1)
    venue.rest_order(user, "SOL", True, 1, 140)
    options = quick_backup(trader, tmp_path) if kind == "wallet" else ()

    with killed(sandbox.host):
        done = pakt(sandbox, profile, "disable", "--close", "--yes", "--json", *options, stdin=PASSPHRASE)

    assert (done.returncode, done.json["status"]) == (0, "CLOSED"), done.stdout
    assert (len(done.json["closed"]), len(done.json["cancelled"])) == (3, 4)
    assert [venue.position(user, coin) for coin in ("BTC", "ETH", "xyz:TSLA", "SOL")] == [0, 0, 0, 1]
    assert orders(sandbox, user) == ["SOL"]
    assert bool(venue.position(master, "BTC")) == in_sub_account
    assert sandbox.clock() < kept.submission["expiresAfter"]
    assert ("nonce too low" if kind == "wallet" else "does not exist") in trader.submit(kept)["response"]
    assert not trader.account.head().active


def test_it_closes_with_host_and_witness_down_and_says_that_it_is_not_disabled(sandbox, tmp_path):
    trader = holding_btc(sandbox)
    kept = keep_signature(trader)
    profile = saved(trader.profile, tmp_path, markets=[BTC], host="127.0.0.1:1", witness="127.0.0.1:1")
    done = pakt(sandbox, profile, "disable", "--close", "--yes")
    assert done.returncode == 3 and "The Pakt is not disabled" in done.stdout
    assert "Closed BTC: long 0.01" in done.stdout and not sandbox.venue.position(trader.user, "BTC")
    assert "does not exist" in trader.submit(kept)["response"]


def test_a_host_that_never_answers_is_not_waited_for(sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr("pakt.stopping.markets._PATIENCE_SECS", 0.1)
    trader = holding_btc(sandbox)
    with unresponsive_host() as host:
        profile = saved(trader.profile, tmp_path, markets=[BTC], host=host)
        done = pakt(sandbox, profile, "disable", "--close", stdin="y\ny\ny\n")
    assert done.returncode == 0 and "those that this profile recorded" in done.stderr
    assert not sandbox.venue.position(trader.user, "BTC") and not agents(sandbox, trader.user)


def test_a_position_that_will_not_close_keeps_its_stop_and_a_rerun_takes_the_same_slot(
    sandbox, tmp_path, monkeypatch
):
    monkeypatch.setattr("pakt.stopping.steps._PAUSE_SECS", 0)
    trader = holding_btc(sandbox)
    place_stop(trader, BTC, 58000)
    sandbox.venue.rest_order(trader.user, "BTC", True, "0.001", 50000)
    # Stale, as after an activation from another computer.
    profile, [name] = saved(trader.profile, tmp_path, markets=[ETH]), agents(sandbox, trader.user)
    sandbox.venue.set_fill(0)
    try:
        done = pakt(sandbox, profile, "disable", "--close", "--yes")
    finally:
        sandbox.venue.set_fill(1)
    assert done.returncode == 3 and "STILL OPEN BTC: long 0.01" in done.stdout
    assert [each["orderType"] for each in sandbox.venue.open_orders(trader.user)] == ["Stop Market"]
    assert Profile.load(profile).markets == [BTC, ETH, TSLA]

    sandbox.venue.queue_fills(["0.5"])
    assert pakt(sandbox, profile, "disable", "--close", "--yes").returncode == 0
    assert not sandbox.venue.position(trader.user, "BTC") and not orders(sandbox, trader.user)
    assert list(agents(sandbox, trader.user)) == [name]


def test_a_working_key_that_has_taken_the_name_since_is_not_evicted(sandbox, tmp_path):
    trader, successor = holding_btc(sandbox), Account.create().address.lower()
    [name] = agents(sandbox, trader.user)
    sandbox.venue.approve_agent(trader.user, successor, name)
    done = pakt(sandbox, saved(trader.profile, tmp_path, api_wallet=name), "disable", "--close", "--yes")
    assert done.returncode == 3 and agents(sandbox, trader.user)[name] == successor


def test_a_profile_from_before_a_renewal_does_not_say_that_the_agent_is_stopped(sandbox, tmp_path):
    trader = holding_btc(sandbox)
    [name] = agents(sandbox, trader.user)
    stale, renewed = (saved(trader.profile, tmp_path, api_wallet=name) for _ in range(2))
    assert pakt(sandbox, renewed, "renew", "--yes").returncode == 0
    says = f"{name} now belongs to 0x{Profile.load(renewed).key_address.hex()}"
    for _ in range(2):
        done = pakt(sandbox, stale, "disable", "--close", "--yes")
        assert done.returncode == 3 and says in done.stdout
    assert says in pakt(sandbox, stale, "disable", "--yes").stdout
    assert pakt(sandbox, renewed, "disable", "--close", "--yes").returncode == 0


def test_a_wallet_accounts_second_close_is_not_shut_out_by_the_nonces_that_the_first_burnt(sandbox, tmp_path):
    trader = sandbox.add_trader(wide_draft(), kind="wallet")
    close = ("disable", "--close", "--yes", *quick_backup(trader, tmp_path))
    profile = saved(trader.profile, tmp_path)
    assert trader.propose(trader.order(leg(BTC, "0.0005", 60000), lifetime_ms=3_000)).signed
    assert pakt(sandbox, profile, *close, stdin=PASSPHRASE).returncode == 0
    sandbox.venue.set_position(trader.user, "BTC", "0.01")
    sandbox.clock.advance(9)
    done = pakt(sandbox, profile, *close, stdin=PASSPHRASE)
    assert done.returncode == 0, done.stdout
    assert not sandbox.venue.position(trader.user, "BTC")


def test_unattended_it_closes_no_market_that_may_be_the_owners(sandbox, tmp_path):
    trader = holding_btc(sandbox)
    profile = saved(trader.profile, tmp_path, host="127.0.0.1:1")
    done = pakt(sandbox, profile, "disable", "--close", "--yes")
    assert done.returncode == 2 and "the Pakt is disabled, and nothing is closed" in done.stderr
    assert "your own trades included" in " ".join(
        pakt(sandbox, profile, "disable", "--close", stdin="y\nn\n").stderr.split()
    )
    assert sandbox.venue.position(trader.user, "BTC")
    assert run_printed(sandbox, done.stderr, "--all-markets").returncode == 0
    assert not sandbox.venue.position(trader.user, "BTC")


def test_a_plain_disable_lists_what_is_still_open(sandbox, tmp_path):
    trader = holding_btc(sandbox)
    assert trader.propose(small_buy(trader)).signed
    sandbox.venue.rest_order(trader.user, "xyz:TSLA", True, "0.1", 390)
    sandbox.venue.set_position(trader.user, "SOL", 1)
    profile = saved(trader.profile, tmp_path, markets=[ETH])
    assert pakt(sandbox, profile, "disable", "--yes").stdout.splitlines()[-3:] == [
        "Open positions and resting orders stay, and the agent can no longer close them."
        f" To close them, run `pakt --profile {profile} disable --close`.",
        "Still open: BTC: long 0.01, worth $600.00",
        "Still open: xyz:TSLA: limit order to buy 0.1 at 390",
    ]


def test_a_wallet_account_whose_nonces_cannot_be_burnt_still_closes_and_says_so(sandbox, tmp_path):
    trader = sandbox.add_trader(wide_draft(), kind="wallet")
    sandbox.venue.set_position(trader.user, "BTC", "0.01")
    keep_signature(trader)
    close = ("disable", "--close", "--yes", *quick_backup(trader, tmp_path))
    sandbox.venue.set_outage("noop")
    try:
        done = pakt(sandbox, saved(trader.profile, tmp_path), *close, stdin=PASSPHRASE)
    finally:
        sandbox.venue.set_outage(None)
    assert done.returncode == 3 and "may work until they expire" in done.stdout
    assert not sandbox.venue.position(trader.user, "BTC")


def test_it_waits_out_a_rate_limit_that_the_agent_has_used_up(sandbox, tmp_path, monkeypatch):
    trader = holding_btc(sandbox)
    profile = saved(trader.profile, tmp_path, markets=[BTC], host="127.0.0.1:1")
    sandbox.venue.set_outage("all", "rate_limited")
    monkeypatch.setattr("pakt.onboarding.venue._RATE_LIMIT_PAUSE_SECS", 0)
    monkeypatch.setattr("pakt.onboarding.venue.say", lambda _: sandbox.venue.set_outage(None))
    assert pakt(sandbox, profile, "disable", "--close", "--yes").returncode == 0
    assert not sandbox.venue.position(trader.user, "BTC")
