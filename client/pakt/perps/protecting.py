"""Keeping a stop on a position: after a fill, and when the agent moves or cancels it."""

from decimal import Decimal

from pakt.perps import exits, position_triggers
from pakt.perps.position_triggers import place, place_stop, stop_to_keep, take_profit_to_keep
from pakt.perps.records import Execution, Position, Side, Trigger, text
from pakt.perps.stops import (
    covers,
    direction,
    effective_stops,
    siblings_of,
    stops_of,
    take_profits_of,
    tightest_stop,
    with_triggers,
)
from pakt.perps.ticket import Ticket
from pakt.perps.venue import TriggerOrder
from pakt_enclave.constraints.stop_loss import RequireStopLoss
from pakt_proto.faults import invalid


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


def _cover(
    ticket: Ticket, side: Side, stop: TriggerOrder, take_profit: TriggerOrder | None, held: Decimal
) -> Execution:
    """Places that stop for all that is held, or a tighter one if it could otherwise replace that."""
    kept = stop_to_keep(ticket)
    if kept and direction(side) * kept.trigger_price > direction(side) * stop.trigger_price:
        stop = kept
    placed = place_stop(ticket, "stop_placed", side, stop, take_profit or take_profit_to_keep(ticket))
    if [each.kind for each in placed.violations] != [RequireStopLoss.kind]:
        return placed
    # A tighter stop is one that could not be read, or whose signature is still live though it is gone.
    if ticket.terms.allows_sized_triggers:
        return place(ticket, "stop_placed", side, stop, size=held)
    tighter = ticket.terms.trigger(side, Decimal(placed.violations[0].limit), is_stop=True)
    ticket.report.notes.append(f"The Pakt allows no stop looser than {text(tighter.trigger_price)} just now.")
    return place_stop(ticket, "stop_placed", side, tighter, take_profit)


def ensure_stop(
    ticket: Ticket,
    side: Side,
    stop: TriggerOrder,
    size: Decimal,
    held: Decimal,
    take_profit: TriggerOrder | None = None,
) -> None:
    """Call after `observe`. If no stop covers the position and none can be placed, closes it.

    `size` must be stopped at that stop's price. `held` is the size to close if the position cannot be read.
    If a stop has to be placed, `take_profit` goes with it.
    """
    report, price = ticket.report, stop.trigger_price

    def is_safe() -> bool:
        return report.protection == "flat" or _guards(report.position, price, size)

    if is_safe():
        return
    placed = _cover(ticket, side, stop, take_profit, report.position.size if report.position else held)
    accepted = placed.fate == "accepted"
    ticket.observe(lambda now: not accepted or not now or _guards(now, price, size))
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
    ticket.observe(lambda now: not closed or not now, likely_flat=closed)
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
        _cover(ticket, position.side, stop, None, position.size)
        ticket.observe()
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

    looser = _looser_stops(position, price)
    take_profits = take_profits_of(position.triggers or (), side)
    if (_guards(position, price, position.size) and not looser) or _replaces_looser(position, price):
        ticket.succeed("unchanged", f"The stop is already at {text(price)}.")
    else:
        placed = place_stop(ticket, "stop_adjusted", side, trigger, take_profit_to_keep(ticket, looser))
        if placed.fate != "accepted":
            ticket.fail_with(placed, "No stop was cancelled. The new stop")
            return recheck_stop(ticket, position)
        ticket.succeed("adjusted", f"The stop is now at {text(price)}.")
        ticket.observe(lambda now: not now or _replaces_looser(now, price))
    _retire_looser(ticket, price)
    return position_triggers.restore_take_profits(ticket, take_profits if ticket.report.steps else [])


def recheck_stop(ticket: Ticket, before: Position) -> None:
    """After new triggers failed. If the venue took only the take-profit, that may have replaced the stop."""
    if not ticket.has_submitted:
        return
    ticket.observe()
    now, price = ticket.report.position, tightest_stop(before)
    if now and price and before.covered_by_stop and not now.covered_by_stop:
        ensure_stop(
            ticket, now.side, ticket.terms.trigger(now.side, price, is_stop=True), Decimal(0), now.size
        )


def _retire_looser(ticket: Ticket, price: Decimal) -> None:
    """Only once the new stop has been seen live."""
    report, position = ticket.report, ticket.report.position
    if report.protection == "flat":
        report.notes.append("The position has closed since.")
    elif position and not _looser_stops(position, price) and _guards(position, price, position.size):
        return
    elif position is None or not _replaces_looser(position, price):
        report.notes.append("The new stop could not be read back, so no earlier stop was cancelled.")
    else:
        looser = _looser_stops(position, price)
        copied = [
            each
            for each in siblings_of(looser, position.triggers or ())
            if position_triggers.is_doubled(ticket, each, looser)
        ]
        cancelled = position_triggers.cancel(ticket, "stop_replaced", looser + copied)
        if cancelled.fate != "accepted":
            report.notes.append(
                f"An earlier, looser stop may still be live, which does no harm. {cancelled.detail}"
            )
            report.retry_after_ms = cancelled.retry_after_ms


def cancel_stops(ticket: Ticket) -> None:
    position, triggers = ticket.position(), ticket.venue.triggers([ticket.instrument.name])
    ticket.show(position and with_triggers(position, triggers))
    stops = [each for each in triggers if each.kind == "stop_loss"]
    if not stops:
        return ticket.succeed("unchanged", f"There is no {ticket.instrument.name} stop to cancel.")
    cancelled = position_triggers.cancel(ticket, "stop_cancelled", stops)
    if cancelled.fate != "accepted":
        return ticket.fail_with(cancelled, "The cancel")
    ticket.succeed("cancelled", f"{ticket.instrument.name} has no stop now.")
    return position_triggers.restore_take_profits(ticket, siblings_of(stops, triggers))
