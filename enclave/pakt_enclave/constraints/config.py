"""Who signs what, and for how long it counts."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from pakt_enclave.artifact.fields import ETHEREUM, Address, AddressField, PublicKey, Uint, Uint64
from pakt_enclave.case import Action, Basis, Case
from pakt_enclave.constraints.base import Constraint, Lines, Reader
from pakt_enclave.constraints.samples import Example, Sample
from pakt_enclave.units import decimal, duration
from pakt_proto.limits import MAX_MARK_AGE_MS, MAX_POSITIONS_AGE_MS, NEVER

if TYPE_CHECKING:
    from pakt_enclave.policy import Policy

MAX_STALENESS_SECS = 86_400
_YEAR_10000 = 253_402_300_800


class IdentityConfig(Constraint[Case], number=1, kind="identity_config"):
    required = True

    agent_key: Address
    master_key: Annotated[bytes | None, AddressField(optional=True)]

    def contradiction(self, policy: "Policy") -> str:
        return "agent_key and master_key must differ" if self.agent_key == self.master_key else ""

    def review(self, reader: Reader) -> Lines:
        funds = (
            f"the account 0x{self.master_key.hex()}" if self.master_key else "the funds at its own address"
        )
        return Lines(f"The key 0x{self.agent_key.hex()} signs for {funds}")


class OracleConfig(Constraint[Case], number=2, kind="oracle_config"):
    required = True

    pubkey: PublicKey

    def review(self, reader: Reader) -> Lines:
        return Lines(not_allowed=f"Acting on prices that are not signed by 0x{self.pubkey.hex()}")


class StateSourceConfig(Constraint[Case], number=3, kind="state_source_config"):
    required = True

    pubkey: PublicKey
    state_source_id: Uint64

    def review(self, reader: Reader) -> Lines:
        return Lines(
            not_allowed=f"Acting on account figures that are not signed by 0x{self.pubkey.hex()}"
            f" as source {self.state_source_id}"
        )


class HeartbeatConfig(Constraint[Case], number=4, kind="heartbeat_config"):
    """Enforced where evidence is read: stale evidence is a fault, so that a retry can succeed."""

    required = True

    max_staleness_secs: Annotated[int, Uint(32, 1, MAX_STALENESS_SECS)]

    def review(self, reader: Reader) -> Lines:
        age = duration(self.max_staleness_secs)
        if reader.policy.chain in ETHEREUM:
            return Lines(not_allowed=f"Acting on evidence more than {age} old")
        marks, positions = (
            duration(min(self.max_staleness_secs, limit_ms // 1000))
            for limit_ms in (MAX_MARK_AGE_MS, MAX_POSITIONS_AGE_MS)
        )
        return Lines(
            not_allowed=f"Acting on prices more than {marks} old, adding risk on positions more than"
            f" {positions} old, or on other evidence more than {age} old"
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        seconds = self.max_staleness_secs
        if base.action is not Action.SWAP:
            seconds = min(seconds, MAX_MARK_AGE_MS // 1000)
        yield base.at_limit(f"An order on evidence {duration(seconds)} old", evidence_age_ms=seconds * 1000)
        yield base.past_limit("The same on evidence 1 ms older", evidence_age_ms=seconds * 1000 + 1)


class ExpiryConfig(Constraint[Case], number=5, kind="expiry_config"):
    required = True

    delta_secs: Annotated[int, Uint(32, 1, 86_400)]

    def latest_ms(self, case: Case) -> int:
        return min(case.now_ms + self.delta_secs * 1000, case.policy.valid_until * 1000)

    def check(self, case: Case) -> None:
        limit, expires_ms = self.latest_ms(case), case.expires_ms
        if limit <= case.now_ms:
            message = f"the Pakt ended on {_date(case.policy.valid_until)}"
        elif expires_ms <= case.now_ms:
            message = f"the action expired {decimal(case.now_ms - expires_ms, 3)} s ago"
            limit = case.now_ms + 1
        elif expires_ms > limit and self._can_expire(case):
            message = (
                f"the signature would live for {decimal(expires_ms - case.now_ms, 3)} s,"
                f" over the limit of {decimal(limit - case.now_ms, 3)} s"
            )
        else:
            return
        case.refuse(self.kind, limit, expires_ms, message, basis=Basis.REQUEST)

    @staticmethod
    def _can_expire(case: Case) -> bool:
        return case.signatures_expire or case.expires_ms != NEVER

    def review(self, reader: Reader) -> Lines:
        until = reader.policy.valid_until
        signing = (
            f"Signing until {_date(until) if until < _YEAR_10000 else 'you disable or replace this Pakt'}"
        )
        if reader.policy.chain in ETHEREUM:
            return Lines(
                f"{signing}. Even after that, a signed transaction can be mined until its nonce is spent"
            )
        return Lines(signing, f"An order that stays valid for more than {duration(self.delta_secs)}")

    def examples(self, base: Sample) -> Iterable[Example]:
        if base.action is Action.SWAP:
            return
        lifetime_ms = self.delta_secs * 1000
        yield base.at_limit(f"An order valid for {duration(self.delta_secs)}", lifetime_ms=lifetime_ms)
        yield base.past_limit("The same, valid for 1 ms longer", lifetime_ms=lifetime_ms + 1)


def _date(unix_secs: int) -> str:
    return f"{datetime.fromtimestamp(unix_secs, UTC):%Y-%m-%d %H:%M:%S} UTC"
