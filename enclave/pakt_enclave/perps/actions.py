"""What an agent can ask to do with a perpetuals account."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from pakt_enclave.model.proposed import Action


class Leg(Struct, gc=False):
    """A limit order."""

    asset: int
    is_buy: bool
    price_e8: int
    size_e8: int
    reduce_only: bool
    # What does not fill at once stays on the book. Otherwise it is immediate-or-cancel.
    rests: bool = False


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


class Grouping(Enum):
    """How an order's triggers are tied. In the last two, one that fills cancels the other."""

    INDEPENDENT = auto()
    # To the one leg. They become active once it has filled completely.
    ATTACHED = auto()
    POSITION = auto()


class Builder(NamedTuple):
    address: bytes
    fee_tenths_bp: int


class Target(NamedTuple):
    """An order at the venue, by the venue's number for it or by the client's id."""

    asset: int
    oid: int | str


class PerpsAction(Action):
    @property
    def assets(self) -> Sequence[int]:
        raise NotImplementedError


class Order(PerpsAction):
    legs: Sequence[Leg]
    triggers: Sequence[Trigger] = ()
    builder: Builder | None = None
    grouping: Grouping = Grouping.INDEPENDENT

    @property
    def assets(self) -> Sequence[int]:
        orders: list[Leg | Trigger] = [*self.legs, *self.triggers]
        assets = []
        for order in orders:
            if order.asset not in assets:
                assets.append(order.asset)
        return assets

    @property
    def count(self) -> int:
        return len(self.legs) + len(self.triggers)

    @property
    def may_rest_reduce_only(self) -> bool:
        for leg in self.legs:
            if leg.reduce_only and leg.rests:
                return True
        return bool([trigger for trigger in self.triggers if not trigger.is_market])

    @property
    def stop(self) -> Trigger | None:
        """The market stop that is tied to all of the one leg, or to the whole position."""
        if self.grouping is Grouping.INDEPENDENT:
            return None
        for trigger in self.triggers:
            is_whole = trigger.size_e8 >= self.legs[0].size_e8 if self.legs else not trigger.size_e8
            if trigger.is_stop and trigger.is_market and is_whole:
                return trigger
        return None


class Open(Order):
    """At least one leg is not reduce-only."""

    @property
    def opening_legs(self) -> list[Leg]:
        return [leg for leg in self.legs if not leg.reduce_only]


class Exit(Order):
    """Every leg is reduce-only."""


class Protect(Order):
    """Triggers, and no leg."""


class Removal(PerpsAction):
    targets: Sequence[Target]

    @property
    def assets(self) -> Sequence[int]:
        return list({target.asset: None for target in self.targets})

    @property
    def count(self) -> int:
        return len(self.targets)


class Cancel(Removal):
    """Of orders that may be stops or take-profits."""


class FreeCancel(Removal):
    """One that no limit stands in the way of: of resting orders, or under a Pakt that frees stops too."""

    # The venue will refuse to remove a trigger, or the evidence shows that none is named.
    spares_triggers: bool


class Modify(Removal):
    """A cancel that may fail, and a new order."""

    order: Order

    @property
    def rows(self) -> tuple[type[Action], ...]:
        return Modify, type(self.order)


class ScheduleCancel(PerpsAction):
    """Has the venue cancel every order of the account at a time; None withdraws that."""

    at_ms: int | None

    @property
    def assets(self) -> Sequence[int]:
        return ()


class OnOneAsset(PerpsAction):
    asset: int

    @property
    def assets(self) -> Sequence[int]:
        return [self.asset]


class SetLeverage(OnOneAsset):
    """On cross margin, under a Pakt that knows no other."""

    leverage: int
    isolated: bool = False


class SetMarginMode(SetLeverage):
    """A leverage change that may also move the asset between cross and isolated margin."""


class MoveMargin(OnOneAsset):
    """Into an isolated position, or out of it if negative."""

    usd_micro: int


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


def order_of(action: PerpsAction) -> Order | None:
    """The order that it places, if any."""
    if isinstance(action, Modify):
        return action.order
    return action if isinstance(action, Order) else None
