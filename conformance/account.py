"""A testnet account that trades one market in small amounts. It signs with the official SDK."""

import time
from collections.abc import Callable
from decimal import ROUND_UP, Decimal
from typing import Any, TypeAlias

import urllib3
from eth_account import Account
from eth_account.signers.local import LocalAccount
from hyperliquid.utils import signing

Json: TypeAlias = dict[str, Any]

UNIT_USD = 15  # clear of the venue's $10 minimum, also at a stop's price
_AGENT_NAME = "conformance"
_NOBODY = "0x" + "00" * 20
_RATE_LIMIT_WAITS = 7


class Inconclusive(Exception):
    """The venue did not let a probe reach its question."""


class ProbeAccount:
    def __init__(self, url: str, key: LocalAccount, coin: str, clock_ms: Callable[[], int]) -> None:
        self.url, self.coin, self.clock_ms = url.rstrip("/"), coin, clock_ms
        self.address = key.address.lower()
        self._key = key
        self._nonce = 0
        self._approved_agent = False
        universe = self.info("meta")["universe"]
        names = [listing["name"] for listing in universe]
        if coin not in names:
            raise Inconclusive(f"the main dex does not list {coin}")
        self.asset = names.index(coin)
        self._size_decimals: int = universe[self.asset]["szDecimals"]
        self.unit = self.size_worth(UNIT_USD)

    # Requests

    def post_once(self, path: str, body: Json) -> urllib3.BaseHTTPResponse:
        return urllib3.request("POST", self.url + path, json=body, retries=False, timeout=30)

    def post(self, path: str, body: Json) -> Any:
        reply = self.post_once(path, body)
        for _ in range(_RATE_LIMIT_WAITS):
            if reply.status == 429:
                time.sleep(10)
                reply = self.post_once(path, body)
        if reply.status != 200:
            raise Inconclusive(f"{path} answered {reply.status}: {reply.data[:200]!r}")
        return reply.json()

    def info(self, kind: str, **fields: Any) -> Any:
        return self.post("/info", {"type": kind, **fields})

    def signed(self, action: Json, expires_after: int | None = None, key: LocalAccount | None = None) -> Json:
        """Always for testnet, so that mainnet would take it for a stranger's."""
        nonce = self._next_nonce()
        signature = signing.sign_l1_action(key or self._key, action, None, nonce, expires_after, False)
        return {"action": action, "nonce": nonce, "signature": signature, "expiresAfter": expires_after}

    def send(self, action: Json, expires_after: int | None = None, key: LocalAccount | None = None) -> Any:
        return self.post("/exchange", self.signed(action, expires_after, key))

    def new_agent(self) -> LocalAccount:
        agent: LocalAccount = Account.create()
        self._approve(agent.address)
        self._approved_agent = True
        return agent

    def revoke_agent(self) -> None:
        if self._approved_agent:
            self._approve(_NOBODY)

    def _approve(self, agent: str) -> None:
        nonce = self._next_nonce()
        action = {"type": "approveAgent", "agentAddress": agent, "agentName": _AGENT_NAME, "nonce": nonce}
        signature = signing.sign_agent(self._key, action, False)
        accepted(self.post("/exchange", {"action": action, "nonce": nonce, "signature": signature}))

    def _next_nonce(self) -> int:
        self._nonce = max(self._nonce + 1, self.clock_ms())
        return self._nonce

    # Reads

    def state(self) -> Any:
        return self.info("clearinghouseState", user=self.address)

    def position(self) -> Decimal:
        held = (row["position"] for row in self.state()["assetPositions"])
        size = next((Decimal(each["szi"]) for each in held if each["coin"] == self.coin), Decimal(0))
        return round(size, self._size_decimals)

    def orders(self) -> list[Json]:
        return [row for row in self.info("frontendOpenOrders", user=self.address) if row["coin"] == self.coin]

    def stops(self) -> list[Json]:
        return [row for row in self.orders() if row["orderType"].startswith("Stop")]

    def mid(self) -> Decimal:
        return Decimal(self.info("allMids")[self.coin])

    def size_worth(self, usd: int) -> Decimal:
        return (usd / self.mid()).quantize(Decimal(1).scaleb(-self._size_decimals), ROUND_UP)

    # Orders. A size is positive to buy, and a price is a multiple of the mid.

    def limit(self, size: Decimal, of_mid: float, tif: str = "Gtc", reduce_only: bool = False) -> Json:
        return {
            "a": self.asset,
            "b": size > 0,
            "p": self._price(of_mid),
            "s": signing.float_to_wire(float(abs(size))),
            "r": reduce_only,
            "t": {"limit": {"tif": tif}},
        }

    def market(self, size: Decimal, reduce_only: bool = False) -> Json:
        return self.limit(size, 1.03 if size > 0 else 0.97, "Ioc", reduce_only)

    def exit_trigger(self, size: Decimal, of_mid: float, tpsl: str = "sl") -> Json:
        """A market trigger that sells this much, with its limit at its trigger price."""
        leg = self.limit(-size, of_mid, reduce_only=True)
        return leg | {"t": {"trigger": {"isMarket": True, "triggerPx": leg["p"], "tpsl": tpsl}}}

    def attempt(self, *legs: Json, grouping: str = "na") -> list[Any]:
        reply = self.send({"type": "order", "orders": list(legs), "grouping": grouping})
        return list(accepted(reply)["data"]["statuses"])

    def place(self, *legs: Json, grouping: str = "na") -> list[Any]:
        statuses = self.attempt(*legs, grouping=grouping)
        if errors := [status["error"] for status in statuses if "error" in status]:
            raise Inconclusive(errors[0])
        return statuses

    def rest_bid(self) -> int:
        return int(self.place(self.limit(self.unit, 0.9))[0]["resting"]["oid"])

    def trade(self, size: Decimal) -> None:
        if Decimal(self.place(self.market(size))[0]["filled"]["totalSz"]) != abs(size):
            raise Inconclusive("a market order filled only in part")

    def cancel(self, *oids: int, **flags: bool) -> None:
        accepted(
            self.send({"type": "cancel", "cancels": [{"a": self.asset, "o": oid} for oid in oids], **flags})
        )

    def flatten(self) -> None:
        if orders := self.orders():
            self.cancel(*(row["oid"] for row in orders))
        if 0 < abs(size := self.position()) < self.unit:
            self.trade(self.unit.copy_sign(size))  # the venue may refuse to close less than its minimum
        if size := self.position():
            self.trade(-size)

    def _price(self, of_mid: float) -> str:
        five_figures = float(f"{float(self.mid()) * of_mid:.5g}")
        return str(signing.float_to_wire(round(five_figures, 6 - self._size_decimals)))


def accepted(reply: Json) -> Any:
    if reply["status"] != "ok":
        raise Inconclusive(reply["response"])
    return reply["response"]
