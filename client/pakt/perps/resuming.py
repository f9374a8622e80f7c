"""Finishing a write whose process ended, or whose outcome was unknown, when its key is used again."""

from collections.abc import Sequence
from decimal import Decimal

from pakt.perps import brackets, exits, limits, opening
from pakt.perps.journal import Attempt
from pakt.perps.records import Execution, text
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order

_UNKNOWN = Execution("unknown", detail="The venue does not say what became of it.")


def resume(ticket: Ticket, attempts: Sequence[Attempt]) -> bool:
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
