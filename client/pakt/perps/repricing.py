"""Sending an order whose price is the tools' own choice, in a market that moves."""

from collections.abc import Callable
from dataclasses import replace

from pakt.perps.records import Execution
from pakt.perps.ticket import Ticket

_PRICE_RULES = {"effective_rate_collar", "exit_allowance"}
# Together they outlast the host's cache of marks. The first is none, since the market may just have moved.
PAUSES_SECS = (0, 1, 1, 1.5)


def await_true_mark(ticket: Ticket) -> None:
    """Before an open, all of whose limits the enclave judges at the host's mark."""
    ticket.terms.require_tradable()
    for pause_secs in PAUSES_SECS:
        if not ticket.terms.mark_fault():
            return
        ticket.sleep(pause_secs)
        ticket.reprice()
    if fault := ticket.terms.mark_fault():
        raise fault


def send_at_market(ticket: Ticket, event: str, send: Callable[[], Execution], *, is_exit: bool) -> Execution:
    """`send` prices from `ticket.terms`. It is called again while the enclave refuses only the price."""
    execution = send()
    coarse_ticks = ticket.terms.coarse_ticks(is_exit=is_exit)
    if coarse_ticks and (execution.fate == "not_filled" or is_price_refusal(execution)):
        return replace(execution, detail=f"{execution.detail} {coarse_ticks}")
    for pause_secs in PAUSES_SECS:
        if not is_price_refusal(execution):
            return execution
        ticket.sleep(pause_secs)
        ticket.reprice()
        execution = send()
    if is_price_refusal(execution) and (fault := ticket.terms.disagreement()):
        return ticket.faulted(event, fault)
    return execution


def is_price_refusal(execution: Execution) -> bool:
    """One with a retry time is about the number of exits."""
    kinds = {each.kind for each in execution.violations}
    return execution.fate == "refused" and not execution.retry_after_ms and kinds <= _PRICE_RULES
