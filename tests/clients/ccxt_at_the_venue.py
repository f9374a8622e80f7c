"""More of ccxt, straight at the simulated venue, whose mark it moves."""

import ccxt
import requests
from ccxt_settings import CONFIG, SYMBOL, URL, raised

client = ccxt.hyperliquid(CONFIG)
assert client.fetch_ticker(SYMBOL)["last"] == 60_000
assert len(client.fetch_ohlcv(SYMBOL, "5m", limit=200)) == 200
assert client.fetch_balance()["USDC"]["total"] == 1000
client.set_margin_mode("isolated", SYMBOL, {"leverage": 3})

bid = client.create_order(SYMBOL, "limit", "buy", 0.001, client.fetch_order_book(SYMBOL)["bids"][0][0])
moved = client.edit_order(bid["id"], SYMBOL, "limit", "buy", 0.001, 59_000)
assert [order["price"] for order in client.fetch_open_orders(SYMBOL)] == [59_000]
client.cancel_order(moved["id"], SYMBOL)
assert client.fetch_order(moved["id"], SYMBOL)["status"] == "canceled"
assert type(raised(client.cancel_order, moved["id"], SYMBOL)) is ccxt.OrderNotFound
assert type(raised(client.create_order, SYMBOL, "market", "buy", 1, 60_000)) is ccxt.InsufficientFunds

client.create_order(SYMBOL, "market", "buy", 0.01, 60_000)
client.add_margin(SYMBOL, 10)
[position] = client.fetch_positions([SYMBOL])
assert (position["contracts"], position["marginMode"]) == (0.01, "isolated")
stop = client.create_order(
    SYMBOL, "limit", "sell", 0.01, 57_000, {"stopLossPrice": 58_000, "reduceOnly": True}
)
requests.post(f"{URL}/control", json={"method": "set_mark", "args": ["BTC", 58_000]}).raise_for_status()
assert stop["id"] in [order["id"] for order in client.fetch_closed_orders(SYMBOL)]
assert {trade["price"] for trade in client.fetch_my_trades(SYMBOL, since=1)} == {60_000, 58_000}
assert client.fetch_funding_rate_history(SYMBOL)[-1]["fundingRate"] == 0.0000125
