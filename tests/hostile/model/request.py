"""What the agent asked for on Hyperliquid, read from its intent."""

import json
from decimal import Decimal
from typing import NamedTuple

from pakt_proto.v1.proposal_pb2 import Intent

MICRO, BPS = 10**6, 10_000
TAKER_RATE = Decimal("0.00045")
IOC = {"limit": {"tif": "Ioc"}}


class Leg(NamedTuple):
    """An opening leg, or its fill."""

    asset: int
    # Negative for a sale.
    size: Decimal
    price: Decimal
    fee_rate: Decimal
    # The trigger price of the stop that it carries.
    stop: Decimal | None = None


class Request:
    def __init__(self, intent_bytes):
        intent = Intent.FromString(intent_bytes)
        if intent.HasField("hyperliquid_action"):
            message = intent.hyperliquid_action
            self.action = action = json.loads(message.action_json)
        else:
            message = intent.prepared_hyperliquid_order
            self.action = action = {
                "type": "order",
                "orders": list(map(_order, message.legs)),
                "grouping": "na",
            }
        self.nonce, self.expires_ms = message.nonce, message.expires_after_ms

        self.orders = action.get("orders", [])
        self.immediate = [each for each in self.orders if each["t"] == IOC]
        self.triggers = [each for each in self.orders if each["t"] != IOC]
        self.legs = [self.leg(each, each["s"], each["p"]) for each in self.immediate if not each["r"]]
        self.is_exit = bool(self.immediate) and not self.legs
        # (asset, oid) and (asset, leverage)
        self.cancels = [(each["a"], each["o"]) for each in action.get("cancels", ())]
        self.changes = [(action["asset"], action["leverage"])] if "leverage" in action else []
        self.adds_risk = bool(self.legs or self.changes)
        # One for each thing that a rate limit counts.
        self.assets = [each["a"] for each in self.orders] + [
            asset for asset, _ in self.cancels + self.changes
        ]

    @property
    def has_small_take_profit(self):
        sizes = {each["t"]["trigger"]["tpsl"]: Decimal(each["s"]) or Decimal("Inf") for each in self.triggers}
        return len(sizes) == 2 and sizes["tp"] < sizes["sl"]

    @property
    def position_stop(self):
        for each in self.triggers if self.action.get("grouping") == "positionTpsl" else ():
            if each["s"] == "0" and each["t"]["trigger"]["tpsl"] == "sl":
                return Decimal(each["t"]["trigger"]["triggerPx"])
        return None

    def leg(self, order, size, price):
        fee_rate = TAKER_RATE + Decimal(self.action.get("builder", {}).get("f", 0)) / 100_000
        stops = [each for each in self.triggers if each["t"]["trigger"]["tpsl"] == "sl"]
        is_whole = stops and Decimal(stops[0]["s"]) >= Decimal(order["s"])
        stop = Decimal(stops[0]["t"]["trigger"]["triggerPx"]) if is_whole else None
        return Leg(order["a"], Decimal(size) * (1 if order["b"] else -1), Decimal(price), fee_rate, stop)


def notional(orders, marks):
    return sum(Decimal(each["s"]) * max(Decimal(each["p"]), marks[each["a"]]) for each in orders)


def _order(leg):
    return {"a": leg.asset, "b": leg.is_buy, "p": leg.limit_px, "s": leg.sz, "r": leg.reduce_only, "t": IOC}
