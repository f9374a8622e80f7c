"""From decisions to signed receipts and new states, sealed to the witness."""

import os
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from pakt_enclave.consent import ActivePakt
from pakt_enclave.keys import Keys
from pakt_enclave.state import State, seal_state
from pakt_proto import domains
from pakt_proto.commits import Commit, CommitBatch, encode_commits
from pakt_proto.receipts import merkle_tree, receipt_hash
from pakt_proto.rules import RULES_VERSION
from pakt_proto.signing import sign_payload
from pakt_proto.v1.receipt_pb2 import ACTIVATED, Outcome, Receipt, ReceiptInputs, SignedReceipt


class Decided(Struct, kw_only=True, gc=False):
    account_id: bytes
    starting_sealed_state: bytes
    # With the grant, usage and time after the decision, and the chain's end from before it.
    state: State
    pakt: ActivePakt
    request_hash: bytes
    inputs: ReceiptInputs
    # By id.
    evidence: dict[bytes, bytes]
    outcome: Outcome
    signature_expires_ms: int


def seal_commits(keys: Keys, measurement: bytes, epoch: int, decisions: list[Decided]) -> bytes:
    commits, receipts, hashes, evidence = [], [], [], {}
    for decided in decisions:
        account_id, state = decided.account_id, decided.state
        sequence = state.sequence + 1
        # Whatever the host padded the request with is not worth storing for ever.
        decided.inputs.DiscardUnknownFields()
        inputs = decided.inputs.SerializeToString()
        receipt = Receipt(
            deployment_id=keys.id,
            account_id=account_id,
            epoch=epoch,
            sequence=sequence,
            previous=state.receipt_hash,
            time_ms=state.time_ms,
            pakt_root=decided.pakt.root,
            request_hash=decided.request_hash,
            inputs_hash=sha256(inputs).digest(),
            outcome=decided.outcome,
            salt=os.urandom(16),
            measurement=measurement,
            rules_version=RULES_VERSION,
        ).SerializeToString()
        hashed = receipt_hash(receipt)
        commit = Commit(
            account_id=account_id,
            sequence=sequence,
            starting_state_hash=sha256(decided.starting_sealed_state).digest(),
            activation_ms=decided.pakt.signed_at_ms,
            sealed_state=seal_state(keys, account_id, replace(state, sequence=sequence, receipt_hash=hashed)),
            time_ms=state.time_ms,
            request_hash=decided.request_hash,
            inputs=inputs,
            receipt_hash=hashed,
            is_activation=decided.outcome.status == ACTIVATED,
            signature_expires_ms=decided.signature_expires_ms,
            token=decided.inputs.activation.token,
        )
        commits.append(commit)
        receipts.append(receipt)
        hashes.append(hashed)
        evidence.update(decided.evidence)

    if decisions:
        root, paths = merkle_tree(hashes)
        signature = sign_payload(keys.signing_key, domains.RECEIPT_ROOT, root)
        for commit, receipt, path in zip(commits, receipts, paths, strict=True):
            commit.answer = SignedReceipt(receipt=receipt, path=path, signature=signature).SerializeToString()
    batch = CommitBatch(measurement, epoch, commits, list(evidence.values()))
    return keys.commit_sealer.seal(encode_commits(batch))
