"""`pakt attest pin`: a profile follows an upgrade on governance's signatures alone."""

import os

import pytest

from pakt.profile import Profile
from pakt_attestor.keys import load_key
from pakt_host.home import Home
from pakt_proto import domains
from pakt_proto.signing import sign_statement
from pakt_proto.v1.deployment_pb2 import WitnessStatus
from pakt_simulator.sandbox import Sandbox
from tests.kit import call_pakt
from tests.lifecycle.lifecycle_kit import GOVERNANCE, GOVERNORS, announce, deployment, lying_host

SECOND, THIRD = "b2" * 32, "c3" * 32


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """The second measurement has replaced the first, and a third is announced."""
    directory = tmp_path_factory.mktemp("pinning")
    with Sandbox(directory / "sandbox", governance=GOVERNANCE) as sandbox:
        home, deployment_id = Home(directory / "second"), sandbox.connection.deployment_id.hex()
        witness = ["--witness", sandbox.attestor.address]
        announce(sandbox, deployment_id, sandbox.pins.mrenclave[0].hex(), SECOND)
        announce(sandbox, deployment_id, SECOND, THIRD)
        sandbox.clock.advance(600)
        new = ["--dir", home.directory, "--simulated", "--simulated-measurement", SECOND]
        deployment("handover", "--from-dir", sandbox.home.directory, *new, *witness)
        deployment("upgrade", "finish", "--dir", home.directory, *witness)
        sandbox.second_host = sandbox.start_host("second", home=home)
        yield sandbox


def saved(sandbox, tmp_path, **changes):
    path = tmp_path / "me.json"
    sandbox.trader.profile.changed(**{"host": sandbox.second_host.address} | changes).save(path)
    return path


def attest(sandbox, path, *arguments, stdin=None):
    return call_pakt("--profile", path, "attest", *arguments, stdin=stdin, clock=sandbox.clock)


def added(sandbox, path):
    first, *rest = Profile.load(path).mrenclave
    assert first == sandbox.pins.mrenclave[0]
    return [each.hex() for each in rest]


def test_a_profile_verifies_again_once_its_owner_has_seen_the_approval(upgraded, tmp_path):
    path = saved(upgraded, tmp_path)
    assert "pakt attest pin" in attest(upgraded, path, "verify").stderr

    declined = attest(upgraded, path, "pin", "--mrenclave", SECOND, stdin="n\n")
    assert (declined.returncode, added(upgraded, path)) == (2, [])
    shown = [each.address.lower() in declined.stderr for each in GOVERNORS]
    assert shown == [True, True, False] and SECOND in declined.stderr and THIRD not in declined.stderr

    assert attest(upgraded, path, "pin", "--mrenclave", SECOND, stdin="y\n").returncode == 0
    assert (added(upgraded, path), attest(upgraded, path, "verify").returncode) == ([SECOND], 0)
    assert attest(upgraded, path, "pin", "--yes", "--json").json == {"pinned": [THIRD]}
    assert attest(upgraded, path, "pin", "--json").json == {"pinned": []}


def test_a_measurement_that_nobody_approved_is_not_pinned(upgraded, tmp_path):
    path = saved(upgraded, tmp_path)
    done = attest(upgraded, path, "pin", "--mrenclave", "dd" * 32, "--yes")
    assert (done.returncode, added(upgraded, path)) == (1, [])


def test_a_host_and_witness_together_cannot_get_their_own_code_pinned(upgraded, tmp_path):
    witness_key = load_key(upgraded.directory / "attestor" / "witness.key", create=False)
    with lying_host(upgraded) as host:

        def with_other_code(request):
            response = host.honest.GetAttestation(request)
            status = WitnessStatus.FromString(response.witness_status.payload)
            status.upgrades[0].approval.to_measurement = status.upgrades[1].approval.to_measurement = (
                os.urandom(32)
            )
            response.witness_status.CopyFrom(sign_statement(witness_key, domains.WITNESS_STATUS, status))
            return response

        host.lies["GetAttestation"] = with_other_code
        path = saved(upgraded, tmp_path, host=host.address)
        done = attest(upgraded, path, "pin", "--yes")
    assert (done.returncode, added(upgraded, path)) == (1, [])
    assert "0 of the 2 governance signatures" in done.stderr
