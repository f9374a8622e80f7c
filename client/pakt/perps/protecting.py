"""Keeping a stop on a position: after a fill, and when the agent moves or cancels it."""

import os
from collections.abc import Callable
from decimal import Decimal

from pakt.perps import exits
from pakt.perps.records import Execution, Position, Side, Trigger, text
from pakt.perps.stops import covers, direction, effective_stops, stops_of, tightest_stop, with_triggers
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Cancel, PositionTrigger, TriggerOrder
from pakt_proto.faults import Fault, invalid

# The venue's reads may trail its reply to an action.
_CATCH_UP_PAUSES_SECS = (0.1, 0.4)


def observe(ticket: Ticket, expected: Callable[[Position | None], bool]) -> None:
    """Reads the position and its triggers into the report, which says "unconfirmed" if that fails."""
    for pause_secs in (*_CATCH_UP_PAUSES_SECS, 0):
        try:
            if expected(ticket.protected_position()):
                return
        except Fault:
            ticket.report.position = None
            return
        ticket.sleep(pause_secs)


def place(ticket: Ticket, event: str, side: Side, trigger: TriggerOrder) -> Execution:
    return ticket.execute(event, PositionTrigger(ticket.instrument, side == "short", trigger, os.urandom(16)))


def _guards(position: Position | None, price: Decimal, size: Decimal) -> bool:
    """Whether stops cover the position, and `size` of it at `price` or tighter."""
    if not position or not position.covered_by_stop:
        return False
    sign = direction(position.side)
    tight = [stop for stop in effective_stops(position) if sign * stop.trigger_price >= sign * price]
    return covers(tight, min(size, position.size))


def _replaces_looser(position: Position | None, price: Decimal) -> bool:
    """Only a whole-position stop does, since a sized one vanishes with its take-profit."""
    if position is None:
        return False
    whole = [stop for stop in position.triggers or () if stop.size is None]
    return _guards(with_triggers(position, whole), price, position.size)


def _looser_stops(position: Position, price: Decimal) -> list[Trigger]:
    sign, stops = direction(position.side), stops_of(position.triggers or (), position.side)
    return [stop for stop in stops if sign * stop.trigger_price < sign * price]


def ensure_stop(ticket: Ticket, side: Side, stop: TriggerOrder, size: Decimal, held: Decimal) -> None:
    """Call after `observe`. If no stop covers the position and none can be placed, closes it.

    `size` must be stopped at that stop's price. `held` is the size to close if the position cannot be read.
    """
    report, price = ticket.report, stop.trigger_price

    def is_safe() -> bool:
        return report.protection == "flat" or _guards(report.position, price, size)

    if is_safe():
        return
    placed = place(ticket, "stop_placed", side, stop)
    accepted = placed.fate == "accepted"
    observe(ticket, lambda now: not accepted or not now or _guards(now, price, size))
    if is_safe():
        return
    if accepted and report.protection == "unconfirmed":
        report.notes.append(
            f"The venue accepted a stop at {text(price)}, but the account cannot be read back."
        )
        return
    why = "it does not lie between the mark and liquidation" if accepted else placed.detail.rstrip(".")
    problem = f"{report.message} No stop could protect it ({why})"
    held = report.position.size if report.position else held
    ticket.reprice()
    executions = exits.reduce(ticket, "close_unprotected", side, held, whole=True)
    closed = exits.total(executions)[0] >= held
    observe(ticket, lambda now: not closed or not now)
    if report.position is None and (closed or report.protection != "unconfirmed"):
        ticket.fail("closed_unprotected", f"{problem}, so the position was closed.")
    else:
        ticket.fail(
            "unprotected",
            f"{problem}, and it could not be closed ({executions[-1].detail.rstrip('.') or 'too little filled'})."
            " It is still open: place a stop or close it now.",
        )


def stretch_stop(ticket: Ticket) -> None:
    """After a fill that asked for no stop: makes the position's own stop, if it has one, cover all of it."""
    report, position = ticket.report, ticket.report.position
    if position is None or position.covered_by_stop:
        return
    price = tightest_stop(position)
    stop = ticket.terms.trigger(position.side, price, is_stop=True) if price else None
    if stop and ticket.terms.requires_stop:
        ensure_stop(ticket, position.side, stop, Decimal(0), position.size)
    elif stop and ticket.terms.allows_stops:
        # Neither the agent nor the Pakt asked for this stop, so failing to place it closes nothing.
        place(ticket, "stop_placed", position.side, stop)
        observe(ticket, lambda _: True)
    if report.ok and report.protection == "none":
        report.notes.append("No stop covers the position.")


def adjust_stop(ticket: Ticket, price: Decimal) -> None:
    position = ticket.protected_position()
    if position is None:
        raise invalid(f"there is no {ticket.instrument.name} position to protect")
    side, sign = position.side, direction(position.side)
    trigger = ticket.terms.trigger(side, price, is_stop=True)
    price, current, liquidation = trigger.trigger_price, tightest_stop(position), position.liquidation_price
    if current and sign * price < sign * current:
        message = f"A stop only tightens: {text(price)} is looser than the stop at {text(current)}."
        return ticket.refuse("tighten_only", text(current), text(price), message)
    if liquidation and sign * price <= sign * liquidation:
        message = f"A stop at {text(price)} is beyond liquidation, at {text(liquidation)}."
        return ticket.refuse("stop_before_liquidation", text(liquidation), text(price), message)

    is_alone = _guards(position, price, position.size) and not _looser_stops(position, price)
    if is_alone or _replaces_looser(position, price):
        ticket.succeed("unchanged", f"The stop is already at {text(price)}.")
    else:
        placed = place(ticket, "stop_adjusted", side, trigger)
        if placed.fate != "accepted":
            return ticket.fail_with(placed, "No stop was cancelled. The new stop")
        ticket.succeed("adjusted", f"The stop is now at {text(price)}.")
        observe(ticket, lambda now: not now or _replaces_looser(now, price))
    return _retire_looser(ticket, price)


def _retire_looser(ticket: Ticket, price: Decimal) -> None:
    """Only once the new stop has been seen live."""
    report, position = ticket.report, ticket.report.position
    if report.protection == "flat":
        report.notes.append("The position has closed since.")
    elif position and not _looser_stops(position, price) and _guards(position, price, position.size):
        return
    elif position is None or not _replaces_looser(position, price):
        report.notes.append("The new stop could not be read back, so no earlier stop was cancelled.")
    elif (cancelled := _cancel(ticket, "stop_replaced", _looser_stops(position, price))).fate != "accepted":
        report.notes.append(
            f"An earlier, looser stop may still be live, which does no harm. {cancelled.detail}"
        )
        report.retry_after_ms = cancelled.retry_after_ms


def cancel_stops(ticket: Ticket) -> None:
    triggers, position = ticket.venue.triggers([ticket.instrument.name]), ticket.position()
    ticket.show(position and with_triggers(position, triggers))
    stops = [each for each in triggers if each.kind == "stop_loss"]
    if not stops:
        return ticket.succeed("unchanged", f"There is no {ticket.instrument.name} stop to cancel.")
    cancelled = _cancel(ticket, "stop_cancelled", stops)
    if cancelled.fate != "accepted":
        return ticket.fail_with(cancelled, "The cancel")
    return ticket.succeed("cancelled", f"{ticket.instrument.name} has no stop now.")


def _cancel(ticket: Ticket, event: str, stops: list[Trigger]) -> Execution:
    ids, batch = tuple(stop.order_id for stop in stops), ticket.venue.max_cancels
    for start in range(0, len(ids), batch):
        execution = ticket.execute(event, Cancel(ticket.instrument, ids[start : start + batch]))
        if execution.fate != "accepted":
            break
        if position := ticket.report.position:
            left = [each for each in position.triggers or () if each.order_id not in ids[: start + batch]]
            ticket.show(with_triggers(position, left))
    return execution
