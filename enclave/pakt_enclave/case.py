"""One proposed action as the constraints see it. Each venue extends Case with its own facts."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

from msgspec import Struct

from pakt_enclave import windows
from pakt_enclave.artifact.fields import AssetId

if TYPE_CHECKING:
    from pakt_enclave.evidence import EvidenceReader
    from pakt_enclave.policy import Policy
    from pakt_enclave.usage import Usage
    from pakt_proto.v1.evidence_pb2 import EvidenceNeed


class Action(IntEnum):
    OPEN = auto()
    EXIT = auto()
    PROTECT = auto()
    CANCEL = auto()
    LEVERAGE = auto()
    APPROVAL = auto()
    SWAP = auto()
    # On an asset that the Pakt does not allow and that has no price to judge the rest by.
    UNPRICED = auto()


class Basis(IntEnum):
    """The fastest-changing facts that a breach rests on, and so what newer evidence could lift it."""

    REQUEST = auto()
    MARKS = auto()
    ACCOUNT = auto()


class Signable(Protocol):
    """A parsed action. Its digest and payload depend on no rule and no evidence."""

    submission_type: ClassVar[str]
    digest: bytes

    def submission(self, signature: bytes) -> str:
        """What the venue takes."""


class Situation(Struct, gc=False):
    """All that a decision depends on, besides the intent."""

    policy: Policy
    key_address: bytes
    # The address that holds the funds.
    venue_account: bytes
    usage: Usage
    evidence: EvidenceReader
    now_ms: int


class Trade(Struct, gc=False):
    asset: AssetId
    name: str
    is_buy: bool
    opens: bool
    # In 10^-16 dollars.
    notional: int
    # The effective rate is offered ÷ fair: on Hyperliquid, limit price ÷ mark.
    offered: int
    fair: int


class Breach(NamedTuple):
    kind: str
    limit: object
    actual: object
    message: str
    # How long until a window has room; zero if waiting does not help.
    wait_ms: int
    basis: Basis


class Case:
    # False where the chain gives a signature no deadline, so that `expires_ms` may be NEVER.
    signatures_expire: ClassVar[bool] = True

    action: Action
    assets: tuple[AssetId, ...]
    trades: list[Trade]
    # What it counts for in the rate limit.
    legs: int
    # When the signature stops working.
    expires_ms: int
    request: Signable

    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.policy = situation.policy
        self.now_ms = situation.now_ms
        self.breaches: list[Breach] = []

    def refuse(
        self,
        kind: str,
        limit: object,
        actual: object,
        message: str,
        *,
        wait_ms: int = 0,
        basis: Basis = Basis.ACCOUNT,
    ) -> None:
        self.breaches.append(Breach(kind, limit, actual, message, wait_ms, basis))

    def record(self) -> None:
        """Adds the action, which is about to be signed, to the account's usage."""
        usage, policy = self.situation.usage, self.policy
        window = usage.exits if policy.has_exit_allowance and self.action is Action.EXIT else usage.actions
        windows.spend(window, policy.rate_window_ms, self.now_ms, self.legs)

    def check_venue_rules(self) -> None:
        raise NotImplementedError

    def reserved_until_ms(self) -> int:
        """When the last reservation that weighs on it can be released; zero if there is none."""
        raise NotImplementedError

    def without_reservations(self) -> Self:
        raise NotImplementedError

    def describe_reservations(self) -> str:
        """What they count for, and what the account holds apart from them."""
        raise NotImplementedError

    def refresh_needs(self) -> list[EvidenceNeed]:
        """The evidence to read again before a refusal is final."""
        raise NotImplementedError
