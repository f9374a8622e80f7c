"""The conformance probes against the simulated venue, which also tests each of its switches both ways."""

import pytest

from conformance import questions
from conformance.__main__ import KEY_VARIABLE, checked_url, main
from conformance.account import ProbeAccount
from conformance.assumptions import ASSUMPTIONS
from conformance.questions import QUESTIONS
from pakt_simulator.hyperliquid import Venue, VenueServer, exchange
from tests.simulator.hyperliquid_trader import Clock, Trader


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(questions, "SETTLE_SECONDS", 0)


@pytest.fixture
def venue():
    return Venue(testnet=True)


@pytest.fixture
def run(monkeypatch):
    def against(trader, *arguments):
        monkeypatch.setenv(KEY_VARIABLE, trader.key.key.hex())
        with VenueServer(trader.venue) as server:
            return main(["--url", server.url, *arguments])

    return against


@pytest.mark.parametrize("value", [False, True])
@pytest.mark.parametrize("probe", QUESTIONS)
def test_a_probe_finds_which_way_its_switch_is_set(probe, value):
    venue = Venue(Clock(), testnet=True, metered=True)
    trader = Trader(venue)
    venue.create_sub_account(trader.address, "bot")
    venue.set_unconfirmed(probe.__name__, value)
    if probe is questions.partial_ioc_keeps_children:
        venue.queue_fills(["0.5"])
    with VenueServer(venue) as server:
        account = ProbeAccount(server.url, trader.key, "ETH", venue.clock_ms)
        assert probe(account) is value
        venue.reset_meter()
        account.flatten()
    assert (trader.position("ETH"), venue.open_orders(trader.address)) == (0, [])


def test_every_switch_has_a_probe_and_a_reset_restores_it(venue):
    defaults = venue.unconfirmed()
    assert [probe.__name__ for probe in QUESTIONS] == list(defaults)
    venue.set_unconfirmed("valid_at_expiry", False)
    venue.reset()
    assert venue.unconfirmed() == defaults
    with pytest.raises(ValueError, match="unknown unconfirmed behaviour 'nope'"):
        venue.set_unconfirmed("nope", True)


def test_a_whole_run_passes_and_leaves_nothing(run, trader, capsys):
    assert run(trader) == 0
    printed = capsys.readouterr().out
    assert all(f"  {probe.__name__}: true\n" in printed for probe in ASSUMPTIONS)
    assert "agent_funds_sub_accounts: inconclusive (it needs a sub-account)" in printed
    assert (trader.position("ETH"), trader.info("openOrders"), trader.info("extraAgents")) == (0, [], [])
    assert trader.venue.equity(trader.address) > 999


def test_a_broken_assumption_fails_the_run(run, trader, capsys, monkeypatch):
    monkeypatch.setattr(exchange, "_spend_nonce", lambda *_: None)
    monkeypatch.setattr("conformance.__main__.QUESTIONS", ())
    assert run(trader) == 1
    assert "a_nonce_works_once: false" in capsys.readouterr().out


def test_a_mainnet_under_any_name_is_sent_no_order(run, capsys):
    trader = Trader(Venue())
    assert run(trader) == 2
    assert "this is mainnet" in capsys.readouterr().err
    assert trader.venue.request_counts()["exchange"] == 1


def test_a_market_in_use_is_left_alone(run, venue, trader, capsys):
    venue.set_position(trader.address, "BTC", "0.001")
    assert run(trader, "--coin", "BTC") == 2
    assert "has a position or orders in BTC" in capsys.readouterr().err
    assert trader.position() > 0


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("https://api.hyperliquid.xyz", "mainnet"),
        ("https://API.Hyperliquid.xyz.:443/", "mainnet"),
        ("", "not an"),
    ],
)
def test_the_url_is_checked_as_text(url, error):
    with pytest.raises(Exception, match=error):
        checked_url(url)


@pytest.mark.parametrize("arguments", [[], ["--url", "http://127.0.0.1:1"]])
def test_it_needs_a_url_and_a_key_and_never_prints_the_key(monkeypatch, capsys, arguments):
    monkeypatch.setenv(KEY_VARIABLE, "0xsecret")
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "secret" not in capsys.readouterr().err
