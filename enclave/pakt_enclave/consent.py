"""The owner's activation and the proposer's request. Receipt verification runs the same checks."""

from pakt_enclave.artifact.fields import ETHEREUM
from pakt_enclave.cache import Cache
from pakt_enclave.policy import Policy
from pakt_proto import identity, typed_data
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.limits import ACTIVATION_LIFETIME_MS, CLOCK_TOLERANCE_MS, MAX_DEADLINE_MS
from pakt_proto.signing import require_signer
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED, Account
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.state_pb2 import Grant
from pakt_proto.wire import decode

_policies = Cache(Policy.from_rules, generation_bytes=192 * 1024)


class Authority:
    """A decoded Grant."""

    __slots__ = ("_rules", "key_address", "pakt_root", "proposer", "signed_at_ms", "venue_account")

    def __init__(self, encoded_grant: bytes) -> None:
        grant = decode(Grant, encoded_grant)
        self.pakt_root, self.proposer, self.signed_at_ms = grant.pakt_root, grant.proposer, grant.signed_at_ms
        self.key_address = grant.key_address
        self.venue_account = (
            grant.account.owner if grant.account.kind == ACCOUNT_KIND_DELEGATED else grant.key_address
        )
        self._rules = grant.rules

    @property
    def policy(self) -> Policy:
        return _policies[self._rules]

    def require_root(self, pakt_root: bytes) -> None:
        if pakt_root != self.pakt_root:
            require_length(pakt_root, 32, "pakt_root")
            raise Fault(
                Code.PAKT_NOT_ACTIVE, f"the active Pakt is {self.pakt_root.hex()}, not {pakt_root.hex()}"
            )

    def admit(self, deployment_id: bytes, proposal: Proposal, now_ms: int) -> None:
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


def grant_of(
    deployment_id: bytes, environment: str, activation: Activation, last_signed_at_ms: int, now_ms: int
) -> Grant:
    """Raises a Fault unless the owner signed this sound Pakt recently, and after their last activation."""
    from pakt_enclave.artifact import ssz  # Slow to import, and no decision needs it.

    account, signed_at_ms = activation.account, activation.signed_at_ms
    account_id = identity.account_id(deployment_id, account)
    digest = typed_data.activation(deployment_id, environment, account_id, activation).digest()
    require_signer(digest, activation.owner_signature, account.owner, "owner")
    if signed_at_ms <= last_signed_at_ms:
        raise invalid("the activation was not signed after the account's last one; sign it again")
    if not now_ms - ACTIVATION_LIFETIME_MS <= signed_at_ms <= now_ms + CLOCK_TOLERANCE_MS:
        raise invalid("signed_at_ms is not within the past hour; check the clock and sign again")

    pakt, root = ssz.decode(activation.canonical_ssz)
    if root != activation.pakt_root:
        raise invalid(f"canonical_ssz has the root {root.hex()}, not {activation.pakt_root.hex()}")
    if pakt.valid_until * 1000 <= now_ms:
        raise invalid("the Pakt's valid_until has passed")
    policy, delegated = pakt.policy(), account.kind == ACCOUNT_KIND_DELEGATED
    if pakt.identity.agent_key != activation.key_address:
        raise invalid(
            f"identity_config.agent_key must be the account's key, 0x{activation.key_address.hex()}"
        )
    if pakt.identity.master_key != (account.owner if delegated else None):
        wanted = f"the owner, 0x{account.owner.hex()}" if delegated else "null on a wallet account"
        raise invalid(f"identity_config.master_key must be {wanted}")
    if delegated and policy.chain in ETHEREUM:
        raise invalid("an Ethereum Pakt needs a wallet account")
    return Grant(
        account=Account(owner=account.owner, label=account.label, kind=account.kind),
        pakt_root=root,
        key_address=activation.key_address,
        # The owner signs the zero address for "no proposer", so both spellings must mean the same.
        proposer=activation.proposer if any(activation.proposer) else b"",
        signed_at_ms=signed_at_ms,
        rules=policy.to_rules(),
    )
