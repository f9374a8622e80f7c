"""Doing a write once for its idempotency key, and finishing it if an earlier call was cut short."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal

from pakt.perps import brackets, exits, limits, opening
from pakt.perps.journal import Attempt, Entry
from pakt.perps.records import Execution, Report, text
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order
from pakt_proto.faults import Fault

_UNKNOWN = Execution("unknown", detail="The venue does not say what became of it.")


def write_once(ticket: Ticket, entry: Entry, write: Callable[[Ticket], None]) -> Report:
    record, report = entry.record, ticket.report
    if record.report:
        return replace(record.report, replayed=True)
    if not (record.attempts and _resume(ticket, record.attempts)):
        record.attempts.clear()
        ticket.entry = entry
        write(ticket)
    # After any other outcome a repeat starts again, once it has settled this call's attempts.
    if report.status != "unknown" and (report.ok or report.filled_size):
        try:
            entry.finish(report)
        except Fault as fault:
            report.notes.append(f"The result was not stored under its key: {fault.message}")
    return report


def _resume(ticket: Ticket, attempts: Sequence[Attempt]) -> bool:
    """Whether that settles the write. If not, none of the attempts did anything, and none ever will."""
    ticket.follow_pakt()
    effects: list[tuple[Order, Execution]] = []
    for attempt in attempts:
        execution = ticket.settle(attempt.order, attempt.expires_ms, _UNKNOWN) if attempt.order else _UNKNOWN
        if attempt.order is None or execution.fate == "unknown":
            ticket.fail_with(execution, "The earlier call with this key")
            return True
        if execution.filled_size or execution.fate == "resting":
            effects.append((attempt.order, execution))
    if not effects:
        return False
    ticket.report.replayed = True
    order, execution = effects[0]
    held = brackets.held_towards(order, ticket.position())
    if not order.reduce_only and held > 0:
        opening.finish(ticket, order, execution, max(held - execution.filled_size, Decimal(0)))
    elif execution.fate == "resting":
        limits.report_resting(ticket, order, execution, execution.filled_size)
    else:
        filled, price = exits.total([each for _, each in effects])
        ticket.report.filled_size, ticket.report.average_price = filled, price
        verb, status = "closed" if order.reduce_only else "opened", "filled"
        if filled < order.size:
            status = "partly_filled"
        ticket.succeed(status, f"The earlier call {verb} {text(filled)} {order.instrument.name}.")
        ticket.observe(likely_flat=True)
    return True
