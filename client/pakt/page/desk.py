"""What one link asks of the owner, shared by the command that waits and the requests that answer."""

import secrets
import threading
from typing import Any

from pakt.onboarding.signing import Signable, Step
from pakt_proto.faults import invalid

_LAST_LOOK_SECS = 2


class Desk:
    def __init__(self, step: Step | None = None) -> None:
        self._changed = threading.Condition()
        self._submitting = threading.Lock()
        self._step, self._step_id = step, secrets.token_hex(8)
        self._wants_address = False
        self._address: bytes | None = None
        self._declined = False
        self._outcomes: list[str] = []
        # Set when the command ends: empty, or why it failed.
        self._ending: str | None = None
        self._watched = False
        self._ending_seen = threading.Event()

    # The command's side.

    def ask_address(self) -> bytes:
        with self._changed:
            self._wants_address = True
            self._changed.wait_for(lambda: self._address)
            assert self._address
            return self._address

    def put(self, step: Step) -> None:
        with self._changed:
            self._step, self._step_id, self._declined = step, secrets.token_hex(8), False

    def ask_signature(self, step: Step) -> str | None:
        """None if the owner declines."""
        with self._changed:
            self.put(step)
            self._changed.wait_for(lambda: self._step is None)
            return None if self._declined else self._outcomes[-1]

    def finish(self, failure: str) -> None:
        """Gives an open page a moment to learn how things ended, before its server goes."""
        with self._changed:
            self._step, self._wants_address, self._ending = None, False, failure
        if self._watched:
            self._ending_seen.wait(_LAST_LOOK_SECS)

    # The page's side.

    def view(self) -> dict[str, Any]:
        with self._changed:
            self._watched = True
            if self._ending is not None:
                self._ending_seen.set()
            return {
                "wants_address": self._wants_address,
                "step": self._step and describe(self._step, self._step_id),
                "outcomes": list(self._outcomes),
                "ending": self._ending,
            }

    def give_address(self, address: bytes) -> None:
        with self._changed:
            if not self._wants_address:
                raise invalid("the owner's address is already known")
            self._address, self._wants_address = address, False
            self._changed.notify_all()

    def step(self, step_id: str) -> Step:
        with self._changed:
            if self._step is None or step_id != self._step_id:
                raise invalid("that request is no longer open")
            return self._step

    def complete(self, step_id: str, signable: Signable, signature: bytes) -> str:
        """A failure leaves the step open, so that the owner can try again."""
        with self._submitting:
            outcome = self.step(step_id).complete(signable, signature)
            self._close(outcome, declined=False)
            return outcome

    def record(self, outcome: str) -> None:
        with self._changed:
            self._outcomes.append(outcome)

    def decline(self, step_id: str) -> None:
        with self._submitting:
            self.step(step_id)
            self._close("", declined=True)

    def _close(self, outcome: str, *, declined: bool) -> None:
        with self._changed:
            self._step, self._declined = None, declined
            self._outcomes += [] if declined else [outcome]
            self._changed.notify_all()


def describe(step: Step, step_id: str) -> dict[str, Any]:
    return {"id": step_id, "name": step.name, "signer": f"0x{step.signer.hex()}", **step.card.to_json()}
