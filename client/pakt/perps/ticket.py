"""One write from start to end: each action signed, submitted, settled and recorded."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pakt.account import Account
from pakt.perps import loss_caps
from pakt.perps.journal import Attempt, Entry
from pakt.perps.records import Execution, Instrument, Position, Report, Step, Violation, text
from pakt.perps.stops import with_triggers
from pakt.perps.terms import Terms, signature_lifetime_ms
from pakt.perps.together import together
from pakt.perps.venue import Action, Cancel, Order, PerpVenue, PositionTriggers, TriggerOrder
from pakt.results import Result
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import VENUE_LAG_MS

# Together they outlast a signature, after which an action that has not happened never will.
_SETTLING_PAUSES_SECS = (0.25, 0.5, 1, 2, 4, 5, 6)
# The venue's reads may trail its reply to an action.
_CATCH_UP_PAUSES_SECS = (0.1, 0.4)
_TOOK_EFFECT = ("filled", "partly_filled", "resting", "accepted")
_DID_NOTHING = ("refused", "rejected", "not_filled")
# Doing any other step twice changes nothing.
_NOT_REPEATABLE = ("open", "close", "margin")
# For when the Pakt cannot be read, and so its longest lifetime is not known.
_SHORT_LIFETIME_MS = 3_000
_BRIEF_WAIT_MS = 2_000


class Ticket:
    def __init__(
        self,
        account: Account,
        venue: PerpVenue,
        instrument: Instrument,
        reason: str,
        sleep: Callable[[float], None],
    ) -> None:
        self.account, self.venue, self.instrument, self.sleep = account, venue, instrument, sleep
        self.report = Report(instrument.name)
        # From then on a fault is reported and not raised.
        self.has_submitted = False
        # Set if the write has an idempotency key.
        self.entry: Entry | None = None
        self._reason = reason
        self._has_checked = False
        self._terms: Terms | None = None
        self._receipted: list[tuple[Step, Execution]] = []
        self._placed: list[TriggerOrder] = []

    @property
    def terms(self) -> Terms:
        self._terms = self._terms or Terms(self.account, self.venue, self.instrument)
        return self._terms

    def read_terms_for_open(self) -> None:
        self._terms = Terms(self.account, self.venue, self.instrument, prices_an_open=True)

    def show_loss_caps(self) -> None:
        self.report.loss_caps = loss_caps.read(self.account, self._terms.policy if self._terms else None)

    def reprice(self) -> None:
        """If the mark cannot be read again, the last one is still worth a try."""
        with suppress(Fault):
            self._terms = Terms(self.account, self.venue, self.instrument)

    def position(self) -> Position | None:
        self.follow_pakt()
        self.report.position = next(iter(self.venue.positions(self.instrument)), None)
        return self.report.position

    def follow_pakt(self) -> None:
        """Before reading the account, since the Pakt says which one it trades."""
        self.venue.use_account(self.terms.funds_address)

    def protected_position(self, *, likely_flat: bool = False) -> Position | None:
        """With its triggers, which cost ten times as much to read, and which a flat account does without."""
        self.report.protection = "unconfirmed"
        self.follow_pakt()
        read_triggers = partial(self.venue.triggers, [self.instrument.name])
        if likely_flat:
            position = self.position()
            triggers = read_triggers() if position else []
        else:
            position, triggers = together(self.position, read_triggers)
        self.show(position and with_triggers(position, triggers))
        return self.report.position

    def observe(
        self, expected: Callable[[Position | None], bool] = lambda _: True, *, likely_flat: bool = False
    ) -> None:
        """Reads the position and its triggers into the report, which says "unconfirmed" if that fails."""
        for pause_secs in (*_CATCH_UP_PAUSES_SECS, 0):
            try:
                if expected(self.protected_position(likely_flat=likely_flat)):
                    return
            except Fault:
                self.report.position = None
                return
            self.sleep(pause_secs)

    def show(self, position: Position | None) -> None:
        """Puts a position whose triggers are known in the report."""
        self.report.position = position
        self.report.protection = (
            "flat" if position is None else "covered" if position.covered_by_stop else "none"
        )

    def builder(self) -> tuple[bytes, int] | None:
        """The Pakt's builder, unless the venue would reject the order for it."""
        if builder := self.terms.builder:
            with suppress(Fault):
                if self.venue.accepts_builder(*builder):
                    return builder
            self.report.notes.append("No builder fee was paid: the venue shows no approval of it.")
        return None

    def check(self, action: Action) -> Execution:
        """A dry run, which is "accepted" or "refused"."""
        nonce = self.account.next_nonce()
        intent = self.venue.intent(action, nonce, nonce + self.terms.lifetime_ms)
        self._has_checked = True
        result = self.account.check(self.terms.root, intent)
        return refusal(result) if result.refused else Execution("accepted")

    def _root_and_lifetime(self, action: Action) -> tuple[bytes, int]:
        """Terms need a mark, and a cancel of resting orders must work without one."""
        if self._terms or not (isinstance(action, Cancel) and action.resting_only):
            return self.terms.root, self.terms.lifetime_ms
        try:
            context = self.account.active_pakt().context
        except Fault:
            return self.account.head().pakt_root, _SHORT_LIFETIME_MS
        return context.pakt_root, signature_lifetime_ms(context)

    def execute(self, event: str, action: Action) -> Execution:
        entry = self.entry if event in _NOT_REPEATABLE else None
        try:
            root, life_ms = self._root_and_lifetime(action)
            nonce = self.account.next_nonce()
            expires_ms = nonce + life_ms
            attempt = Attempt(action if isinstance(action, Order) else None, expires_ms)
            if entry:
                entry.note(attempt)
            result = self._propose(root, self.venue.intent(action, nonce, expires_ms))
        except Fault as fault:
            return self.faulted(event, fault)
        execution = self._submit(action, result, expires_ms) if result.signed else refusal(result)
        if entry and execution.fate in _DID_NOTHING:
            entry.forget(attempt)
        step = Step(event, result.receipt_id, execution.fate, execution.detail)
        self.report.steps.append(step)
        self._receipted.append((step, execution))
        if isinstance(action, PositionTriggers) and execution.fate == "accepted":
            self._placed += action.triggers
        return execution

    def _propose(self, root: bytes, intent: dict[str, Any]) -> Result:
        """The attestor rereads an account only so often, and a dry run may just have had its turn."""
        try:
            return self.account.propose(root, intent)
        except Fault as fault:
            is_brief = fault.code == Code.EVIDENCE_UNAVAILABLE and 0 < fault.retry_after_ms <= _BRIEF_WAIT_MS
            if not (self._has_checked and is_brief):
                raise
            self.sleep(fault.retry_after_ms / 1000)
        # The same intent, so a host that kept a signature back gets no second one.
        return self.account.propose(root, intent)

    def has_placed(self, trigger: TriggerOrder) -> bool:
        return trigger in self._placed

    def faulted(self, event: str, fault: Fault) -> Execution:
        """Raises it if nothing has been submitted, since otherwise there is something to report."""
        if not self.has_submitted:
            raise fault
        self.report.steps.append(Step(event, "", "not_executed", str(fault)))
        self.report.retry_after_ms = fault.retry_after_ms or None
        return Execution("not_executed", detail=str(fault), retry_after_ms=self.report.retry_after_ms)

    def succeed(self, status: str, message: str) -> None:
        self.report.ok, self.report.status, self.report.message = True, status, message

    def fail(self, status: str, message: str) -> None:
        self.report.ok, self.report.status, self.report.message = False, status, message

    def fail_with(self, execution: Execution, what: str) -> None:
        outcome = {
            "refused": "was refused",
            "not_filled": "did not fill",
            "rejected": "was rejected by the venue",
        }
        outcome["unknown"] = "may or may not have happened, so read the position before anything else"
        self.fail(
            execution.fate,
            f"{what} {outcome.get(execution.fate, 'did not happen')}. {execution.detail}".strip(),
        )
        self.report.violations = list(execution.violations)
        self.report.retry_after_ms = execution.retry_after_ms

    def refuse(self, rule: str, limit: str, actual: str, message: str) -> None:
        """For what the tool will not even ask the enclave."""
        self.fail("refused", message)
        self.report.violations = [Violation(rule, limit, actual, message)]

    def record(self) -> None:
        """Left to the end, so that a slow host never delays a stop."""
        for step, execution in self._receipted:
            result = {
                "status": execution.fate,
                "filled_size": execution.filled_size and text(execution.filled_size),
                "average_price": execution.average_price and text(execution.average_price),
                "detail": "" if execution.violations else execution.detail,
                "outcome": self.report.status,
                "protection": self.report.protection,
            }
            try:
                self.account.record_completion(
                    step.receipt_id,
                    event=step.event,
                    reason=self._reason,
                    result=json.dumps({name: value for name, value in result.items() if value}),
                )
            except Fault as fault:
                self.report.notes.append(f"The result of receipt {step.receipt_id} was not recorded: {fault}")

    def _submit(self, action: Action, result: Result, expires_ms: int) -> Execution:
        self.has_submitted = True
        first = self.venue.submit(action, result.submission)
        if first.fate == "rejected" and isinstance(action, Order):
            # The host sees the signature first. If it submitted that, the venue rejected only our copy.
            with suppress(Fault):
                if (found := self.venue.look_up(action)) and found.fate in _TOOK_EFFECT:
                    return replace(found, detail="Someone else submitted this order first.")
        if first.fate != "unknown":
            return first
        return self.settle(action, expires_ms, first, partial(self.venue.submit, action, result.submission))

    def settle(
        self,
        action: Action,
        expires_ms: int,
        unknown: Execution,
        resend: Callable[[], Execution] | None = None,
    ) -> Execution:
        """Looks a signed action up until the venue shows it, or its signature has expired."""
        for attempt, pause_secs in enumerate((0, *_SETTLING_PAUSES_SECS)):
            self.sleep(pause_secs)
            expired = self.account.connection.clock() > expires_ms + VENUE_LAG_MS
            with suppress(Fault):
                if found := self.venue.look_up(action):
                    return replace(found, detail=found.detail or "The reply was lost, so this was looked up.")
                if expired:
                    return Execution(
                        "not_executed", detail=f"{unknown.detail}; the signature has expired unused."
                    )
            # A signature executes once at most. A rejection of the copy says nothing of the original.
            if attempt == 0 and resend and (again := resend()).fate in _TOOK_EFFECT:
                return again
        return unknown


def refusal(result: Result) -> Execution:
    return Execution(
        "refused",
        detail=result.reason,
        violations=tuple(Violation(v.kind, v.limit, v.actual, v.message) for v in result.outcome.violations),
        retry_after_ms=result.outcome.retry_after_ms or None,
    )
