"""An action that a bot wrote in Hyperliquid's own JSON: prepared, signed, submitted and repaired.

Whatever speaks for a bot goes through here, and so gets the checks and repairs of the tools.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from pakt.intents import parse_intent
from pakt.perps import brackets, repricing
from pakt.perps.hyperliquid import replies, wire
from pakt.perps.hyperliquid.wire import Json
from pakt.perps.records import Execution
from pakt.perps.ticket import Ticket
from pakt.results import Result
from pakt_enclave.perps.actions import Open
from pakt_enclave.venues.hyperliquid import parsing
from pakt_venues.hyperliquid.fields import BadReply

_UNKNOWN = Execution("unknown", detail="Hyperliquid gave no usable answer.")


def error_reply(message: str) -> Json:
    return {"status": "err", "response": message}


class Forwarding:
    """Construct it, `propose`, and if that is signed, `submit`. It never changes the action.

    `tickets` has one for each market that the action names, in its order.
    """

    def __init__(self, tickets: Sequence[Ticket], action: Json, expires_ms: int | None = None) -> None:
        self._ticket = ticket = tickets[0]
        # Reading each market's terms checks that the bot and the enclave mean the same by its id.
        lifetime_ms = min(each.terms.lifetime_ms for each in tickets)
        request = parsing.from_json(parse_intent(wire.intent(action, 1, 1)).hyperliquid_action).action
        opened = {leg.asset for leg in request.opening_legs} if isinstance(request, Open) else set()
        for each in tickets:
            if each.instrument.asset in opened:
                repricing.await_true_mark(each)
        self._order = wire.first_order(ticket.instrument, request)
        self._held = Decimal(0)
        if self._order and self._order.triggers:
            self._held = brackets.held_towards(self._order, ticket.position())
        nonce = ticket.account.next_nonce()
        self.intent = wire.intent(action, nonce, nonce + lifetime_ms if expires_ms is None else expires_ms)
        # What became of the first order, once submitted.
        self.execution = _UNKNOWN

    def propose(self) -> Result:
        return self._ticket.account.propose(self._ticket.terms.root, self.intent)

    def submit(self, post: Callable[[], Any]) -> Any:
        """`post` sends the signed action. Returns its reply, amended by any repair, or raises its error."""
        self._ticket.has_submitted = True
        try:
            reply = post()
        except Exception:
            self._repair()
            raise
        self.execution = self._execution_in(reply)
        if self.execution.fate == "filled" and not replies.errors(reply):
            return reply
        return self._amended(reply) if self._repair() else reply

    def _execution_in(self, reply: Any) -> Execution:
        try:
            return replies.execution(self._order, reply) if self._order else _UNKNOWN
        except BadReply:
            return _UNKNOWN

    def _repair(self) -> bool:
        """Whether there was a fill to protect."""
        order, fill = self._order, self.execution
        if order is None or not order.triggers:
            return False
        # The host sees the signature first. If it submitted that, the venue rejected only our copy.
        if fill.fate in ("unknown", "rejected"):
            fill = brackets.judged_by_position(self._ticket, fill, order, self._held)
        if not fill.filled_size or self._held + fill.filled_size <= 0:
            return False
        brackets.protect_fill(self._ticket, order, fill, self._held)
        return True

    def _amended(self, reply: Any) -> Any:
        report = self._ticket.report
        if not report.ok or not self.execution.filled_size:
            return error_reply(" ".join([report.message, *report.notes]))
        assert self._order
        statuses: list[Any] = reply["response"]["data"]["statuses"][:1]
        failures = [
            step.detail
            for step in report.steps
            if step.event == brackets.TAKE_PROFIT_PLACED and step.status != "accepted"
        ]
        for trigger in self._order.triggers:
            statuses.append(
                {"error": failures[0]} if failures and not trigger.is_stop else "waitingForTrigger"
            )
        return reply | {"response": reply["response"] | {"data": {"statuses": statuses}}}
