"""Cancelling orders by their ids. One that is already gone spoils no other."""

from collections.abc import Sequence
from contextlib import suppress

from pakt.perps.records import Execution
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Cancel
from pakt_proto.faults import Fault


def cancel(
    ticket: Ticket, event: str, order_ids: Sequence[int], *, resting_only: bool = False
) -> tuple[Execution, list[int]]:
    """Returns the first failure, if any, and the ids that are known to be gone."""
    outcome, size = Execution("accepted"), ticket.venue.max_cancels
    gone: list[int] = []
    for start in range(0, len(order_ids), size):
        batch = tuple(order_ids[start : start + size])
        execution = _cancel_batch(ticket, event, Cancel(ticket.instrument, batch, resting_only))
        if execution.fate == "accepted":
            gone += batch
        elif outcome.fate == "accepted":
            outcome = execution
    return outcome, gone


def _cancel_batch(ticket: Ticket, event: str, action: Cancel) -> Execution:
    execution = ticket.execute(event, action)
    if execution.fate != "refused" or action.resting_only:
        return execution
    # The enclave cannot tell an order that has just gone from a stop that is newer than its evidence.
    with suppress(Fault):
        live = {order.order_id for order in ticket.venue.open_orders(ticket.instrument)}
        left = tuple(each for each in action.order_ids if each in live)
        if not left:
            return Execution("accepted")
        if left != action.order_ids:
            return _cancel_batch(ticket, event, Cancel(ticket.instrument, left))
    return execution
