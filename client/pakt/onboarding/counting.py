"""Telling the owner how many signatures are coming, and which one this is."""

from collections.abc import Sequence
from dataclasses import replace

from pakt.onboarding.signing import Step
from pakt.onboarding.terminal import say
from pakt.onboarding.wallets import Wallet


def announce(titles: Sequence[str]) -> None:
    if len(titles) > 1:
        say(f"You will be asked for {len(titles)} signatures:")
        say("\n".join(f"  {number}. {title}" for number, title in enumerate(titles, 1)))


def numbered(step: Step, number: int, total: int) -> Step:
    facts = {"Signature": f"{number} of {total}", **step.card.facts}
    return replace(step, card=replace(step.card, facts=facts)) if total > 1 else step


def perform_all(wallet: Wallet, steps: Sequence[Step], *, signed: int = 0) -> None:
    """`signed` were given before these, and announced with them."""
    if not signed:
        announce([step.card.title for step in steps])
    for number, step in enumerate(steps, signed + 1):
        say(wallet.perform(numbered(step, number, signed + len(steps))))
