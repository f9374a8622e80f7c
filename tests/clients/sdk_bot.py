"""A bot's everyday loop in the official SDK, which takes its account from its key."""

from queue import Queue

from eth_account import Account
from hyperliquid.exchange import Exchange
from hyperliquid.info import Info

GTC = {"limit": {"tif": "Gtc"}}


def status(reply):
    [only] = reply["response"]["data"]["statuses"]
    return only


def run(url, key):
    wallet, streamed = Account.from_key(key), Queue()
    exchange, info = Exchange(wallet, url, timeout=30), Info(url)
    try:
        info.subscribe({"type": "userFills", "user": wallet.address}, streamed.put)
        assert streamed.get(timeout=30)["data"]["isSnapshot"]
        assert exchange.update_leverage(3, "BTC")["status"] == "ok"
        oid = status(exchange.order("BTC", True, 0.001, 59_000, GTC))["resting"]["oid"]
        oid = status(exchange.modify_order(oid, "BTC", True, 0.001, 59_100, GTC))["resting"]["oid"]
        resting = [float(order["limitPx"]) for order in info.open_orders(wallet.address)]
        assert status(exchange.cancel("BTC", oid)) == "success"

        assert "filled" in status(exchange.market_open("BTC", True, 0.004))
        for kind, price, size in (("sl", 58_000, 0.004), ("tp", 63_000, 0.002)):
            trigger = {"trigger": {"triggerPx": price, "isMarket": True, "tpsl": kind}}
            assert "resting" in status(exchange.order("BTC", False, size, price * 9 / 10, trigger, True))
        orders = info.frontend_open_orders(wallet.address)
        fills = [float(fill["sz"]) for fill in info.user_fills(wallet.address)]
        assert [float(fill["sz"]) for fill in streamed.get(timeout=30)["data"]["fills"]] == fills
        refusal = status(exchange.order("BTC", True, 0.1, 59_000, GTC))["error"]
        assert "filled" in status(exchange.market_close("BTC"))
    finally:
        info.disconnect_websocket()
    triggers = [[float(order["triggerPx"]), float(order["sz"])] for order in orders]
    return {"resting": resting, "triggers": triggers, "fills": fills, "refusal": refusal}
