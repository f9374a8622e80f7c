"""Opening or adding to a position."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from pakt.perps import brackets, leverage, limits, repricing
from pakt.perps.limits import Limit
from pakt.perps.records import Execution, Leverage, MarginMode, Position, Positions, Side, text
from pakt.perps.ticket import Ticket
from pakt.perps.together import together
from pakt.perps.venue import Order
from pakt_proto.faults import invalid


@dataclass(frozen=True, slots=True)
class Request:
    side: Side
    size_usd: Decimal
    leverage: int
    margin_mode: MarginMode | None
    stop: Decimal | None
    take_profit: Decimal | None
    limit: Limit | None


def open_position(ticket: Ticket, request: Request) -> None:
    before, current = _read_account(ticket)
    name, side = ticket.instrument.name, request.side
    if before and before.side != side:
        message = f"Close the {name} {before.side} before opening a {side}."
        return ticket.refuse("opposite_position", before.side, side, message)
    repricing.await_true_mark(ticket)
    order = _order(ticket, request)
    setting = leverage.wanted(ticket, request.leverage, request.margin_mode, current, before)

    def rehearse() -> Execution:
        return leverage.rehearse(ticket, _priced(ticket, order, request), current, setting)

    def send() -> Execution:
        nonlocal order
        if fault := ticket.terms.mark_fault():
            return ticket.faulted("open", fault)
        order = _priced(ticket, order, request)
        return ticket.execute("open", order)

    if setting != current:
        rehearsal = limits.send(ticket, "open", order, request.limit, rehearse)
        if rehearsal.fate != "accepted":
            return ticket.fail_with(rehearsal, "The leverage was left as it was. The open")
        if not leverage.change(ticket, current, setting):
            return None
    execution = limits.send(ticket, "open", order, request.limit, send)
    if setting != current and execution.fate in ("refused", "rejected"):
        leverage.put_back(ticket, current)
    return finish(ticket, order, execution, brackets.held_towards(order, before))


def finish(ticket: Ticket, order: Order, execution: Execution, held_before: Decimal) -> None:
    """Reports what became of the order, and protects whatever of it has filled."""
    if execution.fate == "resting":
        return _finish_resting(ticket, order, execution, held_before)
    if execution.fate == "unknown":
        execution = brackets.judged_by_position(ticket, execution, order, held_before)
    if not execution.filled_size:
        return ticket.fail_with(execution, "The open")
    return brackets.protect_fill(ticket, order, execution, held_before)


def _finish_resting(ticket: Ticket, order: Order, execution: Execution, held_before: Decimal) -> None:
    report = ticket.report
    report.order_id = execution.order_id
    filled = limits.filled_at_once(ticket, order, execution)
    if filled:
        brackets.protect_fill(ticket, order, Execution("partly_filled", filled), held_before)
    if report.ok or not filled:
        limits.report_resting(ticket, order, execution, filled)
    else:
        report.message += f" The rest of the open still rests, as order {execution.order_id}."
    if order.triggers:
        report.notes.append(
            "The order's own triggers start only once all of it has filled. Until then, a part that fills"
            " later has no stop unless one is set on the position."
        )


def _read_account(ticket: Ticket) -> tuple[Position | None, Leverage]:
    """While the terms are read, and again if those name another address than the one that was read."""
    venue, instrument = ticket.venue, ticket.instrument
    address = venue.address
    positions, setting = partial(venue.positions, instrument), partial(venue.leverage, instrument)

    read_terms: Callable[[], object] = ticket.read_terms_for_open

    def positions_beside_terms() -> Positions:
        _, held = together(read_terms, positions)
        return held

    held, current = together(positions_beside_terms, setting)
    if ticket.terms.funds_address != address:
        held, current = together(positions, setting)
    ticket.report.position = next(iter(held), None)
    return ticket.report.position, current


def _order(ticket: Ticket, request: Request) -> Order:
    terms, minimum = ticket.terms, ticket.venue.minimum_order_usd
    triggers = tuple(
        terms.trigger(request.side, wanted, is_stop=is_stop)
        for wanted, is_stop in ((request.stop, True), (request.take_profit, False))
        if wanted
    )
    unpriced = Order(
        ticket.instrument,
        is_buy=request.side == "long",
        size=Decimal(0),
        limit_price=Decimal(0),
        reduce_only=False,
        client_id=os.urandom(16),
        triggers=triggers,
        builder=ticket.builder(),
        time_in_force=limits.time_in_force(ticket, request.limit, is_exit=False),
    )
    order = _priced(ticket, unpriced, request)
    if (value := order.size * order.limit_price) < minimum:
        raise invalid(
            f"size_usd: in whole lots of {text(terms.lot)} the order comes to ${value:.2f},"
            f" under the venue's minimum of ${minimum}"
        )
    return order


def _priced(ticket: Ticket, order: Order, request: Request) -> Order:
    terms = ticket.terms
    price = limits.price(terms, request.limit, is_buy=order.is_buy, is_exit=False)
    size = min(terms.size_within(request.size_usd), terms.size_at(request.size_usd, price))
    return replace(order, limit_price=price, size=size)
