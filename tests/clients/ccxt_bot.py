"""A bot's everyday loop in ccxt."""

import json

import ccxt
from ccxt_settings import CONFIG, SYMBOL, raised

client = ccxt.hyperliquid(CONFIG)
client.load_markets()
client.set_leverage(3, SYMBOL)
bid = client.create_order(SYMBOL, "limit", "buy", 0.001, 59_000)
moved = client.edit_order(bid["id"], SYMBOL, "limit", "buy", 0.001, 59_100)
resting = [order["price"] for order in client.fetch_open_orders(SYMBOL)]
client.cancel_order(moved["id"], SYMBOL)
assert type(raised(client.cancel_order, moved["id"], SYMBOL)) is ccxt.OrderNotFound

client.create_order(SYMBOL, "market", "buy", 0.004, 60_000)
client.create_order(SYMBOL, "market", "sell", 0.004, 58_000, {"stopLossPrice": 58_000, "reduceOnly": True})
client.create_order(SYMBOL, "market", "sell", 0.002, 63_000, {"takeProfitPrice": 63_000, "reduceOnly": True})
triggers = [[order["triggerPrice"], order["amount"]] for order in client.fetch_open_orders(SYMBOL)]
fills = [trade["amount"] for trade in client.fetch_my_trades(SYMBOL)]
refusal = raised(client.create_order, SYMBOL, "limit", "buy", 0.1, 59_000)
assert type(refusal) is ccxt.ExchangeError
client.create_order(SYMBOL, "market", "sell", 0.004, 60_000, {"reduceOnly": True})
print(json.dumps({"resting": resting, "triggers": triggers, "fills": fills, "refusal": str(refusal)}))
