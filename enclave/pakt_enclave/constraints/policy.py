"""Making a policy from constraints, and storing it in an account's state."""

from collections.abc import Sequence
from typing import Any

from msgspec import msgpack

from pakt_enclave.constraints.base import Constraint, Policy
from pakt_enclave.constraints.config import HeartbeatConfig, OracleConfig, StateSourceConfig
from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_enclave.constraints.guards import DEFAULT_WINDOW_SECS, AllowedAssets, RateLimit
from pakt_enclave.constraints.permissions import SubAccount
from pakt_enclave.fields import Asset


def policy_of(valid_until: int, constraints: Sequence[Constraint[Any]]) -> Policy:
    unscoped: dict[type, Any] = {type(each): each for each in constraints if each.scope is None}
    allowed: AllowedAssets = unscoped[AllowedAssets]
    window_secs = unscoped[RateLimit].window_secs if RateLimit in unscoped else DEFAULT_WINDOW_SECS
    return Policy(
        valid_until=valid_until,
        constraints=constraints,
        chain=allowed.only_chain(),
        assets=None if allowed.any_on_chain else frozenset(asset for _, asset in allowed.assets),
        oracle_key=unscoped[OracleConfig].pubkey,
        state_source_key=unscoped[StateSourceConfig].pubkey,
        state_source_id=unscoped[StateSourceConfig].state_source_id,
        max_staleness_ms=unscoped[HeartbeatConfig].max_staleness_secs * 1000,
        rate_window_ms=window_secs * 1000,
        sub_account=unscoped[SubAccount].address if SubAccount in unscoped else b"",
    )


def encode_policy(policy: Policy) -> bytes:
    """A form that loads without SSZ, which is slow."""
    rows = [(c.number, c.scope, [getattr(c, name) for name in c.layout]) for c in policy.constraints]
    return msgpack.encode((policy.valid_until, rows))


def decode_policy(encoded: bytes) -> Policy:
    valid_until, rows = _frozen(msgpack.decode(encoded))
    constraints = [
        BY_NUMBER[number](*values, scope=scope and Asset(*scope)) for number, scope, values in rows
    ]
    return policy_of(valid_until, constraints)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
