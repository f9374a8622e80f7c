"""ccxt's feeds, and an order over its websocket."""

import asyncio

import ccxt.pro
from ccxt_settings import CONFIG, SYMBOL


async def loop():
    async with ccxt.pro.hyperliquid(CONFIG) as client, asyncio.timeout(30):
        await client.load_markets()
        orders = asyncio.create_task(client.watch_orders(SYMBOL))
        assert (await client.watch_ohlcv(SYMBOL, "1m"))[-1][4] == 60_000
        assert (await client.watch_order_book(SYMBOL))["asks"][0][0] == 60_001
        assert (await client.watch_ticker(SYMBOL))["symbol"] == SYMBOL
        placed = await client.create_order_ws(SYMBOL, "limit", "buy", 0.001, 59_000)
        assert [(order["id"], order["status"]) for order in await orders] == [(placed["id"], "open")]


asyncio.run(loop())
