"""What the review says of each kind of constraint, present or absent."""

from collections.abc import Callable, Iterable, Mapping
from functools import singledispatch
from typing import Any, NamedTuple

from pakt.drafting.names import hinted
from pakt_enclave.constraints.base import Constraint, Policy
from pakt_enclave.constraints.guards import ExitAllowance
from pakt_enclave.fields import AssetId, asset_label
from pakt_proto.faults import printable

Kind = type[Constraint[Any]]
_MARKETS_LISTED = 20


class Lines(NamedTuple):
    """What the owner reads. Either may be empty."""

    allowed: str = ""
    not_allowed: str = ""


class Reader(NamedTuple):
    """What a line may need beyond its own constraint."""

    policy: Policy
    names: Mapping[AssetId, str]

    def has(self, kind: Kind) -> bool:
        return self.policy.find(kind) is not None

    def name_of(self, asset: AssetId) -> str:
        return hinted(self.names, asset)

    def listed(self, assets: Iterable[AssetId]) -> str:
        """By name alone, where there is one."""
        names = [printable(self.names.get(asset) or asset_label(asset)) for asset in sorted(assets)]
        text, more = ", ".join(names[:_MARKETS_LISTED]), len(names) - _MARKETS_LISTED
        return f"{text} and {more:,} more" if more > 0 else text

    def but_exits(self) -> str:
        """Ends a line about a limit that an exit_allowance waives."""
        return ", other than for exits" if self.policy.find(ExitAllowance) else ""

    def where(self, rule: Constraint[Any]) -> str:
        return f" in {self.name_of(rule.scope.id)}" if rule.scope else ""

    def elsewhere(self, kind: Kind) -> str:
        """Ends a line about the kind's absence, which a scoped one makes partial."""
        scoped = any(isinstance(constraint, kind) for constraint in self.policy.constraints)
        return f" in assets with no {kind.kind} of their own" if scoped else ""


@singledispatch
def review(rule: Constraint[Any], reader: Reader) -> Lines:
    raise NotImplementedError(f"{rule.kind} has no wording")


WHEN_ABSENT: dict[Kind, Callable[[Reader], Lines]] = {}


def when_absent(kind: Kind) -> Callable[[Callable[[Reader], Lines]], None]:
    return lambda lines: WHEN_ABSENT.update({kind: lines})
