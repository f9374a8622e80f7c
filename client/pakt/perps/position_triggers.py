"""Placing and cancelling a position's triggers so that no other one is lost.

The venue may do either of two things: let new triggers on a position replace its earlier ones, and
cancel a trigger along with the one that it was placed with. So a stop and a take-profit travel together,
a replacement is seen live before anything is cancelled, and what vanishes all the same is put back.
"""

import os
from collections.abc import Iterable, Sequence
from decimal import Decimal

from pakt.perps import cancelling
from pakt.perps.records import Execution, Position, Side, Trigger, text
from pakt.perps.stops import covers, direction, siblings_of, stops_of, take_profits_of, with_triggers
from pakt.perps.ticket import Ticket
from pakt.perps.venue import PositionTriggers, TriggerOrder

TAKE_PROFIT_PLACED = "take_profit_placed"


def place(
    ticket: Ticket, event: str, side: Side, *triggers: TriggerOrder | None, size: Decimal | None = None
) -> Execution:
    action = PositionTriggers(
        ticket.instrument, side == "short", tuple(filter(None, triggers)), os.urandom(16), size
    )
    return ticket.execute(event, action)


def stop_to_keep(ticket: Ticket, cancelled: Sequence[Trigger] = ()) -> TriggerOrder | None:
    """The tightest stop that placing triggers on the position, and cancelling those, could remove."""
    position = ticket.report.position
    if position is None:
        return None
    for stop in stops_of(_at_risk(position, cancelled), position.side):
        if stop not in cancelled:
            return ticket.terms.trigger(position.side, stop.trigger_price, is_stop=True)
    return None


def take_profit_to_keep(ticket: Ticket, cancelled: Sequence[Trigger] = ()) -> TriggerOrder | None:
    """Likewise, but only a price at which all of the position is taken, since the copy is for all of it."""
    position = ticket.report.position
    if position is None:
        return None
    at_risk = [
        each
        for each in take_profits_of(_at_risk(position, cancelled), position.side)
        if each.is_market and each not in cancelled
    ]
    for price in dict.fromkeys(each.trigger_price for each in at_risk):
        if covers([each for each in at_risk if each.trigger_price == price], position.size):
            return ticket.terms.trigger(position.side, price, is_stop=False)
    return None


def _at_risk(position: Position, cancelled: Sequence[Trigger]) -> list[Trigger]:
    triggers = position.triggers or ()
    siblings = siblings_of(cancelled, triggers)
    return [each for each in triggers if each.on_position or each in siblings]


def place_stop(
    ticket: Ticket, event: str, side: Side, stop: TriggerOrder, take_profit: TriggerOrder | None
) -> Execution:
    """For the whole position. A take-profit that cannot be placed never holds the stop back."""
    placed = place(ticket, event, side, stop, take_profit)
    if take_profit and placed.fate in ("refused", "rejected"):
        return place(ticket, event, side, stop)
    return placed


def cancel(ticket: Ticket, event: str, triggers: Iterable[Trigger]) -> Execution:
    execution, gone = cancelling.cancel(ticket, event, [each.order_id for each in triggers])
    if position := ticket.report.position:
        left = [each for each in position.triggers or () if each.order_id not in gone]
        ticket.show(with_triggers(position, left))
    return execution


def is_doubled(ticket: Ticket, trigger: Trigger, cancelled: Sequence[Trigger]) -> bool:
    """Whether one of its kind for the whole position, at its price or a tighter one, outlasts that cancel."""
    position = ticket.report.position
    triggers = position.triggers or () if position else ()
    doomed, sign = [trigger, *cancelled, *siblings_of(cancelled, triggers)], direction(trigger.protects)
    prices = [
        each.trigger_price
        for each in triggers
        if each.kind == trigger.kind and each.size is None and each.is_market and each not in doomed
    ]
    if trigger.kind == "take_profit":
        return trigger.trigger_price in prices
    return any(sign * price >= sign * trigger.trigger_price for price in prices)


def restore_take_profits(ticket: Ticket, wanted: Sequence[Trigger]) -> None:
    """Reads the account again, and puts back those that the venue removed along with another trigger."""
    if not wanted:
        return
    ticket.observe()
    position = ticket.report.position
    if position is None:
        return
    live = {each.trigger_price for each in take_profits_of(position.triggers or (), position.side)}
    lost = [each for each in wanted if each.trigger_price not in live]
    for each in lost:
        problem = _restore(ticket, position, each)
        if problem:
            ticket.report.notes.append(f"The take-profit at {text(each.trigger_price)} is gone. {problem}")
    if lost:
        ticket.observe()


def _restore(ticket: Ticket, position: Position, lost: Trigger) -> str:
    """Returns why it could not."""
    if not lost.is_market:
        return "These tools place no limit triggers."
    take_profit = ticket.terms.trigger(position.side, lost.trigger_price, is_stop=False)
    if covers([lost], position.size):
        placed = place(ticket, TAKE_PROFIT_PLACED, position.side, stop_to_keep(ticket), take_profit)
    elif ticket.terms.allows_sized_triggers:
        placed = place(ticket, TAKE_PROFIT_PLACED, position.side, take_profit, size=lost.size)
    else:
        return "It was for part of the position, which needs sized_triggers in the Pakt."
    return "" if placed.fate == "accepted" else placed.detail or placed.fate
