"""What every constraint has: fields, a check, lines for the review, and examples at its limit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar, dataclass_transform

from msgspec import Struct

from pakt_enclave import windows
from pakt_enclave.artifact.fields import ALL_CHAINS, Asset, AssetId, Field
from pakt_enclave.case import Basis, Case
from pakt_enclave.constraints.samples import Example, Sample
from pakt_enclave.units import BPS
from pakt_proto.v1.context_pb2 import Headroom

if TYPE_CHECKING:
    from pakt_enclave.policy import Policy

CaseT = TypeVar("CaseT", bound=Case)
BY_NUMBER: dict[int, type["Constraint[Any]"]] = {}


class Lines(NamedTuple):
    """What the owner reads. Either may be empty."""

    allowed: str = ""
    not_allowed: str = ""


class Reader(NamedTuple):
    """What a review line may need beyond its own constraint."""

    policy: "Policy"
    name_of: Callable[[AssetId], str]

    def but_exits(self) -> str:
        """Ends a line about a limit that an exit_allowance waives."""
        return ", other than for exits" if self.policy.has_exit_allowance else ""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _Declarative:
    """Makes each subclass a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, repr=False)(cls)


class Constraint(_Declarative, Generic[CaseT]):
    """A kind's number and the order and types of its fields are its SSZ layout: they never change."""

    number: ClassVar[int]
    kind: ClassVar[str]
    layout: ClassVar[dict[str, Field]]

    chains: ClassVar[frozenset[int]] = ALL_CHAINS
    required: ClassVar[bool] = False
    scopable: ClassVar[bool] = False
    # Without it some action is forbidden, which `check_absent` enforces.
    grants_permission: ClassVar[bool] = False

    scope: Asset | None = field(default=None, kw_only=True)

    def __init_subclass__(cls, number: int = 0, kind: str = "") -> None:
        super().__init_subclass__()
        if number:
            cls.number, cls.kind = number, kind
            cls.layout = {name: hint.__metadata__[0] for name, hint in cls.__annotations__.items()}
            assert number not in BY_NUMBER
            BY_NUMBER[number] = cls

    def check(self, case: CaseT) -> None:
        """Calls `case.refuse` if the case breaks it."""
        raise NotImplementedError

    @classmethod
    def check_absent(cls, case: CaseT) -> None:
        """Runs when the Pakt has no unscoped constraint of this kind."""

    def contradiction(self, policy: "Policy") -> str:
        """Why it cannot stand in this Pakt; empty if it can."""
        return ""

    def review(self, reader: Reader) -> Lines:
        raise NotImplementedError

    @classmethod
    def review_absent(cls, reader: Reader) -> Lines:
        return Lines()

    def examples(self, base: Sample) -> Iterable[Example]:
        """Changes to `base`, which the Pakt allows, that land at the limit and just past it."""
        return ()

    def headroom(self, case: CaseT) -> Headroom | None:
        return None

    def covers(self, asset: AssetId) -> bool:
        return self.scope is None or self.scope.id == asset

    def where(self, reader: Reader) -> str:
        return f" in {reader.name_of(self.scope.id)}" if self.scope else ""

    @classmethod
    def elsewhere(cls, reader: Reader) -> str:
        """Ends a line about the kind's absence, which a scoped one makes partial."""
        scoped = any(isinstance(constraint, cls) for constraint in reader.policy.constraints)
        return f" in assets with no {cls.kind} of their own" if scoped else ""


class Bound(Constraint[CaseT]):
    """A number that must stay at or under a cap, or at or over a floor."""

    is_floor: ClassVar[bool] = False
    basis: ClassVar[Basis] = Basis.ACCOUNT

    def limit(self) -> int:
        raise NotImplementedError

    def measure(self, case: CaseT) -> int | None:
        """Rounded against the agent; None when there is nothing to measure."""
        raise NotImplementedError

    def describe(self, actual: int) -> str:
        """The measure beside the limit, as the start of a sentence in lower case."""
        raise NotImplementedError

    def explain(self, case: CaseT, actual: int) -> str:
        return self.describe(actual)

    def wait_ms(self, case: CaseT) -> int:
        """How long until time alone lifts a breach; zero if it never does."""
        return 0

    def check(self, case: CaseT) -> None:
        actual, limit = self.measure(case), self.limit()
        if actual is not None and (actual < limit if self.is_floor else actual > limit):
            message = self.explain(case, actual)
            case.refuse(self.kind, limit, actual, message, wait_ms=self.wait_ms(case), basis=self.basis)

    def headroom(self, case: CaseT) -> Headroom | None:
        actual = self.measure(case)
        return (
            None
            if actual is None
            else gauge(self.kind, self.limit(), actual, self.explain(case, actual), self.is_floor)
        )


def gauge(kind: str, limit: int, actual: int, message: str, is_floor: bool = False) -> Headroom:
    lower, higher = (limit, actual) if is_floor else (actual, limit)
    return Headroom(
        kind=kind,
        limit=str(limit),
        actual=str(actual),
        remaining=str(max(0, higher - lower)),
        used_bps=BPS if lower >= higher else max(0, lower) * BPS // max(1, higher),
        message=message,
    )


class Budget(Struct):
    """A cap on what is spent within a rolling window."""

    kind: str
    limit: int
    window: windows.Window
    span_ms: int
    describe: Callable[[int], str]

    def check(self, case: Case, amount: int) -> None:
        total = windows.spent(self.window, self.span_ms, case.now_ms) + amount
        if total > self.limit:
            wait_ms = windows.wait_ms(self.window, self.span_ms, case.now_ms, total - self.limit)
            case.refuse(
                self.kind, self.limit, total, self.describe(total), wait_ms=wait_ms, basis=Basis.REQUEST
            )

    def headroom(self, case: Case, reserved: int = 0) -> Headroom:
        total = windows.spent(self.window, self.span_ms, case.now_ms) + reserved
        return gauge(self.kind, self.limit, total, self.describe(total))
