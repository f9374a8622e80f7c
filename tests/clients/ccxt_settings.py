import json
import sys

SYMBOL = "BTC/USDC:USDC"
SETTINGS = json.load(sys.stdin)
URL = SETTINGS["url"]
_API = {"public": URL, "private": URL, "ws": {"public": URL.replace("http", "ws") + "/ws"}}
CONFIG = {
    "walletAddress": SETTINGS["address"],
    "privateKey": SETTINGS["key"],
    "urls": {"api": _API, "test": _API},
    "options": {"sandboxMode": SETTINGS.get("testnet", False)},
    "enableRateLimit": False,
}


def raised(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return error
    raise AssertionError(f"{call.__name__} raised nothing")
