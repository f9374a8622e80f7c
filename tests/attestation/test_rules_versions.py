"""Chains that the first release wrote, verified by today's rules."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

from pakt.profile import Profile
from pakt_attestation.chain import Chain
from pakt_attestation.export import export_items
from pakt_attestation.receipts import verify_lines
from pakt_attestation.records import Record, cited_evidence
from pakt_enclave.perps import proposed
from pakt_proto import identity
from pakt_proto.faults import Fault
from pakt_proto.rules import RELEASE_OF_RULES, RULES_VERSION
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.receipt_pb2 import REFUSED_NOT_SIGNED, Receipt, ReceiptInputs
from tests.kit import call_pakt

V1 = Path(__file__).parents[1] / "stored" / "v1"


def released(name):
    profile = Profile.model_validate_json((V1 / f"{name}.profile.json").read_text())
    return profile, (V1 / f"{name}.receipts.jsonl").read_text().splitlines()


def follow(name, change, versions=None):
    """The chain, after `change` has edited each receipt as only the deployment's key could."""
    profile, lines = released(name)
    account_id = identity.account_id(profile.deployment_id, profile.account)
    chain = Chain(profile.deployment_id, "simulated", account_id, b"", versions)
    for _, record in export_items(lines):
        if isinstance(record, Record):
            receipt, inputs = (
                Receipt.FromString(record.signed.receipt),
                ReceiptInputs.FromString(record.inputs),
            )
            evidence = cited_evidence(inputs, record.evidence)
            receipt.previous = chain.last_hash
            change(chain, receipt, evidence)
            chain.extend(receipt, sha256(record.signed.receipt).digest(), inputs, evidence)
    return chain


@pytest.mark.parametrize("name", ["wallet", "disabled"])
def test_older_verdicts_that_todays_rules_share_are_recomputed(name):
    profile, lines = released(name)
    assert not verify_lines(lines, profile.pins).not_recomputed


def test_a_change_of_rules_does_not_fail_an_honest_chain(monkeypatch):
    profile, lines = released("perps")
    before = verify_lines(lines, profile.pins).not_recomputed["0.1.0"]
    monkeypatch.setattr(proposed, "VENUE_LAG_MS", 9_000)
    chain = verify_lines(lines, profile.pins)
    assert chain.last.sequence == 8
    assert chain.not_recomputed["0.1.0"] > before


def test_the_command_counts_what_it_could_not_recompute_and_names_the_release(tmp_path):
    profile, lines = released("perps")
    count = verify_lines(lines, profile.pins).not_recomputed["0.1.0"]
    profile.save(tmp_path / "profile.json")
    command = ("--profile", tmp_path / "profile.json", "receipts", "verify", V1 / "perps.receipts.jsonl")
    assert f"{count} of the verdicts were made by older rules" in call_pakt(*command).stdout
    [account] = json.loads(call_pakt(*command, "--json").stdout)["accounts"]
    assert count and account["not_recomputed"] == {"0.1.0": count}


@pytest.mark.parametrize("name", ["perps", "wallet"])
@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("digest", bytes(32), "in its digest"),
        ("submission", "{}", "in its submission"),
        ("signature", bytes(65), "not the account key's"),
        ("status", REFUSED_NOT_SIGNED, "is a refusal, and holds a signed action"),
    ],
)
def test_what_older_rules_signed_is_always_recomputed(name, field, value, cause):
    def change(_, receipt, __):
        if receipt.sequence == 2:
            setattr(receipt.outcome, field, value)

    with pytest.raises(Fault, match=cause):
        follow(name, change)


def test_the_evidence_of_an_older_decision_must_be_the_attestors():
    def change(_, __, evidence):
        for key, piece in evidence.items():
            evidence[key] = Signed(payload=Signed.FromString(piece).payload).SerializeToString()

    with pytest.raises(Fault, match="evidence is not signed by the Pakt's key"):
        follow("perps", change)


def test_an_unknown_version_fails():
    def change(_, receipt, __):
        receipt.rules_version = RULES_VERSION + 1

    with pytest.raises(Fault, match="does not know"):
        follow("disabled", change)


def test_a_version_never_falls():
    def change(chain, receipt, _):
        if receipt.sequence == 2:
            chain.last.rules_version = RULES_VERSION

    with pytest.raises(Fault, match="falls from"):
        follow("disabled", change)


def test_a_real_measurement_has_one_version():
    def change(chain, receipt, _):
        if receipt.sequence == 1:
            versions[receipt.measurement] = RULES_VERSION
        else:
            chain._environment = "sgx"

    versions = {}
    with pytest.raises(Fault, match="one measurement has decided by rules versions"):
        follow("disabled", change, versions)


def test_todays_rules_name_their_release():
    assert max(RELEASE_OF_RULES) == RULES_VERSION
