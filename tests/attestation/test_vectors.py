"""The published vectors, against docs/reference/formats.md as implemented without Pakt's code."""

import json
import re
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from eth_account import Account
from eth_account.messages import encode_typed_data
from eth_utils import keccak

from pakt import drafting
from pakt_enclave.artifact.text import limits_text
from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_proto.v1.receipt_pb2 import Receipt
from tests.attestation.vectors import DIRECTORY, files

FORMATS = (DIRECTORY.parent / "reference/formats.md").read_text(encoding="utf-8")
raw = bytes.fromhex


def published(name):
    return json.loads((DIRECTORY / f"{name}.json").read_bytes())["vectors"]


def each(name):
    return pytest.mark.parametrize("vector", published(name), ids=lambda vector: vector["name"])


def hashed(domain, *parts):
    return sha256(f"pakt/{domain}/1\0".encode() + raw("".join(parts))).hexdigest()


def documented_type(name):
    members = re.search(rf"^{name}\((.*)\)$", FORMATS, re.MULTILINE)[1].split(",")
    return [dict(zip(("type", "name"), member.split(), strict=True)) for member in members]


def check_ids(vector):
    deployment, account = vector["deployment"], vector["account"]
    assert vector["deployment_id"] == hashed("deployment", deployment["public_key"], deployment["config"])
    name = account["owner"], f"{account['kind']:02x}", account["label"].encode().hex()
    assert vector["account_id"] == hashed("account", vector["deployment_id"], *name)


def check_signed(vector, kind, **fields):
    check_ids(vector)
    typed = {
        "types": {name: documented_type(name) for name in ("EIP712Domain", kind)},
        "primaryType": kind,
        "domain": {"name": "Pakt", "version": "1"},
        "message": {
            "deployment": "0x" + vector["deployment_id"],
            "account": "0x" + vector["account_id"],
            **fields,
        },
    }
    assert vector["typed_data"] == typed
    signer = Account.from_key(vector["private_key"])
    signed = signer.sign_message(encode_typed_data(full_message=typed))
    assert (signed.message_hash, signed.signature) == (raw(vector["digest"]), raw(vector["signature"]))
    assert signer.address.lower() == "0x" + vector["signer"]


def test_the_published_vectors_are_what_the_code_makes():
    for path, text in files().items():
        assert path.read_text() == text, "run python -m tests.attestation.vectors"


@each("proposals")
def test_proposals(vector):
    intent_hash = "0x" + keccak(raw(vector["intent"])).hex()
    root = vector["pakt_root"]
    check_signed(
        vector, "Proposal", paktRoot="0x" + root, intentHash=intent_hash, deadlineMs=vector["deadline_ms"]
    )
    assert vector["request_hash"] == hashed(
        "request", vector["deployment_id"], vector["account_id"], root, vector["intent"]
    )


@each("activations")
def test_activations(vector):
    check_signed(
        vector,
        "Activation",
        limits=vector["limits"],
        token="0x" + vector["token"],
        paktRoot="0x" + vector["pakt_root"],
        key="0x" + vector["key_address"],
        proposer="0x" + (vector["proposer"] or "00" * 20),
        environment=vector["environment"],
        signedAtMs=vector["signed_at_ms"],
    )
    assert vector["request_hash"] == hashed("activation-request", vector["digest"])


@each("limits")
def test_the_text_of_a_pakt_never_changes(vector):
    """Nothing regenerates this file. Stored receipts hold these lines, so only add to it."""
    pakt, artifact = drafting.compile_draft(vector["draft"])
    assert artifact.root.hex() == vector["pakt_root"]
    assert limits_text(pakt, raw(vector["proposer"])) == vector["limits"]
    assert all(line.isascii() and line.isprintable() for line in vector["limits"])


def test_the_text_of_every_kind_is_frozen():
    frozen = {each["kind"] for vector in published("limits") for each in vector["draft"]["constraints"]}
    assert frozen == {kind.kind for kind in BY_NUMBER.values()}, "add the kind to docs/vectors/limits.json"


@each("disables")
def test_disables(vector):
    check_signed(vector, "Disable", environment=vector["environment"], signedAtMs=vector["signed_at_ms"])


@each("receipts")
def test_receipts(vector):
    check_ids(vector)
    key = ec.EllipticCurvePublicKey.from_encoded_point(
        ec.SECP256K1(), raw(vector["deployment"]["public_key"])
    )
    key.verify(raw(vector["signature"]), b"pakt/receipt-root/1\0" + raw(vector["root"]), ec.ECDSA(SHA256()))
    previous = ""
    for entry in vector["receipts"]:
        receipt = Receipt.FromString(raw(entry["receipt"]))
        assert (receipt.previous.hex(), receipt.inputs_hash) == (
            previous,
            sha256(raw(entry["inputs"])).digest(),
        )
        previous = node = hashed("receipt", entry["receipt"])
        assert (entry["receipt_hash"], entry["receipt_id"]) == (node, f"{receipt.sequence}-{node[:32]}")
        for sibling in re.findall(".{64}", entry["path"]):
            node = hashed("receipt-node", *sorted([node, sibling]))
        assert node == vector["root"]
