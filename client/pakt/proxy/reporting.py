"""What became of each request: a line in the log, and a note on the owner's timeline."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import json

from pakt.forwarding.forwarder import Forwarding, Route
from pakt.forwarding.requests import (
    Decision,
    Request,
    error_in,
    legs_of,
    refusal_text,
    statuses_in,
    trigger_of,
)
from pakt.perps.records import text
from pakt.perps.stops import with_triggers
from pakt_proto.faults import Fault, printable

log = logging.getLogger("pakt.proxy")
_NOTE_EVERY_SECS = 1
_MAX_UNSENT_NOTES = 10_000
_MAX_RESULT_CHARS = 1_000
_REASON = "sent by a bot through pakt proxy"


class Reporter:
    """Notes are sent in the background, so that the timeline never delays an order. So are the `chores`."""

    def __init__(self, route: Route, chores: Callable[[], None]) -> None:
        self._route, self._chores = route, chores
        self._notes: deque[tuple[str, str, str]] = deque(maxlen=_MAX_UNSENT_NOTES)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, name="pakt-notes", daemon=True)
        self._thread.start()

    def report(self, request: Request, forwarding: Forwarding, reply: Any, fault: Fault | None) -> None:
        refusals = [refusal_text(each.result) for each in forwarding.decisions if each.result.refused]
        outcome = str(fault) if fault else " ".join(refusals) or _summary(reply)
        line = "; ".join([f"{request.action['type']} {request.nonce}: {outcome}", *forwarding.changes])
        log.log(logging.WARNING if fault or refusals else logging.INFO, "%s", printable(line))
        for decision in forwarding.decisions:
            if decision.result.signed:
                result = _summary(decision.reply) if decision.reply is not None else f"no reply: {fault}"
                self._notes.append((decision.result.receipt_id, decision.event, result))
        self._check_stops(request, forwarding.decisions, reply)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _check_stops(self, request: Request, decisions: list[Decision], reply: Any) -> None:
        """Most bots log a stop that failed, and carry on."""
        legs = legs_of(request.action)
        statuses = statuses_in(reply, len(legs))
        is_opening = not all(leg["r"] for leg in legs) and not error_in(statuses[0])
        for leg, status in zip(legs, statuses, strict=True):
            if trigger_of(leg).get("tpsl") != "sl" or not error_in(status):
                continue
            if exposed := self._exposed(leg["a"]) or ("the order just placed" if is_opening else ""):
                alarm = f"{exposed} lacks the stop at {trigger_of(leg)['triggerPx']} that the bot asked for"
                log.critical("%s", printable(f"UNPROTECTED: {alarm}. Place a stop or close it."))
                if decisions:
                    self._notes.append((decisions[0].result.receipt_id, "unprotected", alarm))

    def _exposed(self, asset: int) -> str:
        """Names the market's position, unless there is none or another stop covers it."""
        venue = self._route.perps.venue
        try:
            for position in venue.positions(self._route.allowance.instrument_of(asset)):
                if not with_triggers(position, venue.triggers([position.market])).covered_by_stop:
                    return f"the {position.side} of {text(position.size)} {position.market}"
        except Fault:
            return f"any position in asset {asset}, which cannot be read,"
        return ""

    def _keep_sending(self) -> None:
        while not self._closing.wait(_NOTE_EVERY_SECS):
            if self._notes:
                self._send_notes()
                self._chores()
        self._send_notes()
        if self._notes:
            log.warning("%d results could not be put on the timeline", len(self._notes))

    def _send_notes(self) -> None:
        for _ in range(len(self._notes)):
            receipt_id, event, result = note = self._notes.popleft()
            try:
                self._route.perps.account.record_completion(
                    receipt_id, event=event, reason=_REASON, result=result[:_MAX_RESULT_CHARS]
                )
            except Fault as fault:
                if fault.retry != "fix":
                    self._notes.appendleft(note)
                    return
                log.warning("the result of receipt %s is not on the timeline: %s", receipt_id, fault)


def _summary(reply: Any) -> str:
    match reply:
        case {"response": {"data": {"statuses": statuses}}}:
            reply = statuses
    return json.encode(reply).decode()
