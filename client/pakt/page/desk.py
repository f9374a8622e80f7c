"""What is asked of the owner, shared by the code that waits and the requests that answer."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pakt.onboarding.signing import Card, Signable, Step
from pakt.page.wording import plain
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import invalid

Tone = Literal["good", "warn", "error"]
_LAST_LOOK_SECS = 2
_PATIENCE_STEP_SECS = 0.5


@dataclass(frozen=True)
class Unlock:
    """Asks for the passphrase of a wallet account's backup, where another account would ask for a signature."""

    card: Card
    use: Callable[[str], None]


class Outcome(NamedTuple):
    tone: Tone
    text: str
    time_ms: int


class Desk:
    """While it waits for the owner it keeps calling `waiting`, which may raise to give up."""

    def __init__(self, step: Step | None = None, clock: Clock = wall_clock_ms) -> None:
        self.waiting: Callable[[], None] = lambda: None
        self._clock = clock
        self._changed = threading.Condition()
        self._submitting = threading.Lock()
        self._request: Step | Unlock | None = step
        self._request_id = secrets.token_hex(8)
        # What came of the last request. None if the owner declined it.
        self._answer: str | None = None
        self._wants_address = False
        # The account that the owner connected. Until it has signed something, they may name another.
        self.address: bytes | None = None
        self._has_signed = False
        self._outcomes: list[Outcome] = []
        self._doing = ""
        # Set when the command ends: empty, or why it failed.
        self._ending: str | None = None
        self._looked_at: float | None = None
        self._ending_seen = threading.Event()

    # The asking side.

    def ask_address(self) -> bytes:
        with self._changed:
            self._wants_address = self.address is None
        self._wait_for(lambda: not self._wants_address)
        assert self.address
        return self.address

    def ask(self, request: Step | Unlock) -> str | None:
        """None if the owner declines."""
        with self._changed:
            self._request, self._request_id = request, secrets.token_hex(8)
        self._wait_for(lambda: self._request is None)
        return self._answer

    def doing(self, what: str) -> None:
        """Shown while nothing is asked."""
        self._doing = what

    def record(self, tone: Tone, text: str) -> None:
        with self._changed:
            self._outcomes.append(Outcome(tone, plain(text), self._clock()))

    def finish(self, failure: str) -> None:
        """Gives an open page a moment to learn how things ended, before its server goes."""
        with self._changed:
            self._request, self._wants_address, self._ending = None, False, plain(failure)
        if self._looked_at is not None:
            self._ending_seen.wait(_LAST_LOOK_SECS)

    def unseen_secs(self) -> float:
        """Since a tab last looked. Zero if none ever has."""
        return 0 if self._looked_at is None else time.monotonic() - self._looked_at

    def _wait_for(self, is_answered: Callable[[], bool]) -> None:
        while True:
            with self._changed:
                if self._changed.wait_for(is_answered, _PATIENCE_STEP_SECS):
                    return
            self.waiting()

    # The page's side.

    def note_look(self) -> None:
        self._looked_at = time.monotonic()

    def view(self) -> dict[str, Any]:
        with self._changed:
            self.note_look()
            if self._ending is not None:
                self._ending_seen.set()
            return {
                "wants_address": self._wants_address,
                "may_change_owner": self._may_change_owner,
                "step": self._request and _describe(self._request, self._request_id),
                "doing": self._doing,
                "outcomes": [outcome._asdict() for outcome in self._outcomes],
                "ending": self._ending,
            }

    def give_address(self, address: bytes) -> None:
        """In place of an earlier one, it declines the request that was made of that account."""
        with self._submitting, self._changed:
            if not (self._wants_address or self._may_change_owner):
                raise invalid("the owner's address is already known")
            if address != self.address:
                self.address, self._wants_address = address, False
                self._close(None)

    def holds(self, request_id: str) -> bool:
        return self._request is not None and request_id == self._request_id

    def step(self, request_id: str) -> Step:
        request = self._open_request(request_id)
        if not isinstance(request, Step):
            raise invalid("that request takes a passphrase, and no signature")
        return request

    def complete(self, request_id: str, signable: Signable, signature: bytes) -> None:
        """A failure leaves the step open, so that the owner can try again."""
        with self._submitting:
            outcome = self.step(request_id).complete(signable, signature)
            self._has_signed = True
            self._close(outcome)

    def unlock(self, request_id: str, passphrase: str) -> None:
        with self._submitting:
            request = self._open_request(request_id)
            if not isinstance(request, Unlock):
                raise invalid("that request takes a signature, and no passphrase")
            request.use(passphrase)
            self._close("")

    def decline(self, request_id: str) -> None:
        with self._submitting:
            self._open_request(request_id)
            self._close(None)

    @property
    def _may_change_owner(self) -> bool:
        return bool(self.address and self._request) and not self._has_signed

    def _open_request(self, request_id: str) -> Step | Unlock:
        with self._changed:
            if self._request is None or request_id != self._request_id:
                raise invalid("that request is no longer open")
            return self._request

    def _close(self, answer: str | None) -> None:
        with self._changed:
            if answer:
                # Stop and close goes on after a disable that failed, and says so in its outcome.
                self.record("error" if answer.startswith("Not disabled") else "good", answer)
            self._request, self._answer = None, answer
            self._changed.notify_all()


def _describe(request: Step | Unlock, request_id: str) -> dict[str, Any]:
    card = request.card
    described = {
        "id": request_id,
        "title": card.title,
        "summary": card.summary,
        "facts": card.facts,
        "warnings": [plain(warning) for warning in card.warnings],
        "sections": [each._asdict() | {"lines": [*map(plain, each.lines)]} for each in card.sections],
        "headline": card.review and card.review["headline"],
    }
    if isinstance(request, Unlock):
        return described | {"name": "unlock"}
    return described | {"name": request.name, "signer": f"0x{request.signer.hex()}"}
