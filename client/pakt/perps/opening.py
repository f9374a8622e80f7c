"""Opening or adding to a position."""

import os
from dataclasses import replace
from decimal import Decimal

from pakt.perps import brackets, repricing
from pakt.perps.records import Execution, Side, text
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order, SetLeverage
from pakt_proto.faults import invalid


def open_position(
    ticket: Ticket,
    side: Side,
    size_usd: Decimal,
    leverage: int,
    stop: Decimal | None,
    take_profit: Decimal | None,
) -> None:
    before, name = ticket.position(), ticket.instrument.name
    if before and before.side != side:
        message = f"Close the {name} {before.side} before opening a {side}."
        return ticket.refuse("opposite_position", before.side, side, message)
    repricing.await_true_mark(ticket)
    order = _order(ticket, side, size_usd, stop, take_profit)
    if not _set_leverage(ticket, leverage):
        return None

    def send() -> Execution:
        nonlocal order
        if fault := ticket.terms.mark_fault():
            return ticket.faulted("open", fault)
        price = ticket.terms.limit_price(is_buy=order.is_buy, is_exit=False)
        order = replace(order, limit_price=price, size=ticket.terms.size_within(size_usd))
        return ticket.execute("open", order)

    execution = repricing.send_at_market(ticket, "open", send, is_exit=False)
    held = brackets.held_towards(order, before)
    if execution.fate == "unknown":
        execution = brackets.judged_by_position(ticket, execution, order, held)
    if not execution.filled_size:
        return ticket.fail_with(execution, "The open")
    return brackets.protect_fill(ticket, order, execution, held)


def _order(
    ticket: Ticket, side: Side, size_usd: Decimal, stop: Decimal | None, take_profit: Decimal | None
) -> Order:
    terms, is_buy, minimum = ticket.terms, side == "long", ticket.venue.minimum_order_usd
    price, size = terms.limit_price(is_buy=is_buy, is_exit=False), terms.size_within(size_usd)
    if size * price < minimum:
        raise invalid(
            f"size_usd: in whole lots of {text(terms.lot)} the order comes to ${size * price:.2f},"
            f" under the venue's minimum of ${minimum}"
        )
    triggers = tuple(
        terms.trigger(side, wanted, is_stop=is_stop)
        for wanted, is_stop in ((stop, True), (take_profit, False))
        if wanted
    )
    return Order(ticket.instrument, is_buy, size, price, False, os.urandom(16), triggers, ticket.builder())


def _set_leverage(ticket: Ticket, leverage: int) -> bool:
    current = ticket.venue.cross_leverage(ticket.instrument)
    if current == leverage:
        return True
    was = f"{current}×" if current else "isolated margin"
    execution = ticket.execute("leverage", SetLeverage(ticket.instrument, leverage))
    if execution.fate == "accepted":
        ticket.report.notes.append(f"The leverage setting was changed from {was} to {leverage}×.")
    else:
        ticket.fail_with(execution, f"Nothing was opened. Changing the leverage from {was} to {leverage}×")
    return execution.fate == "accepted"
