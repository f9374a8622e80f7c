"""Bytes and roots, against the independent `ssz` package and the published vectors."""

import json
from pathlib import Path

import pytest
import ssz as reference
from hypothesis import given, settings
from hypothesis import strategies as st

from pakt.drafting import TEMPLATES, compile_draft, load_draft, to_draft
from pakt_enclave.artifact import ssz
from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_enclave.constraints.policy import decode_policy, encode_policy
from pakt_proto.faults import Code, Fault
from tests.drafting.draft_kit import KINDS, PAKT, drafts, reference_artifact, reference_value

DOCS = Path(__file__).parents[2] / "docs"
VECTORS = json.loads((DOCS / "vectors/roots.json").read_text())["vectors"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(drafts())
def test_generated_pakts_match_the_reference_and_survive_every_round_trip(draft):
    pakt, artifact = compile_draft(draft)
    assert tuple(artifact) == reference_artifact(draft)
    assert ssz.decode(artifact.canonical_ssz) == (pakt, artifact.root)
    assert compile_draft(json.loads(json.dumps(to_draft(pakt)))) == (pakt, artifact)
    assert decode_policy(encode_policy(pakt.policy())).constraints == pakt.policy().constraints


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_published_vectors(vector):
    expected = bytes.fromhex(vector["canonical_ssz"]), bytes.fromhex(vector["pakt_root"])
    assert tuple(compile_draft(vector["draft"])[1]) == expected == reference_artifact(vector["draft"])


@pytest.mark.parametrize("name", TEMPLATES)
def test_templates_match_the_reference(name):
    assert tuple(compile_draft(load_draft(name))[1]) == reference_artifact(load_draft(name))


def test_every_kind_has_a_reference_layout_a_vector_and_a_row_in_the_manual():
    kinds = {kind.kind: number for number, kind in BY_NUMBER.items()}
    assert {name: number for name, (number, _) in KINDS.items()} == kinds
    assert {entry["kind"] for vector in VECTORS for entry in vector["draft"]["constraints"]} == set(kinds)
    manual = (DOCS / "reference/pakt.md").read_text()
    assert [name for name, number in kinds.items() if f"| {number} | `{name}` " not in manual] == []


def _with_params(rows, number, change):
    return [(kind, scope, change(params) if kind == number else params) for kind, scope, params in rows]


NON_CANONICAL = {
    "constraints out of order": (lambda rows: rows[::-1], "not canonical"),
    "a constraint twice": (lambda rows: [rows[0], *rows], "appears twice"),
    "an unknown kind": (lambda rows: [*rows, (999, b"", b"")], "kind 999 is unknown"),
    "a required kind missing": (lambda rows: rows[1:], "lacks identity_config"),
    "bytes after params": (lambda rows: _with_params(rows, 11, lambda p: p + b"\0"), "canonical_ssz"),
    "short params": (lambda rows: _with_params(rows, 11, lambda p: p[:-1]), "canonical_ssz"),
    "a choice of zero": (lambda rows: _with_params(rows, 6, lambda p: b"\0"), "canonical_ssz"),
    "a cap of zero": (
        lambda rows: _with_params(rows, 11, lambda p: bytes(8)),
        "max_usd_micro must be from 1",
    ),
    "assets out of order": (
        lambda rows: _with_params(rows, 10, lambda p: p[:-22] + p[-11:] + p[-22:-11]),
        "must be sorted",
    ),
    "another oracle": (
        lambda rows: _with_params(rows, 10, lambda p: p[:-5] + b"\2" + p[-4:]),
        "not canonical",
    ),
    "a padded asset id": (
        lambda rows: _with_params(rows, 10, lambda p: p[:-4] + b"\0" + p[-4:]),
        "not canonical",
    ),
}


@pytest.mark.parametrize("name", NON_CANONICAL)
def test_non_canonical_bytes_are_rejected(name):
    change, message = NON_CANONICAL[name]
    version, valid_until, rows = reference_value(load_draft("balanced"))
    with pytest.raises(Fault, match=message):
        ssz.decode(reference.encode((version, valid_until, change(rows)), PAKT))


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.sampled_from(VECTORS), st.integers(0, 2000), st.integers(0, 2), st.binary(max_size=2))
def test_edited_bytes_are_rejected_or_are_another_canonical_pakt(vector, position, removed, inserted):
    original = bytes.fromhex(vector["canonical_ssz"])
    position %= len(original) + 1
    data = original[:position] + inserted + original[position + removed :]
    try:
        pakt, root = ssz.decode(data)
    except Fault as fault:
        assert fault.code is Code.INVALID_REQUEST
    else:
        assert (data, root) == reference_artifact(to_draft(pakt))
        assert (root.hex() == vector["pakt_root"]) == (data == original)
