"""One request for the owner's signature, whichever wallet gives it."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pakt.inputs import has_wrong_checksum
from pakt_proto.faults import Code, Fault, invalid, printable
from pakt_proto.signing import recover_address
from pakt_proto.typed_data import TypedData

_NO_CONTRACT_WALLETS = (
    "A smart-contract wallet, such as a Safe, cannot be the owner: the enclave and Hyperliquid accept"
    " only the signature of a single key, such as a hardware wallet's"
)


class Section(NamedTuple):
    heading: str
    tone: Literal["allowed", "forbidden", "plain"]
    lines: list[str]
    # Shown only to an owner who asks for it.
    folded: bool = False


@dataclass(frozen=True)
class Card:
    """What the owner reads before signing."""

    title: str
    summary: str
    facts: dict[str, str]
    warnings: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    # For an activation, the `summary` of its review bundle.
    review: dict[str, Any] | None = None

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"sections": [section._asdict() for section in self.sections]}

    def to_text(self, *, full: bool = False) -> str:
        shown = [each for each in self.sections if full or not each.folded]
        marks = {"allowed": "  + ", "forbidden": "  - ", "plain": "  "}
        blocks = [
            [self.title.upper(), _wrap("  ", self.summary)],
            *([each.heading, *(_wrap(marks[each.tone], line) for line in each.lines)] for each in shown),
            ["Add --full for every rule."] if shown != self.sections else [],
            [f"  {name + ':':<17}{printable(value)}" for name, value in self.facts.items()],
            [_wrap("  ! ", warning) for warning in self.warnings],
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block)


@dataclass(frozen=True)
class Signable:
    typed_data: dict[str, Any]
    digest: bytes
    # Takes the signature where it belongs, and says what came of it.
    submit: Callable[[bytes], str]

    @staticmethod
    def of(message: TypedData, submit: Callable[[bytes], str]) -> "Signable":
        return Signable(message.to_json(), message.digest(), submit)


@dataclass(frozen=True)
class Step:
    name: str
    signer: bytes
    card: Card
    # Called at the moment of signing, as messages carry the time. It takes the wallet's current chain id.
    prepare: Callable[[int], Signable]

    def complete(self, signable: Signable, signature: bytes) -> str:
        """Submits nothing unless the signature is the signer's."""
        if recover_address(signable.digest, signature) != self.signer:
            raise Fault(
                Code.VERIFICATION_FAILED,
                f"the signature is not that of 0x{self.signer.hex()} over this message: sign with that account."
                f" {_NO_CONTRACT_WALLETS}",
            )
        # Some hardware wallets give v as 0 or 1, which the venue refuses.
        return signable.submit(signature[:64] + bytes([signature[64] % 27 + 27]))


def parse_hex(text: str, length: int, what: str) -> bytes:
    try:
        value = bytes.fromhex(text.strip().removeprefix("0x"))
    except ValueError:
        value = b""
    if len(value) != length:
        raise invalid(f"{what} must be {length} bytes in hex")
    return value


def parse_signature(text: str, what: str) -> bytes:
    digits = text.strip().removeprefix("0x")
    # A Safe answers with several signatures joined, or with none until its other owners have signed.
    if re.fullmatch(r"([0-9a-fA-F]{130}([0-9a-fA-F]{2})+)?", digits):
        raise invalid(f"{what} is not that of an ordinary account. {_NO_CONTRACT_WALLETS}")
    return parse_hex(text, 65, what)


def parse_address(text: str, what: str) -> bytes:
    """A mixed-case address must have the right checksum."""
    address = parse_hex(text, 20, what)
    if has_wrong_checksum(text.strip().removeprefix("0x")):
        raise invalid(f"{what} has a wrong checksum, so it is mistyped")
    if not any(address):
        raise invalid(f"{what} is the zero address")
    return address


def _wrap(prefix: str, text: str) -> str:
    """A command in backticks stays on one line, so that it can be copied."""
    glued = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), printable(text))
    wrapped = textwrap.fill(
        glued,
        100,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapped.replace("\0", " ")
