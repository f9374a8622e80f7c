"""The official SDK's and ccxt's everyday loops, against the simulated venue on loopback."""

import asyncio
import time
from queue import Queue

import pytest
from hyperliquid.exchange import Exchange
from hyperliquid.info import Info
from hyperliquid.utils.types import Cloid

from pakt_simulator.hyperliquid import Venue, VenueServer
from tests.simulator.hyperliquid_trader import Trader

GTC = {"limit": {"tif": "Gtc"}}
SYMBOL = "BTC/USDC:USDC"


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


def ccxt_config(venue, owner, url):
    agent = Trader(venue, usd=0)
    venue.approve_agent(owner.address, agent.address)
    api = {"public": url, "private": url, "ws": {"public": url.replace("http", "ws") + "/ws"}}
    return {
        "walletAddress": owner.address,
        "privateKey": agent.key.key.to_0x_hex(),
        "urls": {"api": api, "test": api},
        "options": {"sandboxMode": True},
        "enableRateLimit": False,
    }


def test_ccxt_loads_markets_and_trades(venue, trader, url):
    ccxt = pytest.importorskip("ccxt")
    client = ccxt.hyperliquid(ccxt_config(venue, trader, url))
    assert client.fetch_ticker(SYMBOL)["last"] == 60_000
    assert len(client.fetch_ohlcv(SYMBOL, "5m", limit=200)) == 200
    assert client.fetch_balance()["USDC"]["total"] == 1000
    client.set_margin_mode("isolated", SYMBOL, {"leverage": 3})

    bid = client.create_order(SYMBOL, "limit", "buy", 0.001, client.fetch_order_book(SYMBOL)["bids"][0][0])
    moved = client.edit_order(bid["id"], SYMBOL, "limit", "buy", 0.001, 59_000)
    assert [order["price"] for order in client.fetch_open_orders(SYMBOL)] == [59_000]
    client.cancel_order(moved["id"], SYMBOL)
    assert client.fetch_order(moved["id"], SYMBOL)["status"] == "canceled"
    with pytest.raises(ccxt.OrderNotFound):
        client.cancel_order(moved["id"], SYMBOL)
    with pytest.raises(ccxt.InsufficientFunds):
        client.create_order(SYMBOL, "market", "buy", 1, 60_000)

    client.create_order(SYMBOL, "market", "buy", 0.01, 60_000)
    client.add_margin(SYMBOL, 10)
    [position] = client.fetch_positions([SYMBOL])
    assert (position["contracts"], position["marginMode"]) == (0.01, "isolated")
    stop = client.create_order(
        SYMBOL, "limit", "sell", 0.01, 57_000, {"stopLossPrice": 58_000, "reduceOnly": True}
    )
    venue.set_mark("BTC", 58_000)
    assert stop["id"] in [order["id"] for order in client.fetch_closed_orders(SYMBOL)]
    assert {trade["price"] for trade in client.fetch_my_trades(SYMBOL, since=1)} == {60_000, 58_000}
    assert client.fetch_funding_rate_history(SYMBOL)[-1]["fundingRate"] == 0.0000125


def test_ccxt_watches_and_posts_over_its_websocket(venue, trader, url):
    pro = pytest.importorskip("ccxt.pro")

    async def loop():
        async with pro.hyperliquid(ccxt_config(venue, trader, url)) as client, asyncio.timeout(30):
            await client.load_markets()
            orders = asyncio.create_task(client.watch_orders(SYMBOL))
            assert (await client.watch_ohlcv(SYMBOL, "1m"))[-1][4] == 60_000
            assert (await client.watch_order_book(SYMBOL))["asks"][0][0] == 60_001
            assert (await client.watch_ticker(SYMBOL))["symbol"] == SYMBOL
            placed = await client.create_order_ws(SYMBOL, "limit", "buy", 0.001, 59_000)
            assert [(order["id"], order["status"]) for order in await orders] == [(placed["id"], "open")]

    asyncio.run(loop())
