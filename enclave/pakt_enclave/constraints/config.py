"""Who signs what, and for how long it counts."""

from typing import Annotated

from pakt_enclave.constraints.base import Breaches, Constraint, Policy
from pakt_enclave.fields import Address, AddressField, PublicKey, Uint, Uint64
from pakt_enclave.model.proposed import Basis, Breach, Proposed
from pakt_enclave.units import date, decimal

MAX_STALENESS_SECS = 86_400


class IdentityConfig(Constraint[Proposed], number=1, kind="identity_config"):
    required = True

    agent_key: Address
    master_key: Annotated[bytes | None, AddressField(optional=True)]

    def contradiction(self, policy: Policy) -> str:
        return "agent_key and master_key must differ" if self.agent_key == self.master_key else ""


class OracleConfig(Constraint[Proposed], number=2, kind="oracle_config"):
    required = True

    pubkey: PublicKey


class StateSourceConfig(Constraint[Proposed], number=3, kind="state_source_config"):
    required = True

    pubkey: PublicKey
    state_source_id: Uint64


class HeartbeatConfig(Constraint[Proposed], number=4, kind="heartbeat_config"):
    """Enforced by `venues/evidence.py`'s `age_problem`: stale evidence is a fault, so a retry can succeed.

    Marks and positions are also held to MAX_MARK_AGE_MS and MAX_POSITIONS_AGE_MS.
    """

    required = True

    max_staleness_secs: Annotated[int, Uint(32, 1, MAX_STALENESS_SECS)]


class ExpiryConfig(Constraint[Proposed], number=5, kind="expiry_config"):
    required = True

    delta_secs: Annotated[int, Uint(32, 1, 86_400)]

    def latest_ms(self, now_ms: int, policy: Policy) -> int:
        return min(now_ms + self.delta_secs * 1000, policy.valid_until * 1000)

    def check(self, proposed: Proposed, policy: Policy) -> Breaches:
        now_ms, expires_ms = proposed.now_ms, proposed.expires_ms
        limit_ms = self.latest_ms(now_ms, policy)
        if limit_ms <= now_ms:
            message = f"the Pakt ended on {date(policy.valid_until)}"
        elif expires_ms <= now_ms:
            message = f"the action expired {decimal(now_ms - expires_ms, 3)} s ago"
            limit_ms = now_ms + 1
        elif expires_ms > limit_ms and proposed.signatures_expire:
            message = (
                f"the signature would live for {decimal(expires_ms - now_ms, 3)} s,"
                f" over the limit of {decimal(limit_ms - now_ms, 3)} s"
            )
        else:
            return []
        return [Breach(self.kind, limit_ms, expires_ms, message, Basis.REQUEST)]
