"""The order, modify and cancel actions: validation, groupings and per-leg statuses."""

from dataclasses import replace
from decimal import Decimal
from typing import TypeAlias

from pakt_simulator.hyperliquid import shapes, wire
from pakt_simulator.hyperliquid.errors import ActionRejected, LegRejected
from pakt_simulator.hyperliquid.ledger import Order, Trigger
from pakt_simulator.hyperliquid.matching import Matcher
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import Json, decimal_places

Status: TypeAlias = Json | str

MAX_BUILDER_FEE = 100
FAR_FROM_MARK = Decimal("0.8")


def place_orders(matcher: Matcher, action: wire.PlaceOrders) -> list[Status]:
    if not action.orders:
        raise ActionRejected("Orders are empty.")
    if builder := action.builder:
        if builder.f > MAX_BUILDER_FEE:
            raise ActionRejected("Builder fee is too high.")
        approver = matcher.state.account(matcher.account.master or matcher.user)
        if builder.f > approver.builders.get(builder.b, -1):
            raise ActionRejected("Builder fee has not been approved.")
    position_tpsl, builder_fee = action.grouping == "positionTpsl", builder.f if builder else 0
    try:
        orders = [_validated(matcher.state, leg, position_tpsl, builder_fee) for leg in action.orders]
        _check_grouping(orders, action.grouping)
    except LegRejected as error:
        return [{"error": str(error)}]  # one error for the whole batch

    if action.grouping == "normalTpsl":
        statuses = _place_family(matcher, orders[0], _linked(orders[1:]))
    else:
        linked = _linked(orders) if position_tpsl else orders
        statuses = [_place(matcher, order) for order in linked]
    for coin in dict.fromkeys(order.coin for order in orders if order.trigger):
        matcher.fire_triggers(coin)
    return statuses


def cancel_orders(matcher: Matcher, action: wire.Cancel | wire.CancelByCloid) -> list[Status]:
    statuses: list[Status] = []
    for leg in action.cancels:
        asset_id = leg.a if isinstance(leg, wire.CancelLeg) else leg.asset
        order = _find(matcher, asset_id, leg.o if isinstance(leg, wire.CancelLeg) else leg.cloid)
        if order is None:
            statuses.append(
                {"error": f"Order was never placed, already canceled, or filled. asset={asset_id}"}
            )
        elif action.f and not order.in_book:
            statuses.append({"error": f"Trigger orders cannot be fast canceled. asset={asset_id}"})
        else:
            matcher.cancel_on_request(order)
            statuses.append("success")
    return statuses


def modify_orders(matcher: Matcher, action: wire.Modify | wire.BatchModify) -> list[Status]:
    if not action.modifies:
        raise ActionRejected("Orders are empty.")
    return [_modify(matcher, replacement, always_place=action.a) for replacement in action.modifies]


def _modify(matcher: Matcher, replacement: wire.Replacement, always_place: bool) -> Status:
    """A cancel and then a new order. If that order is rejected when placed, the old one stays cancelled."""
    old = _find(matcher, replacement.order.a, replacement.oid)
    if old is None and not always_place:
        return {"error": "Cannot modify canceled or filled order"}
    position_tpsl = bool(old and old.position_tpsl and isinstance(replacement.order.t, wire.TriggerType))
    try:
        order = _validated(matcher.state, replacement.order, position_tpsl)
        _check_grouping([order], "positionTpsl" if position_tpsl else "na")
    except LegRejected as error:
        return {"error": str(error)}
    if not always_place:
        if order.tif not in ("Gtc", "Alo"):
            return {"error": f"Attempted to modify to invalid new order. asset={replacement.order.a}"}
        order = replace(order, tif="Alo")
    if old:
        matcher.cancel_on_request(old)
    status = _place(matcher, order)
    if order.trigger:
        matcher.fire_triggers(order.coin)
    return status


def _find(matcher: Matcher, asset_id: int, oid_or_cloid: int | str) -> Order | None:
    named = (order for order in matcher.account.orders.values() if oid_or_cloid in (order.oid, order.cloid))
    return next((order for order in named if matcher.asset(order).id == asset_id), None)


def _place(matcher: Matcher, order: Order, parent: Order | None = None) -> Status:
    try:
        if not order.trigger:
            return matcher.place_limit(order)
        matcher.place_trigger(order, parent)
    except LegRejected as error:
        return {"error": str(error)}
    if order.waiting_for is not None:
        return "waitingForFill"
    return "waitingForTrigger" if parent or order.position_tpsl else {"resting": shapes.ids(order)}


def _place_family(matcher: Matcher, parent: Order, children: list[Order]) -> list[Status]:
    status = _place(matcher, parent)
    assert isinstance(status, dict)
    if "error" in status:
        return [dict(status) for _ in range(1 + len(children))]
    complete = "filled" in status and Decimal(status["filled"]["totalSz"]) == parent.size
    if "filled" in status and matcher.state.unconfirmed.partial_ioc_keeps_children:
        complete = True
    waiting_for = None if complete else parent.oid
    statuses = [_place(matcher, replace(child, waiting_for=waiting_for), parent) for child in children]
    if "filled" in status and not complete:
        # The children of a partly filled IOC vanish, and nothing in the reply says so.
        matcher.settle_children(parent, activate=False)
    return [status, *statuses]


def _linked(orders: list[Order]) -> list[Order]:
    return [replace(order, siblings=tuple(o.oid for o in orders if o is not order)) for order in orders]


def _validated(state: State, leg: wire.Leg, position_tpsl: bool, builder_fee: int = 0) -> Order:
    asset = state.markets.by_id.get(leg.a)
    if asset is None:
        raise LegRejected(f"Invalid asset. asset={leg.a}")
    if asset.delisted:
        raise LegRejected(f"Trading is halted. asset={leg.a}")
    price, size = Decimal(leg.p), Decimal(leg.s)
    tif = trigger = None
    if isinstance(leg.t, wire.LimitType):
        tif = leg.t.limit.tif
    else:
        trigger = Trigger(Decimal(leg.t.trigger.triggerPx), leg.t.trigger.isMarket, leg.t.trigger.tpsl)
    if not asset.on_tick(price):
        raise LegRejected(f"Price must be divisible by tick size. asset={leg.a}")
    if trigger and not asset.on_tick(trigger.price):
        raise LegRejected(f"Invalid TP/SL price. asset={leg.a}")
    if state.unconfirmed.far_prices_rejected and tif and abs(price / state.mark(asset) - 1) > FAR_FROM_MARK:
        raise LegRejected("Order price cannot be more than 80% away from the reference price")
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
        builder_fee=builder_fee,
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
