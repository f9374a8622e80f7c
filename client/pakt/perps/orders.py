"""Cancelling the orders that an agent names, whatever their kinds."""

from collections.abc import Sequence
from decimal import Decimal

from pakt.perps import cancelling, position_triggers, protecting, take_profits
from pakt.perps.records import Execution, OpenOrder
from pakt.perps.stops import siblings_of
from pakt.perps.ticket import Ticket
from pakt_proto.faults import Fault

_EVENT = "order_cancelled"


def cancel_orders(ticket: Ticket, order_ids: Sequence[int] | None) -> None:
    """With no ids: every limit order in the market, and no stop or take-profit of a position."""
    report, name = ticket.report, ticket.instrument.name
    try:
        ticket.venue.use_account(ticket.account.funds_address())
        listed = ticket.venue.open_orders(ticket.instrument)
    except Fault as fault:
        if order_ids is None:
            raise
        report.notes.append(f"The orders could not be read, so no trigger was cancelled: {fault.message}")
        return _report(ticket, [_cancel(ticket, order_ids, resting_only=True)])

    if order_ids is None:
        order_ids = [each.order_id for each in listed if each.kind == "limit"]
    named = [each for each in listed if each.order_id in order_ids]
    if gone := sorted(set(order_ids) - {each.order_id for each in named}):
        report.notes.append(
            f"Not open in {name}, so already filled or cancelled: {', '.join(map(str, gone))}."
        )
    if not named:
        return ticket.succeed("unchanged", f"There is no such {name} order to cancel.")

    # Resting orders go first and by themselves: that cancel is signed whatever else is refused.
    outcomes = [_cancel(ticket, [each.order_id for each in named if each.kind == "limit"], resting_only=True)]
    taken_along = [each for each in listed if each.waits_for in report.cancelled]
    report.cancelled += [each.order_id for each in taken_along]
    if others := [each.order_id for each in named if each.kind != "limit" and each not in taken_along]:
        try:
            outcomes += _cancel_triggers(ticket, others)
        except Fault as fault:
            outcomes.append(ticket.faulted(_EVENT, fault))
    _report(ticket, outcomes)
    return _protect_part_filled(ticket, taken_along)


def _cancel(ticket: Ticket, order_ids: Sequence[int], *, resting_only: bool) -> Execution:
    outcome, gone = cancelling.cancel(ticket, _EVENT, order_ids, resting_only=resting_only)
    ticket.report.cancelled += gone
    return outcome


def _cancel_triggers(ticket: Ticket, order_ids: Sequence[int]) -> list[Execution]:
    position = ticket.protected_position()
    live = position.triggers or () if position else ()
    named = [each for each in live if each.order_id in order_ids]
    profits = [each for each in named if each.kind == "take_profit"]
    stops = [each for each in named if each.kind == "stop_loss"]
    # One whose stop is cancelled too needs no stop placed again.
    profits = [each for each in profits if each not in siblings_of(stops, live)]
    profit_ids = [each.order_id for each in profits]

    rest = _cancel(ticket, [each for each in order_ids if each not in profit_ids], resting_only=False)
    position_triggers.restore_take_profits(ticket, [t for t in siblings_of(stops, live) if t not in named])
    removed = take_profits.remove(ticket, profits)
    if removed.fate == "accepted":
        ticket.report.cancelled += profit_ids
    return [rest, removed]


def _report(ticket: Ticket, outcomes: Sequence[Execution]) -> None:
    done = f"Orders cancelled in {ticket.instrument.name}: {len(ticket.report.cancelled)}."
    for outcome in outcomes:
        if outcome.fate != "accepted":
            return ticket.fail_with(outcome, f"{done} A cancel")
    return ticket.succeed("cancelled", done)


def _protect_part_filled(ticket: Ticket, taken_along: Sequence[OpenOrder]) -> None:
    """An open that had filled in part leaves a position, and takes its stop with it."""
    stops = [each for each in taken_along if each.kind == "stop_loss"]
    if not stops:
        return
    ticket.observe(likely_flat=True)
    position = ticket.report.position
    if position is None or position.covered_by_stop:
        return
    is_long = position.side == "long"
    prices = [each.trigger_price for each in stops if each.trigger_price and (each.side == "sell") == is_long]
    if prices:
        # The loosest, since any of those opens may be the one that filled.
        stop = ticket.terms.trigger(position.side, min(prices) if is_long else max(prices), is_stop=True)
        protecting.ensure_stop(ticket, position.side, stop, Decimal(0), position.size)
