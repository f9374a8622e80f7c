"""Orders at a price that the agent chose."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from pakt.perps import repricing
from pakt.perps.records import Execution, TimeInForce, text
from pakt.perps.terms import Terms
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order
from pakt_proto.faults import Fault, invalid


@dataclass(frozen=True, slots=True)
class Limit:
    price: Decimal
    # None: it rests if the Pakt allows.
    time_in_force: TimeInForce | None


def time_in_force(ticket: Ticket, limit: Limit | None, *, is_exit: bool) -> TimeInForce:
    if limit is None:
        return "ioc"
    if limit.time_in_force:
        return limit.time_in_force
    if not ticket.terms.allows_resting:
        why = "The Pakt allows no resting orders"
    elif is_exit and ticket.terms.requires_stop:
        why = "A resting close could displace the required stop (a take-profit cannot)"
    else:
        return "gtc"
    ticket.report.notes.append(f"{why}, so the order was immediate-or-cancel.")
    return "ioc"


def price(terms: Terms, limit: Limit | None, *, is_buy: bool, is_exit: bool) -> Decimal:
    """Never worse than the limit, nor than an order at market would carry."""
    at_market = terms.limit_price(is_buy=is_buy, is_exit=is_exit)
    if limit is None:
        return at_market
    chosen = terms.on_tick(limit.price, up=not is_buy)
    if not chosen:
        raise invalid("limit_price: is less than one tick")
    return min(chosen, at_market) if is_buy else max(chosen, at_market)


def send(
    ticket: Ticket, event: str, order: Order, limit: Limit | None, attempt: Callable[[], Execution]
) -> Execution:
    """Tries again only if the price is the tools' own, since the agent's would be no better next time."""
    if limit and order.limit_price == ticket.terms.on_tick(limit.price, up=not order.is_buy):
        return attempt()
    return repricing.send_at_market(ticket, event, attempt, is_exit=order.reduce_only)


def filled_at_once(ticket: Ticket, order: Order, resting: Execution) -> Decimal:
    """The venue's reply says only that an order rests, even when part of it has filled."""
    with suppress(Fault):
        if found := ticket.venue.look_up(order):
            return found.filled_size
    ticket.report.notes.append("Part of it may have filled at once, which could not be read.")
    return resting.filled_size


def report_resting(ticket: Ticket, order: Order, resting: Execution, filled: Decimal) -> None:
    report = ticket.report
    report.order_id, report.filled_size = resting.order_id, filled
    ticket.succeed(
        "resting",
        f"Order {resting.order_id}, to {'buy' if order.is_buy else 'sell'} {text(order.size)}"
        f" {order.instrument.name} at {text(order.limit_price)}, rests until it fills or is cancelled."
        f" {text(filled)} has filled.",
    )
