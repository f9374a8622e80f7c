"""Closing all or part of a position, even when it cannot be read."""

import os
from dataclasses import replace
from decimal import Decimal

from pakt.perps import exits, limits, protecting
from pakt.perps.limits import Limit
from pakt.perps.records import Execution, Position, Side, text
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order
from pakt_proto.faults import Fault, invalid


def close_position(
    ticket: Ticket, size_usd: Decimal | None, last_seen: Position | None, limit: Limit | None = None
) -> None:
    ticket.follow_pakt()
    try:
        position = ticket.position()
    except Fault as fault:
        # One price cannot suit both sides.
        if limit:
            raise
        ticket.report.notes.append(f"The position could not be read: {fault.message}")
        return _close_unseen(ticket, size_usd, last_seen)
    if position is None:
        raise invalid(f"there is no {ticket.instrument.name} position to close")
    whole = size_usd is None or size_usd >= position.size_usd
    size = position.size if size_usd is None or whole else min(position.size, _part(ticket, size_usd))
    if limit:
        order, execution = _send_at_limit(ticket, position.side, size, limit)
        if execution.fate == "resting":
            limits.report_resting(ticket, order, execution, limits.filled_at_once(ticket, order, execution))
            return ticket.observe()
        executions = [execution]
    else:
        executions = exits.reduce(ticket, "close", position.side, size, whole=whole, builder=ticket.builder())
    filled = _report(ticket, executions, size)
    if not filled and executions[-1].fate != "unknown":
        return None
    left = position.size - filled
    ticket.observe(lambda now: now is None or now.size <= left, likely_flat=left <= 0)
    if filled:
        protecting.stretch_stop(ticket)
    return None


def _send_at_limit(ticket: Ticket, side: Side, size: Decimal, limit: Limit) -> tuple[Order, Execution]:
    """One order, which is not repeated if it falls short."""
    is_buy = side == "short"

    def price() -> Decimal:
        return limits.price(ticket.terms, limit, is_buy=is_buy, is_exit=True)

    order = Order(
        ticket.instrument,
        is_buy,
        size,
        price(),
        reduce_only=True,
        client_id=os.urandom(16),
        builder=ticket.builder(),
        time_in_force=limits.time_in_force(ticket, limit, is_exit=True),
    )

    def send() -> Execution:
        nonlocal order
        order = replace(order, limit_price=price())
        return ticket.execute("close", order)

    execution = limits.send(ticket, "close", order, limit, send)
    return order, execution


def _part(ticket: Ticket, size_usd: Decimal) -> Decimal:
    terms, minimum = ticket.terms, ticket.venue.minimum_order_usd
    size = terms.size_at(size_usd, terms.mark)
    if size * terms.mark < minimum:
        raise invalid(
            f"size_usd: a partial close comes to at least ${minimum} in whole lots; leave it out to close everything"
        )
    return size


def _close_unseen(ticket: Ticket, size_usd: Decimal | None, last_seen: Position | None) -> None:
    """A reduce-only order cannot open or flip a position, so trying each side is safe."""
    wanted = None if size_usd is None else _part(ticket, size_usd)
    sides: list[Side] = ["short", "long"] if last_seen and last_seen.side == "short" else ["long", "short"]
    executions: list[Execution] = []
    for side in sides:
        # The exact size first, in case the venue rejects an oversize order instead of trimming it.
        exact = [last_seen.size] if last_seen and last_seen.side == side else []
        sizes = [min([wanted, *exact])] if wanted else [*exact, ticket.terms.beyond_any_position()]
        for size in sizes:
            executions += exits.reduce(ticket, "close", side, size, whole=wanted is None)
            if executions[-1].fate not in ("filled", "rejected"):
                break
        if any(each.fate != "rejected" for each in executions):
            break
    ticket.report.protection = "unconfirmed"
    filled = exits.total(executions)[0]
    nothing_left = wanted is None and executions[-1].fate == "rejected"
    _report(ticket, executions, filled if nothing_left else wanted)
    ticket.report.message += " What remains could not be read: check the position when reads return."


def _report(ticket: Ticket, executions: list[Execution], wanted: Decimal | None) -> Decimal:
    """Returns the size that was closed."""
    report, last = ticket.report, executions[-1]
    filled, price = report.filled_size, report.average_price = exits.total(executions)
    closed = f"Closed {text(filled)} {ticket.instrument.name}" + (f" at {text(price)}." if price else ".")
    if not filled:
        ticket.fail_with(last, "The close")
    elif wanted and filled >= wanted:
        ticket.succeed("filled", closed)
    elif last.fate == "unknown":
        ticket.fail_with(last, f"{closed} Closing the rest")
    else:
        ticket.succeed("partly_filled", f"{closed} That is less than was asked. {last.detail}".strip())
        report.retry_after_ms = last.retry_after_ms
    return filled
