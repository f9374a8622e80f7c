"""A whole Pakt, and what makes one valid. Drafting and activation both come through here."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pakt_enclave.constraints.base import Constraint, Policy
from pakt_enclave.constraints.config import IdentityConfig
from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_enclave.constraints.guards import AllowedAssets
from pakt_enclave.constraints.policy import policy_of
from pakt_enclave.fields import AssetField, Uint, asset_label, chain_name
from pakt_proto.faults import invalid

VERSION = 1
MAX_CONSTRAINTS = 256


@dataclass(frozen=True)
class Pakt:
    valid_until: int
    constraints: tuple[Constraint[Any], ...]

    @staticmethod
    def of(valid_until: int, constraints: Iterable[Constraint[Any]]) -> "Pakt":
        """Sorts the constraints. Raises invalid_request unless they make a sound Pakt."""
        listed = list(constraints)
        Uint(64, low=1).validate(valid_until, "valid_until")
        if len(listed) > MAX_CONSTRAINTS:
            raise invalid(f"a Pakt holds at most {MAX_CONSTRAINTS} constraints, not {len(listed)}")
        for constraint in listed:
            _validate_fields(constraint)
        listed.sort(key=_position)
        for one, following in pairwise(listed):
            if _position(one) == _position(following):
                where = f" for {asset_label(one.scope.id)}" if one.scope else ""
                raise invalid(f"{one.kind} appears twice{where}")
        pakt = Pakt(valid_until, tuple(listed))
        pakt._validate_whole()
        return pakt

    @property
    def identity(self) -> IdentityConfig:
        return next(c for c in self.constraints if isinstance(c, IdentityConfig))

    def policy(self) -> Policy:
        return policy_of(self.valid_until, [c for c in self.constraints if not isinstance(c, IdentityConfig)])

    def _validate_whole(self) -> None:
        assets = next((c for c in self.constraints if isinstance(c, AllowedAssets)), None)
        if assets is None:
            raise invalid("the Pakt lacks allowed_assets")
        chain = assets.only_chain()
        unscoped = {c.kind for c in self.constraints if c.scope is None}
        missing = [
            k.kind for k in BY_NUMBER.values() if k.required and chain in k.chains and k.kind not in unscoped
        ]
        if missing:
            raise invalid(f"the Pakt lacks {', '.join(missing)}")
        policy = self.policy()
        for constraint in self.constraints:
            scope = constraint.scope
            if chain not in constraint.chains:
                raise invalid(f"{constraint.kind} does not apply on {chain_name(chain)}")
            if scope and (scope.chain != chain or not policy.allows(scope.id)):
                raise invalid(f"{constraint.kind} is scoped to {asset_label(scope.id)}, which is not allowed")
            if contradiction := constraint.contradiction(policy):
                raise invalid(f"{constraint.kind}: {contradiction}")


def _position(constraint: Constraint[Any]) -> tuple[Any, ...]:
    return (constraint.number, constraint.scope or ())


def _validate_fields(constraint: Constraint[Any]) -> None:
    for name, field in constraint.layout.items():
        field.validate(getattr(constraint, name), f"{constraint.kind}.{name}")
    if constraint.scope:
        if not constraint.scopable:
            raise invalid(f"{constraint.kind} cannot be scoped to an asset")
        AssetField().validate(constraint.scope, f"{constraint.kind}.scope")
