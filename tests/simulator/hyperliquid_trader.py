"""A user of the simulated venue who signs with the official SDK."""

import itertools
from pathlib import Path

from eth_account import Account
from hyperliquid.utils import signing

NOW = 1_800_000_000_000
BTC, ETH, SOL, TSLA, HOOD = 0, 1, 5, 110_001, 110_004
RECORDINGS = Path(__file__).resolve().parents[3] / "shared/data/hyperliquid"


class Clock:
    now = NOW

    def __call__(self):
        return self.now


def limit(size, price, buy=True, asset=BTC, reduce=False, tif="Ioc"):
    return {"a": asset, "b": buy, "p": price, "s": size, "r": reduce, "t": {"limit": {"tif": tif}}}


def trigger(size, price, tpsl="sl", buy=False, market=True):
    kind = {"trigger": {"isMarket": market, "triggerPx": price, "tpsl": tpsl}}
    return {"a": BTC, "b": buy, "p": price, "s": size, "r": True, "t": kind}


def order(*legs, grouping="na", **extra):
    return {"type": "order", "orders": list(legs), "grouping": grouping, **extra}


class Trader:
    def __init__(self, venue, usd=1000):
        self.venue = venue
        self.key = Account.create()
        self.address = self.key.address.lower()
        self.nonces = itertools.count(venue.clock_ms())
        if usd:
            venue.fund(self.address, usd)

    def sign(self, action, nonce=None, expires_after=None, vault=None):
        nonce = nonce or next(self.nonces)
        signature = signing.sign_l1_action(
            self.key, action, vault, nonce, expires_after, not self.venue.testnet
        )
        return {
            "action": action,
            "nonce": nonce,
            "signature": signature,
            "expiresAfter": expires_after,
            "vaultAddress": vault,
        }

    def send(self, action, **options):
        return self.venue.exchange(self.sign(action, **options))

    def place(self, *legs, **options):
        return self.send(order(*legs, **options))["response"]["data"]["statuses"]

    def rest(self, leg):
        return self.place(leg)[0]["resting"]["oid"]

    def send_user_signed(self, sign, nonce_field="nonce", **action):
        nonce = action[nonce_field] = next(self.nonces)
        signature = sign(self.key, action, not self.venue.testnet)
        return self.venue.exchange({"action": action, "nonce": nonce, "signature": signature})

    def approve(self, agent, name=""):
        return self.send_user_signed(
            signing.sign_agent, type="approveAgent", agentAddress=agent, agentName=name
        )

    def info(self, kind, **fields):
        return self.venue.info({"type": kind, "user": self.address, **fields})

    def position(self, coin="BTC"):
        return self.venue.position(self.address, coin)

    def status(self, oid):
        return self.info("orderStatus", oid=oid)["order"]["status"]
