"""Reduce-only orders, sent until a position is closed or no more can be done."""

import os
from collections.abc import Callable
from decimal import Decimal
from functools import partial

from pakt.perps import repricing
from pakt.perps.records import Execution, Side
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order

_MAX_ORDERS, _MAX_SHORTFALLS = 10, 3


def reduce(
    ticket: Ticket,
    event: str,
    side: Side,
    size: Decimal,
    *,
    whole: bool,
    builder: tuple[bytes, int] | None = None,
) -> list[Execution]:
    is_buy, sized_at = side == "short", ticket.terms.mark

    def send(left: Decimal) -> Execution:
        terms = ticket.terms
        # The size came from dollars at the first mark, which nobody may have confirmed.
        if not whole and terms.is_far_above(sized_at):
            return Execution("not_executed", detail="The mark is far above the one that gave the size.")
        price = terms.limit_price(is_buy=is_buy, is_exit=True)
        order = Order(
            ticket.instrument, is_buy, terms.exit_size(left), price, True, os.urandom(16), builder=builder
        )
        return ticket.execute(event, order)

    return until_closed(ticket, event, size, send, whole=whole)


def until_closed(
    ticket: Ticket, event: str, size: Decimal, send: Callable[[Decimal], Execution], *, whole: bool
) -> list[Execution]:
    """`send` is given the size that is left, and prices its order from `ticket.terms`.

    Stops at an unknown outcome, since another order could close more than was asked.
    """
    executions: list[Execution] = []
    shortfalls = 0
    while size > 0 and len(executions) < _MAX_ORDERS and shortfalls < _MAX_SHORTFALLS:
        if executions:
            ticket.reprice()
            if not whole and size * ticket.terms.mark < ticket.venue.minimum_order_usd:
                break
        execution = repricing.send_at_market(ticket, event, partial(send, size), is_exit=True)
        executions.append(execution)
        size -= execution.filled_size
        if execution.fate in ("partly_filled", "not_filled"):
            shortfalls += 1
        elif execution.fate != "filled":
            break
        # Each try uses up one of the Pakt's exits.
        if execution.fate == "not_filled" and ticket.terms.coarse_ticks(is_exit=True):
            break
    return executions


def total(fills: list[Execution]) -> tuple[Decimal, Decimal | None]:
    """The size filled, and its average price if each fill's is known."""
    fills = [each for each in fills if each.filled_size]
    size = sum((each.filled_size for each in fills), Decimal(0))
    values = [each.filled_size * each.average_price for each in fills if each.average_price]
    return size, round(sum(values) / size, 8) if size and len(values) == len(fills) else None
