"""Adding to a step: a warning, or work that must happen at one exact point whichever wallet performs it."""

from collections.abc import Callable
from dataclasses import replace

from pakt.onboarding.signing import Signable, Step


def with_warnings(step: Step, *warnings: str) -> Step:
    return replace(step, card=replace(step.card, warnings=[*warnings, *step.card.warnings]))


def once_signed(step: Step, work: Callable[[], None]) -> Step:
    """When the signature is known to be the signer's, and before it is submitted."""
    return _around(step, before=work, after=lambda: None)


def once_done(step: Step, work: Callable[[], None]) -> Step:
    return _around(step, before=lambda: None, after=work)


def _around(step: Step, before: Callable[[], None], after: Callable[[], None]) -> Step:
    def prepare(chain_id: int) -> Signable:
        signable = step.prepare(chain_id)

        def submit(signature: bytes) -> str:
            before()
            outcome = signable.submit(signature)
            after()
            return outcome

        return replace(signable, submit=submit)

    return replace(step, prepare=prepare)
