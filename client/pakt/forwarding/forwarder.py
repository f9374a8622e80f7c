"""One request of a bot's, from its action to the reply that the bot gets."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from pakt.forwarding import preparing
from pakt.forwarding.allowance import Allowance
from pakt.forwarding.cancels import Cancelling
from pakt.forwarding.repairs import Bracket
from pakt.forwarding.requests import Decision, Json, Request, refusal_text, rejection, statuses_in
from pakt.perps import Perps, repricing
from pakt.perps.hyperliquid import wire
from pakt.perps.hyperliquid.replies import USED_NONCE
from pakt.perps.ticket import refusal
from pakt.results import Result
from pakt_proto.faults import Code, Fault
from pakt_venues.hyperliquid.api import Transport, read
from pakt_venues.hyperliquid.fields import field, integer, readable

REPAIR_REASON = "the venue dropped a trigger of the bot's order"
CHECK_FIRST = "read the account's orders and fills before placing it again"
_LONGEST_WAIT_MS = 500
_BUSY_PAUSES_SECS = (0.05, 0.2, 0.5, 1, 2, 4)


class Prepared(NamedTuple):
    """A proposal's content. The enclave answers the same one in the same way for good."""

    root: bytes
    intent: Json


class Memory(Protocol):
    """Of one request, for when the bot sends it again."""

    prepared: Prepared | None

    def keep(self, prepared: Prepared) -> None: ...


@dataclass(frozen=True, slots=True)
class Route:
    """What all the requests of one bot share."""

    perps: Perps
    allowance: Allowance
    info: Transport
    # Posts to the venue's /exchange, and returns its reply.
    submit: Callable[[Json], Any]
    # Whether to narrow market orders and expiries. The adapter knows which its caller spelt out, and does not.
    narrows: bool = False
    sleep: Callable[[float], None] = time.sleep


class Forwarding:
    """Call `reply` once. Whether or not that raises, `decisions` and `changes` then say what was done."""

    def __init__(self, route: Route, request: Request, memory: Memory | None = None) -> None:
        self._route, self._request, self._memory = route, request, memory
        self._account, self._allowance = route.perps.account, route.allowance
        self.decisions: list[Decision] = []
        self.changes: list[str] = []

    def reply(self) -> Any:
        """The venue's, or a refusal in the venue's format. Raises a Fault, or whatever `submit` does."""
        is_resent = bool(self._memory and self._memory.prepared)
        reply = self._reply_under_latest_pakt()
        if self._request.is_cancel:
            return reply
        own = self.decisions[0]
        if reply is own.reply:
            _require_conclusive(own, is_resent=is_resent)
        elif self._route.narrows and isinstance(own.reply, dict) and own.reply.get("status") == "err":
            # A repair found a fill, and says so in an error. A bot behind the proxy would read only "err".
            raise Fault(Code.RECOVERY_REQUIRED, f"{reply['response']} Do not place it again")
        return reply

    def _reply_under_latest_pakt(self) -> Any:
        try:
            return self._reply()
        except Fault as fault:
            if fault.code != Code.PAKT_NOT_ACTIVE:
                raise
            self._allowance.forget()
            if any(each.result.signed for each in self.decisions):
                raise
        # The owner may have activated another Pakt since this one was read.
        return self._reply()

    def refusal(self, reply: Any) -> Result | None:
        """The one that kept the request from doing anything. A cancel refused in part shows that in its reply."""
        if not self._request.is_cancel:
            own = self.decisions[:1]
        elif "success" in statuses_in(reply, len(self._request.targets)):
            return None
        else:
            own = self.decisions
        return next((each.result for each in own if each.result.refused), None)

    def _reply(self) -> Any:
        request = self._request
        if request.is_cancel:
            cancelling = Cancelling(self._send_cancel, self._open_orders, self.changes.append)
            return cancelling.reply_to(request, self._allowance.pakt().policy)
        if request.action.get("grouping") != "normalTpsl":
            return self._submit("result", request.action, self._decide())

        instrument = self._allowance.instrument_of(request.assets[0])
        with self._route.perps.ticket(instrument, REPAIR_REASON) as ticket:
            ticket.position()
            result = self._decide()
            if not result.signed:
                return self._submit("result", request.action, result)
            policy = self._allowance.pakt().policy
            bracket = Bracket(ticket, result.submission["action"], policy, self._send_trigger)
            try:
                reply = self._submit("result", request.action, result)
            except Exception:
                bracket.repair(None)
                raise
            return bracket.repair(reply)

    def _decide(self) -> Result:
        """The enclave's last word on the bot's own action."""
        if self._memory and self._memory.prepared:
            try:
                return self._propose(self._memory.prepared)
            except Fault as fault:
                # Otherwise its Pakt was replaced before it was decided, and it starts afresh.
                if fault.code != Code.PAKT_NOT_ACTIVE:
                    raise
        result = self._propose(self._prepare(was_refused=False))
        if not (self._route.narrows and preparing.market_orders(self._request.action)):
            return result
        for pause_secs in repricing.PAUSES_SECS:
            if result.signed or not repricing.is_price_refusal(refusal(result)):
                break
            self._route.sleep(pause_secs)
            for asset in self._request.assets:
                self._allowance.read_terms(asset)
            self.changes.append("priced it again, since the mark had moved")
            result = self._propose(self._prepare(was_refused=True))
        return result

    def _prepare(self, *, was_refused: bool) -> Prepared:
        preparation = preparing.Preparation(self._request, self._allowance)
        if self._route.narrows:
            preparation.narrow_market_orders(was_refused=was_refused)
        self.changes += preparation.changes
        return self._remembered(self._with_expiry(preparation.action, self._request.nonce))

    def _remembered(self, prepared: Prepared) -> Prepared:
        if self._memory:
            self._memory.keep(prepared)
        return prepared

    def _with_expiry(self, action: Json, nonce: int) -> Prepared:
        request = self._request
        pakt = self._allowance.pakt()
        lifetime_ms = preparing.lifetime_ms(request, pakt)
        # A nonce is the time of asking, but a request may have waited, or its bot may only count.
        expires_ms = max(nonce, self._account.connection.clock() - _LONGEST_WAIT_MS) + lifetime_ms
        asked_ms = request.expires_ms if nonce == request.nonce else None
        if asked_ms is not None and (asked_ms <= expires_ms or not self._route.narrows):
            expires_ms = asked_ms
        elif (change := f"set it to expire in {lifetime_ms / 1000:g} s") not in self.changes:
            self.changes.append(change)
        intent = wire.intent(action, nonce, expires_ms) | {"vault_address": request.vault_address}
        return Prepared(pakt.root, intent)

    def _propose(self, prepared: Prepared) -> Result:
        for pause_secs in _BUSY_PAUSES_SECS:
            try:
                return self._account.propose(prepared.root, prepared.intent)
            except Fault as fault:
                if fault.code != Code.ACCOUNT_PROOF_IN_PROGRESS:
                    raise
            self._route.sleep(pause_secs)
        raise Fault(Code.OVERLOADED, "other requests keep this account busy; nothing was signed")

    def _submit(self, event: str, action: Json, result: Result) -> Any:
        decision = Decision(event, result)
        self.decisions.append(decision)
        if not result.signed:
            return rejection(action, refusal_text(result))
        decision.reply = self._route.submit(result.submission)
        return decision.reply

    def _send_cancel(self, action: Json) -> Any:
        """Cancelling twice does no harm, so a cancel that has lost its first nonce takes another."""
        if self.decisions or (self._memory and self._memory.prepared):
            prepared = self._with_expiry(action, self._own_nonce())
        else:
            prepared = self._remembered(self._with_expiry(action, self._request.nonce))
        return self._submit("result", action, self._propose(prepared))

    def _send_trigger(self, action: Json) -> Any:
        [leg] = action["orders"]
        self.changes.append(f"placed the trigger at {leg['t']['trigger']['triggerPx']} again, for {leg['s']}")
        return self._submit(
            "trigger_placed", action, self._propose(self._with_expiry(action, self._own_nonce()))
        )

    def _own_nonce(self) -> int:
        nonce = self._account.next_nonce()
        return self._account.next_nonce() if nonce == self._request.nonce else nonce

    def _open_orders(self, asset: int) -> list[Json]:
        name = self._allowance.instrument_of(asset).name

        def in_market(row: Any) -> Any:
            integer(row, "oid")
            return row if field(row, "coin", str) == name else None

        query = {
            "type": "frontendOpenOrders",
            "user": "0x" + self._allowance.user.hex(),
            "dex": name.rpartition(":")[0],
        }
        return read(self._route.info, query, lambda reply: readable(reply, in_market))


def _require_conclusive(decision: Decision, *, is_resent: bool) -> None:
    """The venue turns down a copy of what it has executed. A bot that took that for a failure would order again."""
    match decision.reply:
        case {"status": "err", "response": error} if is_resent or USED_NONCE in str(error):
            message = f"this request was sent before and may have been executed ({error}): {CHECK_FIRST}"
            raise Fault(Code.RECOVERY_REQUIRED, message)
