"""Reduce-only orders, sent until a position is closed or no more can be done."""

import os
from decimal import Decimal

from pakt.perps.records import Execution, Side
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order

_MAX_ORDERS, _MAX_SHORTFALLS = 10, 3
# The mark moved between pricing and deciding.
_PRICE_RULES = {"effective_rate_collar", "exit_allowance"}


def reduce(
    ticket: Ticket,
    event: str,
    side: Side,
    size: Decimal,
    *,
    whole: bool,
    builder: tuple[bytes, int] | None = None,
) -> list[Execution]:
    """Stops at an unknown outcome, since another order could close more than was asked."""
    executions: list[Execution] = []
    shortfalls, is_buy, sized_at = 0, side == "short", ticket.terms.mark
    while size > 0 and len(executions) < _MAX_ORDERS and shortfalls < _MAX_SHORTFALLS:
        if executions:
            ticket.reprice()
            # The size came from dollars at the first mark, which the enclave may never have confirmed.
            if not whole and ticket.terms.is_far_above(sized_at):
                break
        price = ticket.terms.limit_price(is_buy=is_buy, is_exit=True)
        if executions and not whole and size * price < ticket.venue.minimum_order_usd:
            break
        part = ticket.terms.exit_size(size)
        order = Order(ticket.instrument, is_buy, part, price, True, os.urandom(16), builder=builder)
        execution = ticket.execute(event, order)
        executions.append(execution)
        size -= execution.filled_size
        shortfalls += execution.fate != "filled"
        if not _worth_another(execution):
            break
    return executions


def _worth_another(execution: Execution) -> bool:
    if execution.fate == "refused":
        return not execution.retry_after_ms and {each.kind for each in execution.violations} <= _PRICE_RULES
    return execution.fate in ("filled", "partly_filled", "not_filled")


def total(fills: list[Execution]) -> tuple[Decimal, Decimal | None]:
    """The size filled, and its average price if each fill's is known."""
    fills = [each for each in fills if each.filled_size]
    size = sum((each.filled_size for each in fills), Decimal(0))
    values = [each.filled_size * each.average_price for each in fills if each.average_price]
    return size, round(sum(values) / size, 8) if size and len(values) == len(fills) else None
