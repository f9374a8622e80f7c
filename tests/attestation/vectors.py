"""Makes docs/vectors with Pakt's own code: `python -m tests.attestation.vectors`."""

import json
from hashlib import sha256
from pathlib import Path

from coincurve import PrivateKey
from google.protobuf.json_format import MessageToDict

from pakt_proto import domains, identity, receipts, typed_data
from pakt_proto.signing import address_of, sign_digest, sign_payload
from pakt_proto.v1.common_pb2 import Account
from pakt_proto.v1.consent_pb2 import Activation, Disable
from pakt_proto.v1.deployment_pb2 import Deployment, DeploymentConfig
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction, PreparedHyperliquidOrder, PreparedLeg
from pakt_proto.v1.proposal_pb2 import Intent, Proposal
from pakt_proto.v1.receipt_pb2 import Outcome, Receipt, ReceiptInputs

DIRECTORY = Path(__file__).resolve().parents[2] / "docs" / "vectors"
OWNER, PROPOSER, KEY, DEPLOYMENT_KEY, WITNESS = (PrivateKey(bytes([byte] * 32)) for byte in range(1, 6))
NOW_MS = 1_800_000_000_000
ROOT = sha256(b"a Pakt's root").digest()
_ORDER = PreparedHyperliquidOrder(
    legs=[PreparedLeg(asset=0, is_buy=True, limit_px="60000", sz="0.001")],
    nonce=NOW_MS,
    expires_after_ms=NOW_MS + 15_000,
)
_CANCEL = HyperliquidAction(
    action_json='{"type":"cancel","cancels":[{"a":187,"o":7}]}',
    nonce=NOW_MS,
    expires_after_ms=NOW_MS + 15_000,
)
_INTENTS = {
    "an order": Intent(prepared_hyperliquid_order=_ORDER),
    "a cancel, with the caller's digest": Intent(hyperliquid_action=_CANCEL, digest=bytes(range(32))),
}


class Subject:
    def __init__(self, environment, kind, label, proposer):
        self.name, self.environment, self.proposer = f"{environment}, kind {kind}", environment, proposer
        config = DeploymentConfig(environment=environment, witness_key=WITNESS.public_key.format())
        self.deployment = Deployment(
            config=config.SerializeToString(), public_key=DEPLOYMENT_KEY.public_key.format()
        )
        self.deployment_id = identity.deployment_id(self.deployment)
        self.account = Account(owner=address_of(OWNER.public_key), label=label, kind=kind)
        self.account_id = identity.account_id(self.deployment_id, self.account)

    def described(self):
        return {
            "name": self.name,
            "environment": self.environment,
            "deployment": {"config": self.deployment.config, "public_key": self.deployment.public_key},
            "deployment_id": self.deployment_id,
            "account": {"owner": self.account.owner, "kind": self.account.kind, "label": self.account.label},
            "account_id": self.account_id,
        }


SUBJECTS = [
    Subject("sgx", 1, "default", address_of(PROPOSER.public_key)),
    Subject("simulated", 2, "Zürich 東京", b""),
]


def _signed(key, message):
    return {
        "private_key": key.secret,
        "signer": address_of(key.public_key),
        "typed_data": message.to_json(),
        "digest": message.digest(),
        "signature": sign_digest(key, message.digest()),
    }


def _proposal(subject, name, intent):
    encoded = intent.SerializeToString()
    request = Proposal(
        account_id=subject.account_id, pakt_root=ROOT, intent=encoded, deadline_ms=NOW_MS + 60_000
    )
    signed = _signed(PROPOSER, typed_data.proposal(subject.deployment_id, request))
    request.proposer_signature = signed["signature"]
    return subject.described() | {
        "name": name,
        "pakt_root": ROOT,
        "intent_fields": MessageToDict(intent, preserving_proto_field_name=True),
        "intent": encoded,
        "deadline_ms": request.deadline_ms,
        **signed,
        "request_hash": identity.request_hash(subject.deployment_id, subject.account_id, ROOT, encoded),
        "proposal": request.SerializeToString(),
    }


def _activation(subject):
    """Shows the envelope only: limits.json has the text of real Pakts."""
    request = Activation(
        pakt_root=ROOT,
        key_address=address_of(KEY.public_key),
        proposer=subject.proposer,
        signed_at_ms=NOW_MS,
        limits=["Network: hyperliquid mainnet", "Daily loss cap: max $1,250.50"],
        token=sha256(b"a witness's token").digest(),
    )
    arguments = (subject.deployment_id, subject.environment, subject.account_id, request)
    return subject.described() | {
        **{
            name: getattr(request, name)
            for name in ("pakt_root", "key_address", "proposer", "signed_at_ms", "token")
        },
        "limits": list(request.limits),
        **_signed(OWNER, typed_data.activation(*arguments)),
        "request_hash": identity.activation_request_hash(*arguments),
    }


def _disable(subject):
    signed = _signed(
        OWNER, typed_data.disable(subject.deployment_id, subject.environment, subject.account_id, NOW_MS)
    )
    request = Disable(
        deployment_id=subject.deployment_id,
        account=subject.account,
        signed_at_ms=NOW_MS,
        owner_signature=signed["signature"],
    )
    return subject.described() | {"signed_at_ms": NOW_MS, **signed, "disable": request.SerializeToString()}


def _batch(size):
    """Shows the envelope only. No Pakt made these outcomes, and a real batch has one receipt an account."""
    subject, entries, previous = SUBJECTS[0], [], b""
    proposal = _proposal(subject, "", _INTENTS["an order"])
    inputs = ReceiptInputs(proposal=Proposal.FromString(proposal["proposal"])).SerializeToString()
    for sequence in range(1, size + 1):
        encoded = Receipt(
            deployment_id=subject.deployment_id,
            account_id=subject.account_id,
            epoch=NOW_MS - 1,
            sequence=sequence,
            previous=previous,
            time_ms=NOW_MS + sequence,
            pakt_root=ROOT,
            request_hash=proposal["request_hash"],
            inputs_hash=sha256(inputs).digest(),
            outcome=Outcome(status="REFUSED_NOT_SIGNED", reason="An example."),
            salt=bytes([sequence] * 16),
            measurement=bytes(range(32)),
        ).SerializeToString()
        previous = receipts.receipt_hash(encoded)
        entries.append(
            {
                "sequence": sequence,
                "receipt": encoded,
                "inputs": inputs,
                "receipt_hash": previous,
                "receipt_id": receipts.receipt_id(sequence, previous),
            }
        )
    root, paths = receipts.merkle_tree([entry["receipt_hash"] for entry in entries])
    return subject.described() | {
        "name": f"a batch of {size}",
        "private_key": DEPLOYMENT_KEY.secret,
        "receipts": [entry | {"path": path} for entry, path in zip(entries, paths, strict=True)],
        "root": root,
        "signature": sign_payload(DEPLOYMENT_KEY, domains.RECEIPT_ROOT, root),
    }


def files():
    vectors = {
        "proposals": [_proposal(SUBJECTS[0], name, intent) for name, intent in _INTENTS.items()],
        "activations": [_activation(subject) for subject in SUBJECTS],
        "disables": [_disable(subject) for subject in SUBJECTS],
        "receipts": [_batch(size) for size in (1, 2, 5)],
    }
    return {
        DIRECTORY / f"{name}.json": json.dumps(
            {"version": 1, "vectors": entries}, indent=2, default=bytes.hex
        )
        + "\n"
        for name, entries in vectors.items()
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
