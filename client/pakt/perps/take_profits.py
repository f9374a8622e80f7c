"""Setting, moving and removing a take-profit, with the position's stop live throughout."""

from collections.abc import Sequence
from decimal import Decimal

from pakt.perps import position_triggers, protecting
from pakt.perps.position_triggers import TAKE_PROFIT_PLACED, is_doubled, place, stop_to_keep
from pakt.perps.records import Execution, Position, Trigger, text
from pakt.perps.stops import covers, siblings_of, take_profits_of
from pakt.perps.ticket import Ticket
from pakt_proto.faults import invalid


def set_take_profit(ticket: Ticket, price: Decimal) -> None:
    """For the whole position, in place of any others."""
    position = ticket.protected_position()
    if position is None:
        raise invalid(f"there is no {ticket.instrument.name} position to take a profit on")
    wanted = ticket.terms.trigger(position.side, price, is_stop=False)
    price = wanted.trigger_price

    def is_set(now: Position | None) -> bool:
        return now is None or covers([t for t in _take_profits(now) if t.trigger_price == price], now.size)

    def others() -> list[Trigger]:
        return [each for each in _take_profits(ticket.report.position) if each.trigger_price != price]

    if is_set(position):
        ticket.succeed("unchanged", f"The take-profit is already at {text(price)}.")
    else:
        placed = place(ticket, TAKE_PROFIT_PLACED, position.side, stop_to_keep(ticket, others()), wanted)
        if placed.fate != "accepted":
            ticket.fail_with(placed, "Nothing was cancelled. The take-profit")
            protecting.recheck_stop(ticket, position)
            # The venue may have rejected only the copy of the stop.
            if ticket.report.position is None or not is_set(ticket.report.position):
                return
        ticket.succeed("adjusted", f"The take-profit is now at {text(price)}.")
        ticket.observe(is_set)
    if ticket.report.protection == "unconfirmed":
        ticket.report.notes.append("It could not be read back, so no earlier take-profit was cancelled.")
    elif (removed := remove(ticket, others())).fate != "accepted":
        ticket.fail_with(removed, f"A take-profit at {text(price)} is live. Cancelling the earlier one")


def cancel_take_profits(ticket: Ticket) -> None:
    name = ticket.instrument.name
    take_profits = _take_profits(ticket.protected_position())
    if not take_profits:
        return ticket.succeed("unchanged", f"There is no {name} take-profit to cancel.")
    removed = remove(ticket, take_profits)
    if removed.fate != "accepted":
        return ticket.fail_with(removed, "The cancel")
    return ticket.succeed("cancelled", f"{name} has no take-profit now.")


def remove(ticket: Ticket, take_profits: Sequence[Trigger]) -> Execution:
    """A stop that was placed with one of them may go with it, so that stop is first placed again."""
    position = ticket.report.position
    if position is None or not take_profits:
        return Execution("accepted")
    kept = [each for each in _take_profits(position) if each not in take_profits]

    def stops_at_risk() -> list[Trigger]:
        return siblings_of(take_profits, _triggers(ticket.report.position))

    def is_safe(_: Position | None = None) -> bool:
        return all(is_doubled(ticket, stop, take_profits) for stop in stops_at_risk())

    if not is_safe():
        placed = place(ticket, "stop_placed", position.side, stop_to_keep(ticket, take_profits))
        if placed.fate != "accepted":
            return placed
        ticket.observe(is_safe)
        if ticket.report.protection == "unconfirmed" or not is_safe():
            return Execution("not_executed", detail="The stop that replaces its own could not be read back.")
    live = [each for each in take_profits if each in _triggers(ticket.report.position)]
    cancelled = position_triggers.cancel(ticket, "take_profit_cancelled", live + stops_at_risk())
    position_triggers.restore_take_profits(ticket, kept)
    return cancelled


def _triggers(position: Position | None) -> tuple[Trigger, ...]:
    return position.triggers or () if position else ()


def _take_profits(position: Position | None) -> list[Trigger]:
    return take_profits_of(_triggers(position), position.side) if position else []
