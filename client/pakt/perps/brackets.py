"""Putting back the triggers of an open. The venue drops them if it fills in part, and may reject them alone."""

from contextlib import suppress
from decimal import Decimal

from pakt.perps import protecting
from pakt.perps.position_triggers import TAKE_PROFIT_PLACED, place, stop_to_keep
from pakt.perps.records import Execution, Position, Side, text
from pakt.perps.stops import take_profits_of
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order, TriggerOrder
from pakt_proto.faults import Fault


def held_towards(order: Order, position: Position | None) -> Decimal:
    """The position's size, negative if the order is against it."""
    if position is None:
        return Decimal(0)
    return position.size if position.side == order.side else -position.size


def judged_by_position(ticket: Ticket, unknown: Execution, order: Order, held: Decimal) -> Execution:
    """The venue will not say what became of the order, but a position that has grown needs its stop."""
    with suppress(Fault):
        if (grown := held_towards(order, ticket.position()) - held) > 0:
            ticket.report.notes.append("The venue never answered: the fill is the change in the position.")
            size = min(grown, order.size)
            return Execution("filled" if size == order.size else "partly_filled", size)
    ticket.report.protection = "unconfirmed"
    return unknown


def protect_fill(ticket: Ticket, order: Order, fill: Execution, held_before: Decimal) -> None:
    """Reports the fill, and leaves the position with the order's triggers. Failing a stop, closes it."""
    report, filled = ticket.report, fill.filled_size
    report.filled_size, report.average_price = filled, fill.average_price
    at = f" at {text(fill.average_price)}" if fill.average_price else ""
    part = "" if filled == order.size else f" of {text(order.size)}"
    ticket.succeed(fill.fate, f"Opened {text(filled)}{part} {order.instrument.name} {order.side}{at}.")

    held = held_before + filled
    ticket.observe(lambda now: held_towards(order, now) >= held)
    if report.protection == "flat":
        report.notes.append("The venue shows no position now: a trigger may have closed it already.")
        return
    stop = next((each for each in order.triggers if each.is_stop), None)
    take_profit = next((each for each in order.triggers if not each.is_stop), None)
    if stop:
        missing = None if _is_live(take_profit, report.position) else take_profit
        protecting.ensure_stop(ticket, order.side, stop, filled, held, missing)
    else:
        protecting.stretch_stop(ticket)
    if report.ok and take_profit:
        _ensure_take_profit(ticket, order.side, take_profit, stop, held)


def _is_live(take_profit: TriggerOrder | None, position: Position | None) -> bool:
    live = take_profits_of(position.triggers or (), position.side) if position else []
    return take_profit is not None and take_profit.trigger_price in {each.trigger_price for each in live}


def _ensure_take_profit(
    ticket: Ticket, side: Side, wanted: TriggerOrder, stop: TriggerOrder | None, held: Decimal
) -> None:
    report, position = ticket.report, ticket.report.position
    if report.protection == "flat" or _is_live(wanted, position) or ticket.has_placed(wanted):
        return
    # Unread, the position may have a stop that a take-profit alone would replace.
    kept = stop_to_keep(ticket) if position else stop
    if kept and ticket.terms.allows_sized_triggers:
        placed = place(ticket, TAKE_PROFIT_PLACED, side, wanted, size=position.size if position else held)
    else:
        placed = place(ticket, TAKE_PROFIT_PLACED, side, kept, wanted)
    if placed.fate == "accepted":
        ticket.observe(lambda now: not now or _is_live(wanted, now))
    else:
        report.notes.append(f"The take-profit is not in place. {placed.detail}")
        if position and kept:
            protecting.recheck_stop(ticket, position)
