"""Where an owner's signature comes from: a key or a file. A browser is in `pakt.page.wallet`."""

import json
import time
from pathlib import Path
from typing import Protocol

from coincurve import PrivateKey

from pakt.onboarding.signing import Step, parse_signature
from pakt.onboarding.terminal import agrees, confirm, say
from pakt_proto.faults import invalid
from pakt_proto.files import read_short_text, write_secret
from pakt_proto.limits import ACTIVATION_LIFETIME_MS
from pakt_proto.signing import address_of, sign_digest

# Arbitrum One, for signers that are on no chain. The venue takes any.
_DEFAULT_CHAIN_ID = 42161
_POLL_SECS = 0.1


class OwnerChanged(Exception):
    """The wallet has moved to another account before signing anything, and `address` now gives that one."""


class Wallet(Protocol):
    def address(self) -> bytes: ...

    def perform(self, step: Step) -> str:
        """Waits until the step is signed and submitted, and says what came of it."""

    def offer(self, step: Step) -> str | None:
        """Like `perform`, but None if the owner would rather not."""


class KeyWallet:
    """A simulated profile's throwaway owner, or a wallet account's backup."""

    def __init__(self, secret: bytes, name: str, *, unattended: bool, full: bool = False) -> None:
        self._full = full
        self._key, self._name, self._unattended = PrivateKey(secret), name, unattended

    def address(self) -> bytes:
        return address_of(self._key.public_key)

    def perform(self, step: Step) -> str:
        if not self._unattended:
            say(f"\n{step.card.to_text(full=self._full)}\n")
            confirm(f"Sign this with {self._name}?")
        return self._sign(step)

    def offer(self, step: Step) -> str | None:
        return self._sign(step) if _wants(step) else None

    def _sign(self, step: Step) -> str:
        signable = step.prepare(_DEFAULT_CHAIN_ID)
        return step.complete(signable, sign_digest(self._key, signable.digest))


class FileWallet:
    """Writes NAME.json, and waits for NAME.sig beside it. Each message has a name of its own."""

    def __init__(self, directory: Path, *, full: bool = False) -> None:
        self._directory = directory
        self._full = full

    def address(self) -> bytes:
        raise invalid("with --typed-data no wallet is there to ask for the owner's address: give --owner")

    def perform(self, step: Step) -> str:
        say(f"\n{step.card.to_text(full=self._full)}\n")
        return self._sign(step)

    def offer(self, step: Step) -> str | None:
        return self._sign(step) if _wants(step) else None

    def _sign(self, step: Step) -> str:
        signable = step.prepare(_DEFAULT_CHAIN_ID)
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        request = self._directory / f"{step.name}-{signable.digest[:4].hex()}.json"
        answer = request.with_suffix(".sig")
        write_secret(request, json.dumps(signable.typed_data, indent=2).encode() + b"\n")
        try:
            say(f"Sign {request} as 0x{step.signer.hex()}, and write the signature to {answer}")
            outcome = step.complete(
                signable, parse_signature(_await_text(answer), f"the signature in {answer}")
            )
        finally:
            request.unlink(missing_ok=True)
        # One that was refused stays, for its owner to look at.
        answer.unlink(missing_ok=True)
        return outcome


def _wants(step: Step) -> bool:
    say(f"\n{step.card.to_text()}\n")
    return agrees(f"{step.card.title}?")


def _await_text(path: Path) -> str:
    """A shell creates the file before the signer fills it, so wait for content that has stopped changing."""
    deadline, last_size = time.monotonic() + ACTIVATION_LIFETIME_MS / 1000, 0
    while time.monotonic() < deadline:
        size = path.stat().st_size if path.exists() else 0
        if size and size == last_size and (text := read_short_text(path)):
            return text
        last_size = size
        time.sleep(_POLL_SECS)
    raise invalid(f"no signature came in {path} within an hour")
