"""The owner's activation and the proposer's request. Receipt verification runs the same checks."""

from collections.abc import Mapping
from itertools import zip_longest

from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.artifact.text import limits_text
from pakt_enclave.cache import Cache
from pakt_enclave.constraints.policy import decode_policy, encode_policy
from pakt_enclave.fields import ETHEREUM
from pakt_enclave.venues.base import Inputs
from pakt_enclave.venues.evidence import EvidenceReader
from pakt_enclave.venues.usage import Usage
from pakt_proto import identity, typed_data
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.limits import ACTIVATION_LIFETIME_MS, CLOCK_TOLERANCE_MS, MAX_DEADLINE_MS
from pakt_proto.signing import require_signer
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED, Account
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.state_pb2 import Grant
from pakt_proto.wire import decode

_policies = Cache(decode_policy, generation_bytes=192 * 1024)


class ActivePakt:
    """What the owner last activated on an account: a decoded Grant."""

    __slots__ = ("_key_address", "_rules", "_venue_account", "proposer", "root", "signed_at_ms")

    def __init__(self, encoded_grant: bytes) -> None:
        grant = decode(Grant, encoded_grant)
        self.root = grant.pakt_root
        self.proposer = grant.proposer
        self.signed_at_ms = grant.signed_at_ms
        self._key_address = grant.key_address
        is_delegated = grant.account.kind == ACCOUNT_KIND_DELEGATED
        self._venue_account = grant.account.owner if is_delegated else grant.key_address
        self._rules = grant.rules

    def inputs(self, usage: Usage, evidence_at_hand: Mapping[bytes, bytes], now_ms: int) -> Inputs:
        policy = _policies[self._rules]
        return Inputs(
            policy=policy,
            key_address=self._key_address,
            venue_account=policy.sub_account or self._venue_account,
            usage=usage,
            evidence=EvidenceReader(evidence_at_hand, now_ms),
            now_ms=now_ms,
        )

    def require_root(self, pakt_root: bytes) -> None:
        if pakt_root != self.root:
            require_length(pakt_root, 32, "pakt_root")
            raise Fault(Code.PAKT_NOT_ACTIVE, f"the active Pakt is {self.root.hex()}, not {pakt_root.hex()}")

    def require_proposer(self, deployment_id: bytes, proposal: Proposal, now_ms: int) -> None:
        self.require_root(proposal.pakt_root)
        if self.proposer:
            digest = typed_data.proposal(deployment_id, proposal).digest()
            require_signer(digest, proposal.proposer_signature, self.proposer, "proposer")
        if proposal.deadline_ms < now_ms:
            raise invalid(
                f"deadline_ms passed {now_ms - proposal.deadline_ms} ms ago; sign the proposal again"
            )
        if proposal.deadline_ms > now_ms + MAX_DEADLINE_MS:
            raise invalid(f"deadline_ms is more than {MAX_DEADLINE_MS // 1000} s ahead")


def grant_of(deployment_id: bytes, environment: str, activation: Activation, now_ms: int) -> Grant:
    """Raises a Fault unless the owner was shown this Pakt's limits. The witness checks the token."""
    if not activation.token:
        raise invalid("the activation has no token: sign it with a client of release 0.2.0 or later")
    pakt = signed_pakt(deployment_id, environment, activation, now_ms)
    for shown, derived in zip_longest(activation.limits, limits_text(pakt, activation.proposer)):
        if shown != derived:
            raise invalid(f"activation.limits is not the Pakt's text: expected {derived!r}, not {shown!r}")
    return to_grant(activation, pakt)


def signed_pakt(deployment_id: bytes, environment: str, activation: Activation, now_ms: int) -> Pakt:
    """Raises a Fault unless the owner signed this sound Pakt recently, for this account."""
    from pakt_enclave.artifact import ssz  # Slow to import, and no decision needs it.

    account, signed_at_ms = activation.account, activation.signed_at_ms
    account_id = identity.account_id(deployment_id, account)
    digest = typed_data.activation(deployment_id, environment, account_id, activation).digest()
    require_signer(digest, activation.owner_signature, account.owner, "owner")
    if not now_ms - ACTIVATION_LIFETIME_MS <= signed_at_ms <= now_ms + CLOCK_TOLERANCE_MS:
        raise invalid("signed_at_ms is not within the past hour; check the clock and sign again")

    pakt, root = ssz.decode(activation.canonical_ssz)
    if root != activation.pakt_root:
        raise invalid(f"canonical_ssz has the root {root.hex()}, not {activation.pakt_root.hex()}")
    if pakt.valid_until * 1000 <= now_ms:
        raise invalid("the Pakt's valid_until has passed")
    delegated = account.kind == ACCOUNT_KIND_DELEGATED
    if pakt.identity.agent_key != activation.key_address:
        raise invalid(
            f"identity_config.agent_key must be the account's key, 0x{activation.key_address.hex()}"
        )
    if pakt.identity.master_key != (account.owner if delegated else None):
        wanted = f"the owner, 0x{account.owner.hex()}" if delegated else "null on a wallet account"
        raise invalid(f"identity_config.master_key must be {wanted}")
    if delegated and pakt.policy().chain in ETHEREUM:
        raise invalid("an Ethereum Pakt needs a wallet account")
    return pakt


def to_grant(activation: Activation, pakt: Pakt) -> Grant:
    account = activation.account
    return Grant(
        account=Account(owner=account.owner, label=account.label, kind=account.kind),
        pakt_root=activation.pakt_root,
        key_address=activation.key_address,
        # The owner signs the zero address for "no proposer", so both spellings must mean the same.
        proposer=activation.proposer if any(activation.proposer) else b"",
        rules=encode_policy(pakt.policy()),
    )


def activation_time(now_ms: int, last_decision_ms: int) -> int:
    """An account's time only runs forward, except that an activation undoes a clock that ran far ahead.

    Otherwise one decision under a wrong clock would stop the account until that time came. A host cannot
    fake such a gap, since the witness held each of the two times within its tolerance.
    """
    if last_decision_ms - now_ms > 2 * CLOCK_TOLERANCE_MS:
        return now_ms
    return max(now_ms, last_decision_ms)
