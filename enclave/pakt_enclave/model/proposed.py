"""A proposed action as the constraints see it, and what they can find wrong with it."""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import ClassVar, NamedTuple, Self

from msgspec import Struct

from pakt_enclave.fields import AssetId
from pakt_enclave.model.windows import Window


class Action(Struct, gc=False):
    """Each type of action has a row in `constraints/coverage.py`."""

    @property
    def assets(self) -> Sequence[AssetId]:
        raise NotImplementedError

    @property
    def rows(self) -> tuple[type["Action"], ...]:
        """The rows that judge it."""
        return (type(self),)

    @property
    def count(self) -> int:
        """What it counts for in the rate limit."""
        return 1


class Trade(Struct, gc=False):
    """One exchange of value, for the size caps and the collar."""

    asset: AssetId
    name: str
    is_buy: bool
    opens: bool
    notional_e16: int
    # The effective rate is offered ÷ fair: on Hyperliquid, limit price ÷ mark.
    offered: int
    fair: int
    # It may wait any distance away on its own side of the price.
    rests: bool = False


class Proposed:
    """An action beside the facts that it is judged on. Each model adds its own."""

    # False where the chain gives a signature no deadline, so that `expires_ms` may be NEVER.
    signatures_expire: ClassVar[bool] = True

    action: Action
    assets: Sequence[AssetId]
    trades: list[Trade]
    now_ms: int
    # When the signature stops working.
    expires_ms: int
    # What the rate limit has counted.
    recent_actions: Window

    def rate_count(self) -> int:
        """What it counts for in a window."""
        return self.action.count

    def about_asset(self, asset: AssetId) -> str:
        """Ends a sentence about an asset with anything unusual that is known of it."""
        return ""

    def reserved_until_ms(self) -> int:
        """When the last reservation that weighs on it can be released; zero if there is none."""
        raise NotImplementedError

    def without_reservations(self) -> Self:
        raise NotImplementedError

    def describe_reservations(self) -> str:
        """What they count for, and what the account holds apart from them."""
        raise NotImplementedError


class Basis(IntEnum):
    """The fastest-changing facts that a breach rests on, and so what newer evidence could lift it."""

    REQUEST = auto()
    MARKS = auto()
    ACCOUNT = auto()


class Breach(NamedTuple):
    kind: str
    limit: object
    actual: object
    message: str
    basis: Basis = Basis.ACCOUNT
    # How long until time alone lifts it; zero if it never does.
    wait_ms: int = 0
