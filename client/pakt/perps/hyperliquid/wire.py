"""Actions in Hyperliquid's own JSON."""

from typing import Any

from pakt.perps.records import text
from pakt.perps.venue import Action, Cancel, MoveMargin, Order, PositionTriggers, SetLeverage, TriggerOrder

Json = dict[str, Any]
_TIMES_IN_FORCE = {"ioc": "Ioc", "gtc": "Gtc", "post_only": "Alo"}


def cloid(action: Order | PositionTriggers) -> str:
    return "0x" + action.client_id.hex()


def intent(action: Json, nonce: int, expires_ms: int) -> Json:
    return {"kind": "hyperliquid_action", "action": action, "nonce": nonce, "expires_after_ms": expires_ms}


def action_json(action: Action) -> Json:
    asset = action.instrument.asset
    match action:
        case SetLeverage():
            is_cross, value = action.leverage.mode == "cross", action.leverage.value
            return {"type": "updateLeverage", "asset": asset, "isCross": is_cross, "leverage": value}
        case MoveMargin():
            usd_micro = int(action.usd.scaleb(6))
            return {
                "type": "updateIsolatedMargin",
                "asset": asset,
                "isBuy": action.is_long,
                "ntli": usd_micro,
            }
        case Cancel():
            cancels = [{"a": asset, "o": oid} for oid in action.order_ids]
            return {"type": "cancel", "cancels": cancels} | ({"f": True} if action.resting_only else {})
        case PositionTriggers():
            size = text(action.size) if action.size else "0"
            legs = [_trigger_leg(asset, action.is_buy, size, trigger) for trigger in action.triggers]
            legs[0]["c"] = cloid(action)
            return {"type": "order", "orders": legs, "grouping": "na" if action.size else "positionTpsl"}
        case Order():
            return _order(asset, action)


def _order(asset: int, order: Order) -> Json:
    size = text(order.size)
    parent = {
        "a": asset,
        "b": order.is_buy,
        "p": text(order.limit_price),
        "s": size,
        "r": order.reduce_only,
        "t": {"limit": {"tif": _TIMES_IN_FORCE[order.time_in_force]}},
        "c": cloid(order),
    }
    children = [_trigger_leg(asset, not order.is_buy, size, trigger) for trigger in order.triggers]
    wire: Json = {
        "type": "order",
        "orders": [parent, *children],
        "grouping": "normalTpsl" if children else "na",
    }
    if order.builder:
        wire["builder"] = {"b": "0x" + order.builder[0].hex(), "f": order.builder[1]}
    return wire


def _trigger_leg(asset: int, is_buy: bool, size: str, trigger: TriggerOrder) -> Json:
    kind = {
        "isMarket": True,
        "triggerPx": text(trigger.trigger_price),
        "tpsl": "sl" if trigger.is_stop else "tp",
    }
    return {
        "a": asset,
        "b": is_buy,
        "p": text(trigger.limit_price),
        "s": size,
        "r": True,
        "t": {"trigger": kind},
    }
