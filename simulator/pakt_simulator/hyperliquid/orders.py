"""The `order` and cancel actions: validation, groupings and per-leg statuses."""

from dataclasses import replace
from decimal import Decimal
from typing import TypeAlias

from pakt_simulator.hyperliquid import wire
from pakt_simulator.hyperliquid.errors import ActionRejected, LegRejected
from pakt_simulator.hyperliquid.ledger import Order, Trigger
from pakt_simulator.hyperliquid.matching import Matcher
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import Json, decimal_places

Status: TypeAlias = Json | str

MAX_BUILDER_FEE = 100


def place_orders(matcher: Matcher, action: wire.PlaceOrders) -> list[Status]:
    if not action.orders:
        raise ActionRejected("Orders are empty.")
    if builder := action.builder:
        if builder.f > MAX_BUILDER_FEE:
            raise ActionRejected("Builder fee is too high.")
        if builder.f > matcher.account.builders.get(builder.b, -1):
            raise ActionRejected("Builder fee has not been approved.")
    try:
        orders = [_validated(matcher.state, leg, action) for leg in action.orders]
        _check_grouping(orders, action.grouping)
    except LegRejected as error:
        return [{"error": str(error)}]  # one error for the whole batch

    if action.grouping == "normalTpsl":
        statuses = _place_family(matcher, orders[0], _linked(orders[1:]))
    else:
        linked = _linked(orders) if action.grouping == "positionTpsl" else orders
        statuses = [_place(matcher, order) for order in linked]
    for coin in dict.fromkeys(order.coin for order in orders if order.trigger):
        matcher.fire_triggers(coin)
    return statuses


def cancel_orders(matcher: Matcher, action: wire.Cancel | wire.CancelByCloid) -> list[Status]:
    statuses: list[Status] = []
    for leg in action.cancels:
        orders = matcher.account.orders
        if isinstance(leg, wire.CancelLeg):
            asset_id, order = leg.a, orders.get(leg.o)
        else:
            asset_id, order = leg.asset, next((o for o in orders.values() if o.cloid == leg.cloid), None)
        if order is None or matcher.asset(order).id != asset_id:
            statuses.append(
                {"error": f"Order was never placed, already canceled, or filled. asset={asset_id}"}
            )
        elif action.f and order.trigger:
            statuses.append({"error": f"Trigger orders cannot be fast canceled. asset={asset_id}"})
        else:
            matcher.cancel(order)
            statuses.append("success")
    return statuses


def _place(matcher: Matcher, order: Order, parent: Order | None = None) -> Status:
    try:
        if not order.trigger:
            return matcher.place_limit(order)
        matcher.place_trigger(order, parent)
    except LegRejected as error:
        return {"error": str(error)}
    if order.waiting_for is not None:
        return "waitingForFill"
    return "waitingForTrigger" if parent or order.position_tpsl else {"resting": {"oid": order.oid}}


def _place_family(matcher: Matcher, parent: Order, children: list[Order]) -> list[Status]:
    status = _place(matcher, parent)
    assert isinstance(status, dict)
    if "error" in status:
        return [dict(status) for _ in range(1 + len(children))]
    complete = "filled" in status and Decimal(status["filled"]["totalSz"]) == parent.size
    waiting_for = None if complete else parent.oid
    statuses = [_place(matcher, replace(child, waiting_for=waiting_for), parent) for child in children]
    if "filled" in status and not complete:
        # The children of a partly filled IOC vanish, and nothing in the reply says so.
        matcher.settle_children(parent, activate=False)
    return [status, *statuses]


def _linked(orders: list[Order]) -> list[Order]:
    return [replace(order, siblings=tuple(o.oid for o in orders if o is not order)) for order in orders]


def _validated(state: State, leg: wire.Leg, action: wire.PlaceOrders) -> Order:
    asset = state.markets.by_id.get(leg.a)
    if asset is None:
        raise LegRejected(f"Invalid asset. asset={leg.a}")
    if asset.delisted:
        raise LegRejected(f"Trading is halted. asset={leg.a}")
    price, size = Decimal(leg.p), Decimal(leg.s)
    position_tpsl = action.grouping == "positionTpsl"
    tif = trigger = None
    if isinstance(leg.t, wire.LimitType):
        tif = leg.t.limit.tif
    else:
        trigger = Trigger(Decimal(leg.t.trigger.triggerPx), leg.t.trigger.isMarket, leg.t.trigger.tpsl)
    if not asset.on_tick(price):
        raise LegRejected(f"Price must be divisible by tick size. asset={leg.a}")
    if trigger and not asset.on_tick(trigger.price):
        raise LegRejected(f"Invalid TP/SL price. asset={leg.a}")
    if decimal_places(size) > asset.size_decimals:
        raise LegRejected(f"Order has invalid size. asset={leg.a}")
    if not size and not position_tpsl:
        raise LegRejected(f"Order has zero size. asset={leg.a}")
    return Order(
        oid=state.next_id(),
        coin=asset.name,
        is_buy=leg.b,
        price=price,
        size=size,
        original_size=size,
        time=state.now,
        reduce_only=leg.r,
        tif=tif,
        cloid=leg.c,
        trigger=trigger,
        position_tpsl=position_tpsl,
        builder_fee=action.builder.f if action.builder else 0,
    )


def _check_grouping(orders: list[Order], grouping: str) -> None:
    if grouping == "na":
        return
    first, exits = orders[0], orders
    if grouping == "normalTpsl":
        exits = orders[1:]
        if first.trigger:
            raise LegRejected("Main order cannot be trigger order.")
        if any(order.is_buy == first.is_buy for order in exits):
            raise LegRejected("TP/SL order must be on the opposite side of the main order.")
    if any(not order.trigger or not order.reduce_only or order.coin != first.coin for order in exits):
        raise LegRejected("TP/SL orders must be reduce-only triggers on one asset.")
