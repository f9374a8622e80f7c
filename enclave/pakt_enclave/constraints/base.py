"""A constraint, and a policy: the constraints of one Pakt, arranged for deciding."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar, dataclass_transform

from pakt_enclave.fields import ALL_CHAINS, Asset, AssetId, Field
from pakt_enclave.model.proposed import Action, Breach, Proposed
from pakt_proto.v1.context_pb2 import Headroom

P = TypeVar("P", bound=Proposed)
C = TypeVar("C", bound="Constraint[Any]")
Breaches = Iterable[Breach]
Check = Callable[[Any, "Policy"], Breaches]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _Declarative:
    """Makes each subclass a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, repr=False)(cls)


class Constraint(_Declarative, Generic[P]):
    """A kind's number and the order and types of its fields are its SSZ layout: they never change."""

    number: ClassVar[int]
    kind: ClassVar[str]
    layout: ClassVar[dict[str, Field]]

    chains: ClassVar[frozenset[int]] = ALL_CHAINS
    required: ClassVar[bool] = False
    scopable: ClassVar[bool] = False
    # A Pakt without it forbids something, which `check_absent` enforces.
    checked_when_absent: ClassVar[bool] = False

    scope: Asset | None = field(default=None, kw_only=True)

    def __init_subclass__(cls, number: int = 0, kind: str = "") -> None:
        super().__init_subclass__()
        if number:
            cls.number = number
            cls.kind = kind
            cls.layout = {name: hint.__metadata__[0] for name, hint in cls.__annotations__.items()}

    def check(self, proposed: P, policy: "Policy") -> Breaches:
        raise NotImplementedError

    @classmethod
    def check_absent(cls, proposed: P, policy: "Policy") -> Breaches:
        """Runs when the Pakt has no unscoped constraint of this kind."""
        raise NotImplementedError

    def contradiction(self, policy: "Policy") -> str:
        """Why it cannot stand in this Pakt; empty if it can."""
        return ""

    def headroom(self, proposed: P, policy: "Policy") -> Headroom | None:
        return None

    def covers(self, asset: AssetId) -> bool:
        return self.scope is None or self.scope.id == asset


@dataclass(kw_only=True, eq=False)
class Policy:
    """`policy.policy_of` makes one. It leaves out the identity, so accounts with the same limits share it."""

    valid_until: int
    constraints: Sequence[Constraint[Any]]
    chain: int
    # None for any.
    assets: frozenset[AssetId] | None
    oracle_key: bytes
    state_source_key: bytes
    state_source_id: int
    max_staleness_ms: int
    rate_window_ms: int
    # Empty without one.
    sub_account: bytes
    # The checks that judge each type of action, kept once `coverage.judge` has looked them up.
    checks: dict[tuple[type[Action], ...], list[Check]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._unscoped: dict[type, Any] = {
            type(each): each for each in self.constraints if each.scope is None
        }

    def find(self, kind: type[C]) -> C | None:
        """The unscoped constraint of that kind."""
        return self._unscoped.get(kind)

    def require(self, kind: type[C]) -> C:
        constraint: C = self._unscoped[kind]
        return constraint

    def applying_to(self, kind: type[C], asset: AssetId) -> list[C]:
        """The unscoped constraint of that kind and the one scoped to that asset, where present."""
        return [each for each in self.constraints if isinstance(each, kind) and each.covers(asset)]

    def allows(self, asset: AssetId) -> bool:
        return self.assets is None or asset in self.assets
