"""What agents on every venue share: they hold the proposer keys, and sign whatever they like."""

from pakt_proto import typed_data
from pakt_proto.signing import sign_digest
from pakt_proto.v1.proposal_pb2 import Proposal
from tests.hostile.deployment import key_of
from tests.hostile.owner import PROPOSERS, address_named


class Proposer:
    """A venue's agent adds `open`, `any_action`, `intent`, `keep`, `live` and `submit`."""

    def __init__(self, account):
        self.account = account
        self.proposals = []
        # Signatures that the venue would still take.
        self.hoard = []

    @property
    def rules(self):
        return self.account.chain.in_force.rules

    def proposal(self, intent_bytes, skew_ms=0, *, root=None, signer=None):
        account, consent = self.account, self.account.chain.in_force
        signer = signer or next(name for name in PROPOSERS if address_named(name) == consent.proposer)
        proposal = Proposal(
            account_id=account.id,
            pakt_root=root or consent.root,
            intent=intent_bytes,
            deadline_ms=account.world.now_ms + skew_ms + 20_000,
        )
        digest = typed_data.proposal(account.deployment.id, proposal).digest()
        proposal.proposer_signature = sign_digest(key_of(signer), digest)
        account.chain.proposer_asks(address_named(signer), proposal)
        self.proposals.append(proposal)
        return proposal
