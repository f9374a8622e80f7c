"""The leverage setting that an open asks for. It changes only once the order is known to pass."""

from contextlib import suppress
from dataclasses import replace

from pakt.perps.records import Execution, Leverage, MarginMode, Position, Violation
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order, SetLeverage
from pakt_enclave.constraints.guards import RateLimit
from pakt_proto.faults import Fault, invalid

# Of the setting itself. The enclave judges these again when it is asked for the change.
_SETTING_RULES = {"leverage_setting_cap", "margin_mode"}
# An isolated position's margin, and so its liquidation price, follow from the setting.
_LIQUIDATION_RULES = {"health_floor", "liquidation_distance", "positive_equity"}


def wanted(
    ticket: Ticket, leverage: int, mode: MarginMode | None, current: Leverage, position: Position | None
) -> Leverage:
    """With no mode named: the market's own, or cross where the Pakt allows nothing else."""
    terms, name = ticket.terms, ticket.instrument.name
    if mode == "cross" and terms.is_isolated_only:
        raise invalid(f"margin_mode: {name} allows only isolated margin")
    if mode and position and mode != position.margin_mode:
        raise invalid(f"margin_mode: the {name} position is {position.margin_mode}, so close it first")
    if mode is None:
        is_isolated = terms.is_isolated_only or (terms.allows_isolated and current.mode == "isolated")
        mode = "isolated" if is_isolated else "cross"
    return Leverage(leverage, mode)


def rehearse(ticket: Ticket, order: Order, current: Leverage, new: Leverage) -> Execution:
    """A dry run of the order, less the violations that the new setting may cure."""
    checked = ticket.check(order)
    violations = tuple(each for each in checked.violations if not _may_cure(each, current, new))
    if violations:
        return replace(checked, violations=violations, detail="; ".join(v.message for v in violations))
    return _room_for_both(ticket, order)


def _may_cure(violation: Violation, current: Leverage, new: Leverage) -> bool:
    if violation.kind in _SETTING_RULES:
        return True
    if violation.kind == "liquidity_reserve":
        return new.value > current.value or new.mode != current.mode
    is_about_liquidation = violation.kind in _LIQUIDATION_RULES or "beyond liquidation" in violation.message
    return is_about_liquidation and "isolated" in (current.mode, new.mode)


def _room_for_both(ticket: Ticket, order: Order) -> Execution:
    """The change is an action too, and may be the last that the rate limit allows."""
    needed = 2 + len(order.triggers)
    for row in ticket.account.context([ticket.instrument.asset]).context.headroom:
        if row.kind == RateLimit.kind and row.remaining in map(str, range(needed)):
            message = f"the change of leverage and the open are {needed} actions, and the rate limit leaves {row.remaining}"
            violation = Violation(row.kind, row.remaining, str(needed), message)
            return Execution("refused", detail=message, violations=(violation,))
    return Execution("accepted")


def change(ticket: Ticket, current: Leverage, new: Leverage) -> bool:
    execution = ticket.execute("leverage", SetLeverage(ticket.instrument, new))
    if execution.fate == "accepted":
        ticket.report.notes.append(f"The leverage setting was changed from {current} to {new}.")
    else:
        ticket.fail_with(execution, f"Nothing was opened. Changing the leverage from {current} to {new}")
    return execution.fate == "accepted"


def put_back(ticket: Ticket, earlier: Leverage) -> None:
    """After an open that was turned down in spite of its dry run, if the Pakt allows the earlier setting."""
    action = SetLeverage(ticket.instrument, earlier)
    with suppress(Fault):
        if ticket.check(action).fate == "accepted" and ticket.execute("leverage", action).fate == "accepted":
            ticket.report.notes.append(f"It was then put back to {earlier}.")
