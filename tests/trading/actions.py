"""Venue actions, in the venue's own JSON."""

from decimal import Decimal

from tests.kit import BTC


def ioc(asset=BTC, size="0.001", price="60000", *, buy=True, reduce=False):
    return {"a": asset, "b": buy, "p": price, "s": size, "r": reduce, "t": {"limit": {"tif": "Ioc"}}}


def trigger(at, *, size="0", limit=None, kind="sl", buy=False, market=True, asset=BTC):
    """By default a stop on a long position, with a limit $1,000 worse than its trigger."""
    limit = limit or str(Decimal(at) + (1000 if buy else -1000))
    order_type = {"trigger": {"isMarket": market, "triggerPx": at, "tpsl": kind}}
    return {"a": asset, "b": buy, "p": limit, "s": size, "r": True, "t": order_type}


def order(*legs, grouping="na", **more):
    return {"type": "order", "orders": list(legs), "grouping": grouping, **more}


def open_with_stop(size="0.001", stop="58000", **stop_fields):
    return order(ioc(size=size), trigger(stop, **{"size": size, **stop_fields}), grouping="normalTpsl")


def on_position(*triggers):
    return order(*triggers, grouping="positionTpsl")


def cancel(*oids, asset=BTC):
    return {"type": "cancel", "cancels": [{"a": asset, "o": oid} for oid in oids]}


def set_leverage(leverage, asset=BTC):
    return {"type": "updateLeverage", "asset": asset, "isCross": True, "leverage": leverage}


def ask(trader, action, **options):
    return trader.propose(trader.action(action, **options))


def signed(result):
    assert result.signed, result.reason
    return result


def refused(result, *kinds):
    """Asserts that exactly these rules failed, and returns the first violation."""
    assert result.refused
    assert result.violated == list(kinds), result.reason
    assert not result.outcome.signature and not result.outcome.submission
    return result.outcome.violations[0]


def execute(trader, action):
    """Signs and submits, and returns the venue's statuses."""
    reply = trader.submit(signed(ask(trader, action)))
    assert reply["status"] == "ok", reply
    statuses = reply["response"].get("data", {}).get("statuses", [])
    assert not any("error" in status for status in statuses), statuses
    return statuses


def limit(asset=BTC, size="0.001", price="59000", *, tif="Gtc", cloid=None, **sides):
    leg = ioc(asset, size, price, **sides) | {"t": {"limit": {"tif": tif}}}
    return leg | {"c": cloid} if cloid else leg


def fast(action):
    return action | {"f": True}


def cancel_by_cloid(*cloids, asset=BTC):
    return {"type": "cancelByCloid", "cancels": [{"asset": asset, "cloid": cloid} for cloid in cloids]}


def modify(oid, leg):
    return {"type": "modify", "oid": oid, "order": leg}


def batch_modify(*pairs):
    return {"type": "batchModify", "modifies": [{"oid": oid, "order": leg} for oid, leg in pairs]}


def schedule_cancel(at_ms=None):
    return {"type": "scheduleCancel"} | ({"time": at_ms} if at_ms else {})


def isolate(leverage, asset=BTC):
    return set_leverage(leverage, asset) | {"isCross": False}


def move_margin(usd, asset=BTC):
    return {"type": "updateIsolatedMargin", "asset": asset, "isBuy": True, "ntli": int(usd * 10**6)}
