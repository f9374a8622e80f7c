"""A bot's bracket: an open with triggers attached, which the venue drops if the open fills only in part."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pakt.forwarding.requests import Json, error_in, error_reply, statuses_in, statuses_reply, trigger_of
from pakt.perps import brackets
from pakt.perps.hyperliquid import replies
from pakt.perps.position_triggers import TAKE_PROFIT_PLACED
from pakt.perps.records import Execution, Instrument, text
from pakt.perps.ticket import Ticket
from pakt.perps.venue import Order, TriggerOrder
from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.stop_loss import RequireStopLoss
from pakt_enclave.constraints.triggers import SizedTriggers
from pakt_proto.faults import Fault
from pakt_venues.hyperliquid.fields import BadReply

_UNKNOWN = Execution("unknown", detail="Hyperliquid gave no usable answer.")
_WAITING = "waitingForTrigger"


def order_of_leg(instrument: Instrument, leg: Json) -> Order:
    return Order(instrument, leg["b"], Decimal(leg["s"]), Decimal(leg["p"]), leg["r"], b"")


def execution_of(order: Order, reply: Any) -> Execution:
    try:
        return replies.execution(order, reply)
    except BadReply:
        return _UNKNOWN


class Bracket:
    """The ticket has read the position from before the open. `send` has another action signed and submitted."""

    def __init__(self, ticket: Ticket, action: Json, policy: Policy, send: Callable[[Json], Any]) -> None:
        self._ticket, self._action, self._send = ticket, action, send
        parent, *self._children = action["orders"]
        triggers = tuple(
            TriggerOrder(
                trigger_of(leg)["tpsl"] == "sl", Decimal(trigger_of(leg)["triggerPx"]), Decimal(leg["p"])
            )
            for leg in self._children
        )
        self._order = replace(order_of_leg(ticket.instrument, parent), triggers=triggers)
        self._held = brackets.held_towards(self._order, ticket.report.position)
        # Otherwise a trigger has to be for the whole position, or to count as its stop.
        self._keeps_sizes = policy.find(SizedTriggers) is not None and policy.find(RequireStopLoss) is None

    def repair(self, reply: Any) -> Any:
        """Takes the venue's reply, or None if that was lost. Returns it as amended by what was placed."""
        self._ticket.has_submitted = True
        statuses = statuses_in(reply, len(self._action["orders"]))
        # The triggers of an order on the book are still waiting for it.
        if isinstance(statuses[0], dict) and "resting" in statuses[0]:
            return reply
        shown = fill = execution_of(self._order, reply)
        if fill.fate == "filled" and not any(map(error_in, statuses)):
            return reply
        # The host sees the signature first. If it submitted that, the venue rejected only our copy.
        if fill.fate in ("unknown", "rejected"):
            fill = brackets.judged_by_position(self._ticket, fill, self._order, self._held)
        if not fill.filled_size or self._held + fill.filled_size <= 0:
            return reply

        report = self._ticket.report
        if self._keeps_sizes:
            placed = self._place_for_fill(
                fill, statuses[0]["filled"].get("oid", 0) if shown.filled_size else 0
            )
            self._ticket.succeed(fill.fate, f"Opened {text(fill.filled_size)} {self._order.instrument.name}.")
        else:
            placed = self._place_for_position(fill)
        if not report.ok or not shown.filled_size:
            return error_reply(" ".join([report.message, *report.notes]))
        return statuses_reply(self._action, [statuses[0], *placed])

    def _place_for_fill(self, fill: Execution, parent_oid: int) -> list[Any]:
        live = set()
        with suppress(Fault):
            live = {
                (each.kind == "stop_loss", each.trigger_price)
                for each in self._ticket.venue.triggers([self._order.instrument.name])
                if each.order_id > parent_oid and each.protects == self._order.side
            }
        statuses: dict[bool, Any] = {}
        pairs = zip(self._children, self._order.triggers, strict=True)
        for leg, trigger in sorted(pairs, key=lambda pair: not pair[1].is_stop):
            is_live = (trigger.is_stop, trigger.trigger_price) in live
            statuses[trigger.is_stop] = _WAITING if is_live else self._place_sized(leg, fill.filled_size)
        return [statuses[trigger.is_stop] for trigger in self._order.triggers]

    def _place_sized(self, leg: Json, filled: Decimal) -> Any:
        sized = leg | {"s": text(min(Decimal(leg["s"]), filled))}
        try:
            [status] = statuses_in(self._send({"type": "order", "orders": [sized], "grouping": "na"}), 1)
        except Exception as error:  # Whatever happened, the bot must still hear of its fill.
            return {"error": f"The trigger may not be in place: {error}"}
        return status if error_in(status) else _WAITING

    def _place_for_position(self, fill: Execution) -> list[Any]:
        brackets.protect_fill(self._ticket, self._order, fill, self._held)
        failures = [
            step.detail
            for step in self._ticket.report.steps
            if step.event == TAKE_PROFIT_PLACED and step.status != "accepted"
        ]
        return [
            {"error": failures[0]} if failures and not trigger.is_stop else _WAITING
            for trigger in self._order.triggers
        ]
