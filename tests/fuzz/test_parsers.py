"""A seeded slice of `make fuzz`: the same targets and edits, without atheris."""

import subprocess
import sys
from collections import Counter
from random import Random

import pytest

from pakt_proto.limits import MAX_FRAME_BYTES
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse
from tests.fuzz.framing import framed, unframed
from tests.fuzz.plans import outcomes
from tests.fuzz.target import TARGETS, load
from tests.fuzz.world import MEASUREMENT

# Under a second each.
RUNS = {"frames": 600, "decisions": 200, "transactions": 200, "exports": 150, "archives": 150}
RUNS |= {"actions": 2000, "calldata": 1000, "intents": 1000}
# What the edits must reach, or else they test only the outermost check.
_VERDICTS = {"SIGNED_NOT_SUBMITTED", "REFUSED_NOT_SIGNED", "invalid_request"}
REACHES = {
    "frames": {"invalid_request", "invalid_signature", "state_conflict", "evidence_unavailable", "batch"},
    "decisions": _VERDICTS,
    "transactions": _VERDICTS,
}


def mutants(target, count):
    random = Random(0)
    for _ in range(count):
        data = random.choice(target.seeds)
        for _ in range(random.choice((1, 1, 2, 3))):
            data = target.mutate(random, data)
        yield data


@pytest.mark.parametrize("name", TARGETS)
def test_edited_inputs_are_read_rightly_or_turned_away(name, tmp_path):
    target, seen = load(name, tmp_path), Counter()
    assert all("accepted" in target.run(seed) for seed in target.seeds)
    for data in mutants(target, RUNS.get(name, 80)):
        try:
            seen.update(target.run(data))
        except Exception as error:
            (tmp_path / "input").write_bytes(data)
            error.add_note(f"python -m tests.fuzz --target {name} --input {tmp_path / 'input'}")
            raise
    assert set(seen) >= REACHES.get(name, {"accepted", "rejected"})


def test_no_input_makes_a_real_enclave_exit(tmp_path):
    target = load("frames", tmp_path)
    payloads = [target.world.opening.SerializeToString(), bytes(MAX_FRAME_BYTES + 1), b"", b"\x0b" * 100_000]
    payloads += [payload for data in mutants(target, 300) for payload in unframed(data)[0]]
    payloads.append(EnclaveRequest(attest=bytes(32)).SerializeToString())
    done = subprocess.run(
        [sys.executable, "-m", "pakt_enclave.entry_simulated", tmp_path, MEASUREMENT.hex()],
        input=framed(payloads) + b"\0\0\0\x09cut off",
        capture_output=True,
        timeout=120,
    )
    replies = [outcomes(EnclaveResponse.FromString(reply)) for reply in unframed(done.stdout)[0]]
    assert (done.returncode, done.stderr, len(replies)) == (0, b"", len(payloads))
    assert replies[:4] == [["opened"], *[["invalid_request"]] * 3] and replies[-1] == ["attestation"]
