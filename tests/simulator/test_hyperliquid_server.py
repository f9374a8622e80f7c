"""The simulated venue over HTTP: the official SDK, controls, outages and the state file."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal as D

import hyperliquid.exchange
import pytest
import urllib3
from eth_account import Account
from hyperliquid.exchange import Exchange

from pakt_simulator.hyperliquid import Venue, VenueControl, VenueHttpError, VenueServer
from tests.simulator.hyperliquid_trader import NOW, Clock, Trader, limit, order, trigger

USER = "0x" + "12" * 20
STATE = {"type": "clearinghouseState", "user": USER}


@pytest.fixture
def server():
    with VenueServer(Venue(Clock())) as running:
        yield running


def post(url, body, timeout=10):
    return urllib3.request("POST", url, json=body, retries=False, timeout=timeout)


@pytest.mark.parametrize("testnet", [False, True])
def test_the_official_sdk_trades(monkeypatch, testnet):
    with VenueServer(Venue(testnet=testnet)) as server:
        if not testnet:  # the SDK signs for testnet at any URL but mainnet's
            monkeypatch.setattr(hyperliquid.exchange, "MAINNET_API_URL", server.url)
        owner = Account.create()
        server.venue.fund(owner.address, 1000)
        server.venue.fund(owner.address, 100, dex="xyz")
        reply, key = Exchange(owner, server.url).approve_agent()
        assert reply == {"status": "ok", "response": {"type": "default"}}
        agent = Exchange(
            Account.from_key(key), server.url, account_address=owner.address, perp_dexs=["", "xyz"]
        )
        for coin, size in [("BTC", 0.001), ("xyz:TSLA", 0.5)]:
            agent.market_open(coin, True, size)
            assert server.venue.position(owner.address, coin) == D(str(size))
            agent.market_close(coin)
        assert [fill["dir"] for fill in agent.info.user_fills(owner.address)] == [
            "Close Long",
            "Open Long",
        ] * 2


def test_controls_work_over_http(server):
    control = VenueControl(server.url)
    control.fund(USER, D("100.5"))
    control.set_position(USER, "ETH", "-0.1", entry_price=3100)
    control.set_mark("ETH", 2990)
    control.set_lag_ms(700)
    assert (control.equity(USER), control.position(USER, "ETH")) == (D("101.5"), D("-0.1"))
    assert post(f"{server.url}/info", STATE).json()["time"] == NOW - 700
    assert (control.weight_used(), control.request_counts()) == (2, {"clearinghouseState": 1})
    assert post(f"{server.url}/control", {"method": "mark", "args": ["ETH"]}).json() == {"result": "2990"}
    with pytest.raises(ValueError, match="set_mark: unknown coin 'NOPE'"):
        control.set_mark("NOPE", 1)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/info", [], 422),
        ("/info", {"type": "nope"}, 422),
        ("/info", {"type": "clearinghouseState"}, 422),
        ("/info", STATE | {"user": "0x12"}, 422),
        ("/info", STATE | {"dex": "nope"}, 422),
        ("/info", STATE | {"dex": [1]}, 422),
        ("/exchange", {}, 422),
        ("/control", {"method": "persist", "args": ["file"]}, 400),
        ("/control", {"method": "fund", "args": [USER, "NaN"]}, 400),
        ("/control", {"method": "set_fill", "args": [2]}, 400),
        ("/control", {"method": "set_outage", "args": ["all", "nope"]}, 400),
        ("/control", {"method": "fund", "args": 3}, 400),
        ("/nope", {}, 404),
    ],
)
def test_bad_requests_get_one_line(server, path, body, status):
    reply = post(server.url + path, body)
    assert (reply.status, reply.data.count(b"\n")) == (status, 0)
    assert post(f"{server.url}/info", STATE).json()["marginSummary"]["accountValue"] == "0.0"


@pytest.mark.parametrize(("content_type", "status"), [("application/json", 400), ("text/plain", 415)])
def test_a_body_that_is_not_json(server, content_type, status):
    reply = urllib3.request("POST", f"{server.url}/info", body="{", headers={"Content-Type": content_type})
    assert reply.status == status


def test_outages_hit_only_the_named_types(server):
    control, url = VenueControl(server.url), f"{server.url}/info"
    for mode, status in [("error", 500), ("rate_limited", 429), ("nonsense", 200)]:
        control.set_outage(["clearinghouseState"], mode)
        reply = post(url, STATE)
        assert (reply.status, b"marginSummary" in reply.data) == (status, False)
        assert "BTC" in post(url, {"type": "allMids"}).json()
    control.set_outage("all", "hang")
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        post(url, {"type": "allMids"}, timeout=0.1)
    control.set_outage(None)
    assert "marginSummary" in post(url, STATE).json()


def test_a_metered_venue_allows_1200_weight_a_minute():
    venue = Venue(Clock(), metered=True)
    for _ in range(60):
        venue.info({"type": "perpDexs"})
    venue.clock_ms.now += 59_999
    with pytest.raises(VenueHttpError) as raised:
        venue.info(STATE)
    assert raised.value.status == 429
    venue.clock_ms.now += 1
    venue.info(STATE)
    assert (venue.weight_used(), venue.weight_used("perpDexs")) == (1202, 1200)


def test_a_request_sent_from_many_threads_fills_once(server):
    trader = Trader(server.venue)
    request = trader.sign(order(limit("0.001", "60000")))
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: post(f"{server.url}/exchange", request).json()["status"], range(16))
        )
    assert (replies.count("ok"), trader.position()) == (1, D("0.001"))


SERVE = f"""
import sys
from pakt_simulator.hyperliquid import Venue, VenueServer
print(VenueServer(Venue(lambda: {NOW}), state_file=sys.argv[1]).start().url, flush=True)
sys.stdin.read()
"""


def test_the_state_file_survives_sigkill(tmp_path):
    state_file, agent = tmp_path / "venue.json", Trader(Venue(Clock()), usd=0)
    request = agent.sign(order(limit("0.01", "60000"), trigger("0.01", "58000"), grouping="normalTpsl"))
    kinds = ["clearinghouseState", "frontendOpenOrders", "userFills", "extraAgents", "metaAndAssetCtxs"]
    questions = [{"type": kind, "user": USER} for kind in kinds]
    command = [sys.executable, "-c", SERVE, state_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        url = process.stdout.readline().strip()
        control = VenueControl(url)
        control.fund(USER, 1000)
        control.approve_agent(USER, agent.address)
        control.set_funding("BTC", "0.0001")
        control.set_mark("BTC", "59999.5")
        assert post(f"{url}/exchange", request).json()["status"] == "ok"
        before = [post(f"{url}/info", question).json() for question in questions]
        process.kill()
    with state_file.open("a") as file:
        file.write('{"version":1,"testn')  # an append that the kill cut short

    with VenueServer(Venue(Clock()), state_file=state_file) as server:
        assert [server.venue.info(question) for question in questions] == before
        assert "duplicate nonce" in server.venue.exchange(request)["response"]
        server.venue.set_mark("BTC", 58000)
    with VenueServer(Venue(Clock()), state_file=state_file) as server:
        assert [fill["dir"] for fill in server.venue.info(questions[2])] == ["Close Long", "Open Long"]


def test_the_state_file_is_rewritten_as_it_grows(tmp_path):
    state_file = tmp_path / "venue.json"
    with VenueServer(Venue(), state_file=state_file) as server:
        for _ in range(5000):
            server.venue.fund(USER, 1)
    assert state_file.read_bytes().count(b"\n") < 5000
    with VenueServer(Venue(), state_file=state_file) as server:
        assert server.venue.equity(USER) == 5000


@pytest.mark.parametrize(
    "body", ["{", '{"version":3,"testnet":false,"ledger":{}}', '{"version":1,"testnet":true,"ledger":{}}']
)
def test_an_unusable_state_file_is_named_and_kept(tmp_path, body):
    state_file = tmp_path / "venue.json"
    state_file.write_text(body)
    with pytest.raises(ValueError, match=r"venue\.json: cannot resume"):
        VenueServer(Venue(), state_file=state_file)
    assert state_file.read_text() == body


@pytest.mark.parametrize("origin", ["http://rebound.example", "null"])
def test_a_web_page_cannot_call_it_even_from_a_name_that_resolves_to_loopback(server, origin):
    body = {"method": "set_mark", "args": ["ETH", "1"]}
    reply = urllib3.request("POST", f"{server.url}/control", json=body, headers={"Origin": origin})
    assert (reply.status, server.venue.mark("ETH")) == (403, 3000)
