"""A Pakt's rules, arranged for deciding."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec import msgpack

from pakt_enclave.artifact.fields import Asset, AssetId
from pakt_enclave.case import Action
from pakt_enclave.constraints import BY_NUMBER, Constraint, coverage
from pakt_enclave.constraints.config import HeartbeatConfig, OracleConfig, StateSourceConfig
from pakt_enclave.constraints.guards import DEFAULT_WINDOW_SECS, AllowedAssets, ExitAllowance, RateLimit

C = TypeVar("C", bound=Constraint[Any])


class Policy:
    """It leaves out the identity, so accounts with the same limits share one."""

    def __init__(self, valid_until: int, constraints: Sequence[Constraint[Any]]) -> None:
        self.valid_until = valid_until
        self.constraints = constraints
        self._unscoped = {type(c): c for c in constraints if c.scope is None}

        assets = self.require(AllowedAssets)
        self.chain = assets.only_chain()
        self.assets = None if assets.any_on_chain else frozenset(asset for _, asset in assets.assets)
        self.oracle_key = self.require(OracleConfig).pubkey
        self.state_source = self.require(StateSourceConfig)
        self.max_staleness_ms = self.require(HeartbeatConfig).max_staleness_secs * 1000
        rate_limit = self.find(RateLimit)
        self.rate_window_ms = (rate_limit.window_secs if rate_limit else DEFAULT_WINDOW_SECS) * 1000
        self.has_exit_allowance = ExitAllowance in self._unscoped
        self._checks: dict[Action, list[Callable[[Any], None]]] = {}

    def find(self, kind: type[C]) -> C | None:
        """The unscoped constraint of that kind."""
        return self._unscoped.get(kind)  # type: ignore[return-value]

    def require(self, kind: type[C]) -> C:
        return self._unscoped[kind]  # type: ignore[return-value]

    def applying_to(self, kind: type[C], asset: AssetId) -> list[C]:
        """The unscoped constraint of that kind and the one scoped to that asset, where present."""
        return [c for c in self.constraints if isinstance(c, kind) and c.covers(asset)]

    def allows(self, asset: AssetId) -> bool:
        return self.assets is None or asset in self.assets

    def absent_kinds(self) -> list[type[Constraint[Any]]]:
        return [k for k in BY_NUMBER.values() if k not in self._unscoped and self.chain in k.chains]

    def checks(self, action: Action) -> list[Callable[[Any], None]]:
        if action not in self._checks:
            judges = coverage.JUDGES[action]
            if action is Action.EXIT and self.has_exit_allowance:
                judges = judges - coverage.WAIVED_FOR_EXITS
            present: list[Callable[[Any], None]] = [c.check for c in self.constraints if type(c) in judges]
            absent = [k.check_absent for k in self.absent_kinds() if k.grants_permission and k in judges]
            self._checks[action] = present + absent
        return self._checks[action]

    def to_rules(self) -> bytes:
        """The form that an account's state holds, which loads without SSZ."""
        rows = [(c.number, c.scope, [getattr(c, name) for name in c.layout]) for c in self.constraints]
        return msgpack.encode((self.valid_until, rows))

    @staticmethod
    def from_rules(rules: bytes) -> "Policy":
        valid_until, rows = _frozen(msgpack.decode(rules))
        constraints = [
            BY_NUMBER[number](*values, scope=scope and Asset(*scope)) for number, scope, values in rows
        ]
        return Policy(valid_until, constraints)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
