"""What the agent asked for on Hyperliquid, read from its intent."""

import json
from decimal import Decimal
from typing import NamedTuple

from pakt_proto.v1.proposal_pb2 import Intent

MICRO, BPS = 10**6, 10_000
TAKER_RATE, MAKER_RATE = Decimal("0.00045"), Decimal("0.00015")
IOC = {"limit": {"tif": "Ioc"}}


class Order(NamedTuple):
    """One entry of an order or a modify."""

    asset: int
    # 1 for a buy, and -1 for a sale.
    direction: int
    # Zero for the whole position.
    size: Decimal
    price: Decimal
    reduce_only: bool
    rests: bool = False
    # The rest are a trigger's.
    trigger: Decimal | None = None
    is_stop: bool = False
    is_market: bool = False


class Leg(NamedTuple):
    """An open that may yet fill."""

    asset: int
    # Negative for a sale.
    size: Decimal
    price: Decimal
    builder_rate: Decimal
    # The trigger price of the stop that it carries.
    stop: Decimal | None
    rests: bool
    # Before its market's scale.
    fee_rate: Decimal = TAKER_RATE

    @property
    def side(self):
        return 1 if self.size > 0 else -1


class Setting(NamedTuple):
    leverage: int
    isolated: bool


class Request:
    def __init__(self, intent_bytes):
        intent = Intent.FromString(intent_bytes)
        if intent.HasField("hyperliquid_action"):
            message = intent.hyperliquid_action
            action = json.loads(message.action_json)
        else:
            message = intent.prepared_hyperliquid_order
            action = {"type": "order", "orders": list(map(_as_json, message.legs)), "grouping": "na"}
        self.action, self.kind = action, action["type"]
        self.nonce, self.expires_ms = message.nonce, message.expires_after_ms
        self.vault = "0x" + message.vault_address.hex() if message.vault_address else None
        self.grouping = action.get("grouping", "na")

        modifies = [action] if self.kind == "modify" else action.get("modifies", [])
        self.is_modify = bool(modifies)
        entries = action.get("orders") or [each["order"] for each in modifies]
        self.orders = [_order(each, self.is_modify) for each in entries]
        self.limit_orders = [each for each in self.orders if not each.trigger]
        self.triggers = [each for each in self.orders if each.trigger]
        self.legs = [self._leg(each) for each in self.limit_orders if not each.reduce_only]
        self.is_exit = bool(self.limit_orders) and not self.legs
        self.resting_exits = [each for each in self.limit_orders if each.reduce_only and each.rests]

        # (asset, oid or cloid) of each order that it cancels or modifies.
        self.targets = [(each["order"]["a"], each["oid"]) for each in modifies]
        for each in action.get("cancels", ()):
            self.targets.append((each["a"], each["o"]) if "o" in each else (each["asset"], each["cloid"]))
        self.is_cancel = "cancels" in action
        self.is_fast = action.get("f", False)
        self.scheduled_ms = action.get("time")

        # Both by asset.
        self.settings, self.margins = {}, {}
        if self.kind == "updateLeverage":
            self.settings[action["asset"]] = Setting(action["leverage"], isolated=not action["isCross"])
        if self.kind == "updateIsolatedMargin":
            self.margins[action["asset"]] = Decimal(action["ntli"]) / MICRO
        self.adds_risk = bool(self.legs or self.settings or self.margins)

        named = [each.asset for each in self.orders] or [asset for asset, _ in self.targets]
        self.assets = [*named, *self.settings, *self.margins]
        # What a rate limit counts.
        self.count = len(self.assets) or 1

    @property
    def has_small_take_profit(self):
        """It would cancel the stop beside it, and leave some of the position."""
        sizes = {each.is_stop: each.size or Decimal("Inf") for each in self.triggers}
        return self.grouping != "na" and len(sizes) == 2 and sizes[False] < sizes[True]

    @property
    def position_stop(self):
        """The trigger price of its market stop on the whole position."""
        stops = [each for each in self.triggers if each.is_stop and each.is_market and not each.size]
        return stops[0].trigger if stops and self.grouping == "positionTpsl" else None

    def _leg(self, order):
        stops = [
            each.trigger
            for each in self.triggers
            if self.grouping == "normalTpsl" and each.is_stop and each.is_market and each.size >= order.size
        ]
        rate = builder_rate(self.action.get("builder", {}).get("f", 0))
        size = order.size * order.direction
        return Leg(order.asset, size, order.price, rate, stops[0] if stops else None, order.rests)


def builder_rate(tenths_bp):
    return Decimal(tenths_bp) / (10 * BPS)


def notional(orders, marks):
    return sum(each.size * max(each.price, marks[each.asset]) for each in orders)


def _order(entry, is_modify):
    order = Order(entry["a"], 1 if entry["b"] else -1, Decimal(entry["s"]), Decimal(entry["p"]), entry["r"])
    if trigger := entry["t"].get("trigger"):
        at = Decimal(trigger["triggerPx"])
        return order._replace(trigger=at, is_stop=trigger["tpsl"] == "sl", is_market=trigger["isMarket"])
    return order._replace(rests=is_modify or entry["t"]["limit"]["tif"] in ("Gtc", "Alo"))


def _as_json(leg):
    return {"a": leg.asset, "b": leg.is_buy, "p": leg.limit_px, "s": leg.sz, "r": leg.reduce_only, "t": IOC}
