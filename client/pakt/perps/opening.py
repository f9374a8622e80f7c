"""Opening or adding to a position."""

import os
from contextlib import suppress
from decimal import Decimal

from pakt.perps import protecting
from pakt.perps.records import Execution, Position, Side, text
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order, SetLeverage, TriggerOrder
from pakt_proto.faults import Fault, invalid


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
    order = _order(ticket, side, size_usd, stop, take_profit)
    if not _set_leverage(ticket, leverage):
        return None
    execution = ticket.execute("open", order)
    held = before.size if before else Decimal(0)
    if execution.fate == "unknown":
        execution = _judged_by_position(ticket, execution, order, held)
    filled = execution.filled_size
    if not filled:
        return ticket.fail_with(execution, "The open")

    ticket.report.filled_size, ticket.report.average_price = filled, execution.average_price
    at = f" at {text(execution.average_price)}" if execution.average_price else ""
    part = "" if filled == order.size else f" of {text(order.size)}"
    ticket.succeed(execution.fate, f"Opened {text(filled)}{part} {name} {side}{at}.")
    return _protect(ticket, side, order, filled, held + filled)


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


def _judged_by_position(ticket: Ticket, unknown: Execution, order: Order, held: Decimal) -> Execution:
    """The venue will not say what became of the order, but a position that has grown needs its stop."""
    with suppress(Fault):
        now = ticket.position()
        if now and (now.side == "long") == order.is_buy and now.size > held:
            ticket.report.notes.append("The venue never answered: the fill is the change in the position.")
            size = min(now.size - held, order.size)
            return Execution("filled" if size == order.size else "partly_filled", size)
    ticket.report.protection = "unconfirmed"
    return unknown


def _protect(ticket: Ticket, side: Side, order: Order, filled: Decimal, held: Decimal) -> None:
    """The venue drops the triggers of an order that fills in part, and may reject them alone."""
    report = ticket.report
    protecting.observe(ticket, lambda now: now is not None and now.size >= held)
    if report.protection == "flat":
        report.notes.append("The venue shows no position now: a trigger may have closed it already.")
        return
    stop = next((each for each in order.triggers if each.is_stop), None)
    take_profit = next((each for each in order.triggers if not each.is_stop), None)
    if stop:
        protecting.ensure_stop(ticket, side, stop.trigger_price, filled, held)
    else:
        protecting.stretch_stop(ticket)
    if report.ok and take_profit:
        _ensure_take_profit(ticket, side, take_profit)


def _ensure_take_profit(ticket: Ticket, side: Side, wanted: TriggerOrder) -> None:
    def is_live(position: Position | None) -> bool:
        triggers = position.triggers or () if position else ()
        return any((t.kind, t.trigger_price) == ("take_profit", wanted.trigger_price) for t in triggers)

    if ticket.report.protection != "flat" and not is_live(ticket.report.position):
        placed = protecting.place(ticket, "take_profit_placed", side, wanted)
        if placed.fate == "accepted":
            protecting.observe(ticket, lambda now: not now or is_live(now))
        else:
            ticket.report.notes.append(f"The take-profit is not in place. {placed.detail}")
