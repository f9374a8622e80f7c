"""The official SDK's and ccxt's everyday loops, against the simulated venue on loopback."""

import time
from queue import Queue

import pytest
from hyperliquid.exchange import Exchange
from hyperliquid.info import Info
from hyperliquid.utils.types import Cloid

from pakt_simulator.hyperliquid import Venue, VenueServer
from tests.clients.kit import ccxt_command, run_client
from tests.simulator.hyperliquid_trader import Trader

GTC = {"limit": {"tif": "Gtc"}}


@pytest.fixture
def venue():
    return Venue(testnet=True)


@pytest.fixture
def url(venue):
    with VenueServer(venue) as server:
        yield server.url


def test_the_official_sdk_quotes_and_trades_for_a_sub_account(venue, trader, url):
    venue.set_volume(trader.address, 100_000)
    master = Exchange(trader.key, url)
    sub = master.create_sub_account("bot")["response"]["data"]
    venue.fund(sub, 500)
    venue.set_volume(sub, 1_000_000)
    exchange, cloid = Exchange(trader.key, url, vault_address=sub), Cloid.from_int(1)
    steps = [
        lambda: exchange.update_leverage(5, "BTC", is_cross=False),
        lambda: exchange.order("BTC", True, 0.001, 59_000, GTC, cloid=cloid),
        lambda: exchange.modify_order(cloid, "BTC", True, 0.002, 59_500, GTC, cloid=cloid),
        lambda: exchange.cancel_by_cloid("BTC", cloid),
        lambda: exchange.market_open("BTC", True, 0.001),
        lambda: exchange.update_isolated_margin(3, "BTC"),
        lambda: exchange.schedule_cancel(venue.clock_ms() + 60_000),
        lambda: exchange.market_close("BTC"),
    ]
    for step in steps:
        time.sleep(0.001)  # its nonce is the millisecond
        reply = step()
        assert reply["status"] == "ok" and "error" not in str(reply), reply
    assert [fill["dir"] for fill in exchange.info.user_fills_by_time(sub, 0)] == ["Open Long", "Close Long"]
    assert len(exchange.info.historical_orders(sub)) == 4


def test_the_official_sdk_follows_the_book_and_its_fills(venue, trader, url):
    info, books, events = Info(url), Queue(), Queue()
    try:
        info.subscribe({"type": "userEvents", "user": trader.address}, events.put)
        info.subscribe({"type": "l2Book", "coin": "BTC"}, books.put)
        bid = books.get(timeout=10)["data"]["levels"][0][0]["px"]
        Exchange(trader.key, url).order("BTC", True, 0.001, float(bid), {"limit": {"tif": "Alo"}})
        venue.set_mark("BTC", 59_990)
        assert [fill["px"] for fill in events.get(timeout=10)["data"]["fills"]] == [bid]
    finally:
        info.disconnect_websocket()


@pytest.mark.parametrize("script", ["ccxt_at_the_venue.py", "ccxt_watching.py"])
def test_ccxt_trades_and_watches(venue, trader, url, script):
    agent = Trader(venue, usd=0)
    venue.approve_agent(trader.address, agent.address)
    key = agent.key.key.to_0x_hex()
    run_client(ccxt_command(script), url=url, address=trader.address, key=key, testnet=True)
