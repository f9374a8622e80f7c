"""Several announcements at once, and clients across an upgrade, on real processes."""

import json
import os
import shutil
import subprocess

import pytest

from pakt import owner
from pakt.connection import Connection
from pakt.profile import Profile
from pakt_host.home import Home
from pakt_proto.faults import Fault
from pakt_proto.governance import NOT_STARTED_MS
from pakt_simulator.sandbox import Sandbox
from tests.lifecycle.lifecycle_kit import (
    DELAY_SECS,
    GOVERNANCE,
    GOVERNORS,
    announce,
    buy,
    deployment,
    export_request,
    lying_host,
    page_view,
    refused,
    served_by,
    small_order,
)
from tests.owner.owner_kit import pakt
from tests.test_activation import released  # noqa: F401

B, C = "bb" * 32, "cc" * 32


@pytest.fixture
def sandbox(tmp_path):
    with Sandbox(tmp_path / "sandbox", governance=GOVERNANCE) as running:
        running.id, running.a = running.connection.deployment_id.hex(), running.pins.mrenclave[0].hex()
        running.witness = ["--witness", running.attestor.address]
        yield running


def handover(sandbox, donor, newcomer, measurement):
    new = ["--dir", newcomer, "--simulated", "--simulated-measurement", measurement]
    return ["handover", "--from-dir", donor, *new, *sandbox.witness]


def test_a_chain_is_shown_whole_and_each_step_takes_a_whole_delay(sandbox, tmp_path):
    a, trader = sandbox.a, sandbox.trader
    for old, new in ((B, C), (a, B), (B, a)):
        announce(sandbox, sandbox.id, old, new)

    with Connection(sandbox.pins, sandbox.clock) as connection:
        pending = connection.enclave.pending_upgrades
    assert {each.approval.to_measurement.hex(): each.usable_ms == NOT_STARTED_MS for each in pending} == {
        B: False,
        C: True,
        a: True,
    }
    status = ["upgrade", "status", "--deployment-id", sandbox.id, *sandbox.witness]
    status += ["--witness-key", sandbox.attestor.ready["witness_key"]]
    assert [each["stage"] for each in deployment(*status)["upgrades"]] == ["waiting", "queued", "queued"]
    for shown in (
        pakt(sandbox, sandbox.profile_path, "attest", "verify").stdout,
        pakt(sandbox, sandbox.profile_path, "doctor").stdout,
        pakt(sandbox, sandbox.profile_path, "activate", "balanced", stdin="n\n").stderr,
        " ".join(page_view(trader.profile, sandbox.clock)["pakt"]["data"]["warnings"]),
    ):
        assert B in shown and C in shown and "goes live" in " ".join(shown.split())

    # The announced way back, from B, stops nothing: neither during a delay nor after one.
    assert buy(trader).signed
    sandbox.clock.advance(2 * DELAY_SECS)
    assert buy(trader).signed

    deployment(*handover(sandbox, sandbox.home.directory, tmp_path / "b", B))
    onward = handover(sandbox, tmp_path / "b", tmp_path / "c", C)
    assert "delay has not started" in refused(1, *onward)
    assert deployment("upgrade", "finish", *sandbox.witness, "--dir", tmp_path / "b") == {"retired": [a]}
    assert "not usable for another" in refused(1, *onward)
    sandbox.clock.advance(DELAY_SECS)
    assert deployment(*onward)["measurement"] == C


def test_a_client_takes_answers_only_from_pinned_code_or_from_before_an_upgrade(sandbox, tmp_path):
    trader = sandbox.trader
    announce(sandbox, sandbox.id, sandbox.a, B)
    sandbox.clock.advance(DELAY_SECS)
    deployment(*handover(sandbox, sandbox.home.directory, tmp_path / "b", B))
    host_b = sandbox.start_host("b", home=Home(tmp_path / "b"))
    pinned_to_b = served_by(host_b, sandbox, trader, mrenclave=[B])
    intent = small_order(trader)
    from_a = trader.propose(intent)

    # A is still live, so its answer is no answer from before an upgrade.
    with pytest.raises(Fault, match=f"verification_failed: the answer is from the measurement {sandbox.a}"):
        pinned_to_b.propose(intent)

    with lying_host(sandbox) as host:
        pinned_to_a = served_by(host, sandbox, trader)
        for name in ("CreateAccount", "ProposeExecution", "ProposeBatch", "ActivatePakt"):
            host.lies[name] = getattr(pinned_to_b.account.connection.host, name)
        account = pinned_to_a.account
        for call in (
            lambda: owner.create_account(account),
            lambda: buy(pinned_to_a),
            lambda: account.connection.propose_batch([account.proposal(trader.root, small_order(trader))]),
        ):
            with pytest.raises(Fault, match=f"verification_failed: the answer is from the measurement {B}"):
                call()

    # B has committed, and so retired A, since this client connected.
    assert pinned_to_b.propose(intent) == from_a
    with pytest.raises(Fault, match="measurement_retired"):
        sandbox.connection.host.CreateAccount(export_request(trader))


def test_a_seed_sealed_to_the_released_enclave_moves_to_this_one(sandbox, released, tmp_path):  # noqa: F811
    old, new, pins = tmp_path / "old", Home(tmp_path / "new"), tmp_path / "pins.json"

    def released_command(*arguments):
        argv = [*sandbox.command, "--json", "deployment", *map(str, arguments)]
        done = subprocess.run(argv, env=os.environ | released, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    keys = [f"--{name}-key={sandbox.attestor.ready[f'{name}_key']}" for name in ("witness", "attestor")]
    governance = ["--governance-key", *(each.address for each in GOVERNORS), "--threshold", 2]
    governance += ["--delay-secs", DELAY_SECS]
    made = released_command(
        "create",
        "--dir",
        old,
        "--simulated",
        *keys,
        *governance,
        "--profile-out",
        pins,
        "--host",
        "127.0.0.1:1",
    )
    arguments = ("host", "--dir", old, "--attestor", sandbox.attestor.address)
    old_host = sandbox._party("released", *arguments, environment=released)
    profile = Profile.load(pins).changed(owner=sandbox.trader.profile.owner)
    with Connection(profile.changed(host=old_host.address), sandbox.clock) as connection:
        address = owner.create_account(connection.account())

    announce(sandbox, made["deployment_id"], made["measurement"], B)
    sandbox.clock.advance(DELAY_SECS)
    new.platform_directory.mkdir(parents=True)
    shutil.copy(Home(old).platform_directory / "authority.json", new.platform_directory)
    offer, grant, at_new = tmp_path / "offer", tmp_path / "grant", ["--dir", new.directory, *sandbox.witness]
    identity = ["--deployment-id", made["deployment_id"], "--simulated", "--simulated-measurement", B]
    deployment("offer", *at_new, *identity, "--out", offer)
    released_command("donate", offer, "--dir", old, *sandbox.witness, "--out", grant)
    deployment("accept", grant, *at_new)
    assert deployment("upgrade", "finish", *at_new) == {"retired": [made["measurement"]]}

    host = sandbox.start_host("new", home=new)
    with Connection(profile.changed(host=host.address, mrenclave=[B]), sandbox.clock) as connection:
        assert owner.create_account(connection.account()) == address
