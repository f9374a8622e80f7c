"""Other people's clients, unmodified, through `pakt proxy` under the bot template."""

import json

import pytest

from pakt import timeline
from pakt_simulator.sandbox import Sandbox
from tests.clients import sdk_bot
from tests.clients.kit import ccxt_command, nktkas_command, run_client
from tests.proxy.proxy_kit import proxy_process


@pytest.fixture(scope="module")
def nktkas(tmp_path_factory):
    return nktkas_command(tmp_path_factory.mktemp("nktkas"))


@pytest.fixture
def production(tmp_path):
    """Its own, since one bot's first minute takes much of the attestor's budget."""
    with Sandbox(tmp_path / "production", metered=True, fact_lifetime_ms=None) as running:
        yield running


@pytest.mark.parametrize("client", ["official SDK", "ccxt", "nktkas", "nktkas by websocket"])
def test_a_client_completes_its_loop(production, request, client):
    trader = production.add_trader("bot")
    key = "0x" + trader.profile.proposer_key.hex()
    with proxy_process(production, trader) as (ready, process, log):
        url = ready["url"]
        if client == "official SDK":
            seen = sdk_bot.run(url, key)
        elif client == "ccxt":
            seen = run_client(ccxt_command("ccxt_bot.py"), url=url, key=key, address=ready["account_address"])
        else:
            seen = run_client(
                request.getfixturevalue("nktkas"), url=url, key=key, websocket="websocket" in client
            )

    assert seen["resting"] == [59_100]
    assert sorted(seen["triggers"]) == [[58_000, 0.004], [63_000, 0.002]]
    assert seen["fills"] == [0.004]
    assert "Refused by the Pakt (" in seen["refusal"] and "total_exposure_cap" in seen["refusal"]
    assert production.venue.position(trader.user, "BTC") == 0

    assert process.returncode == 0
    [refusal] = [line for line in log.read_text().splitlines() if "Refused by the Pakt" in line]
    assert "the cap is $2,500" in refusal
    assert trader.user in log.read_text() and key[2:] not in log.read_text()
    events = timeline.events(trader.account)
    assert all(len(event["reported"]) == (event["decision"] == "signed") for event in events)
    assert json.loads(events[0]["reported"][0]["result"])[0]["filled"]["totalSz"] == "0.004"


def test_ccxt_watches_and_orders_by_websocket(production):
    trader = production.add_trader("bot")
    key = "0x" + trader.profile.proposer_key.hex()
    with proxy_process(production, trader) as (ready, _, _):
        run_client(ccxt_command("ccxt_watching.py"), url=ready["url"], key=key, address=trader.user)
    assert len(production.venue.open_orders(trader.user)) == 1
