"""What an agent can ask to do with a perpetuals account."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from pakt_enclave.model.proposed import Action


class Leg(Struct, gc=False):
    """An immediate-or-cancel order."""

    asset: int
    is_buy: bool
    price_e8: int
    size_e8: int
    reduce_only: bool


class Trigger(Struct, gc=False):
    """A reduce-only stop or take-profit."""

    asset: int
    is_buy: bool
    # The limit of the order that it fires.
    price_e8: int
    # Zero for the whole position.
    size_e8: int
    trigger_e8: int
    is_stop: bool
    is_market: bool

    @property
    def name(self) -> str:
        return "stop" if self.is_stop else "take-profit"


class Builder(NamedTuple):
    address: bytes
    fee_tenths_bp: int


class Target(NamedTuple):
    """An order at the venue."""

    asset: int
    oid: int


class PerpsAction(Action):
    @property
    def assets(self) -> Sequence[int]:
        raise NotImplementedError


class Order(PerpsAction):
    legs: Sequence[Leg]
    triggers: Sequence[Trigger] = ()
    builder: Builder | None = None

    @property
    def assets(self) -> Sequence[int]:
        orders: list[Leg | Trigger] = [*self.legs, *self.triggers]
        return list({order.asset: None for order in orders})

    @property
    def count(self) -> int:
        return len(self.legs) + len(self.triggers)


class Open(Order):
    """At least one leg is not reduce-only. Any triggers are attached to the one leg."""

    @property
    def opening_legs(self) -> list[Leg]:
        return [leg for leg in self.legs if not leg.reduce_only]

    @property
    def stop(self) -> Trigger | None:
        for trigger in self.triggers:
            if trigger.is_stop:
                return trigger
        return None


class Exit(Order):
    """Reduce-only legs."""


class Protect(Order):
    """Triggers on a position."""


class Cancel(PerpsAction):
    targets: Sequence[Target]

    @property
    def assets(self) -> Sequence[int]:
        return list({target.asset: None for target in self.targets})

    @property
    def count(self) -> int:
        return len(self.targets)


class SetLeverage(PerpsAction):
    asset: int
    leverage: int

    @property
    def assets(self) -> Sequence[int]:
        return [self.asset]


class Unpriced(PerpsAction):
    """Any of those, in an asset that the Pakt does not allow and that has no price to judge the rest by."""

    asked: PerpsAction

    @property
    def assets(self) -> Sequence[int]:
        return self.asked.assets

    @property
    def count(self) -> int:
        return self.asked.count


class Idle(PerpsAction):
    """Doing nothing, which shows each limit's headroom. It is never judged or signed."""

    looked_at: Sequence[int]

    @property
    def assets(self) -> Sequence[int]:
        return self.looked_at

    @property
    def count(self) -> int:
        return 0
