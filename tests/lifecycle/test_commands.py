"""`pakt deployment`, on real processes."""

import json
import os
import shutil
import sys
from contextlib import closing

import pytest

from pakt import owner
from pakt.connection import Connection
from pakt.profile import Profile
from pakt.watching import Watcher
from pakt_host.home import Home
from pakt_proto.faults import Fault
from pakt_simulator.sandbox import Sandbox
from tests.attestation.test_pccs import AUTHORITY, private_pccs  # noqa: F401
from tests.kit import balanced
from tests.lifecycle.lifecycle_kit import GOVERNANCE, GOVERNORS, buy, deployment, refused, served_by

NEW = "ab" * 32


def trader_with_one_of_two_orders_used(sandbox):
    trader = sandbox.add_trader(balanced(rate_limit={"max_actions": 2}))
    assert buy(trader).signed
    return trader


def assert_same_key_and_usage(moved):
    assert owner.create_account(moved.account) == moved.profile.key_address
    [status] = moved.submit(buy(moved))["response"]["data"]["statuses"]
    assert "filled" in status
    assert "rate_limit" in buy(moved).violated


def witness_key(sandbox):
    return ["--witness-key", sandbox.attestor.ready["witness_key"]]


def test_a_new_deployments_profile_verifies_its_host(sandbox, tmp_path):
    home, profile = tmp_path / "home", tmp_path / "profile.json"
    create = ["create", "--dir", home, "--simulated", *witness_key(sandbox)]
    governance = ["--governance-key", *(each.address for each in GOVERNORS), "--threshold", 2]
    where = ["--attestor-key", sandbox.attestor.ready["attestor_key"], "--host", "127.0.0.1:1"]
    made = deployment(*create, *governance, "--delay-secs", 600, "--profile-out", profile, *where)
    host = sandbox.start_host("created", home=Home(home))
    pins = Profile.load(profile)
    with Connection(pins.changed(host=host.address), sandbox.clock) as connection:
        assert connection.deployment_id == pins.deployment_id == bytes.fromhex(made["deployment_id"])
        assert connection.enclave.quote.mrenclave.hex() == made["measurement"]
    assert (pins.governance.to_message(), pins.owner) == (GOVERNANCE.to_message(), None)

    seed = Home(home).seed_file
    sealed = seed.read_bytes()
    assert seed.stat().st_mode & 0o777 == 0o600
    assert "never overwritten" in refused(2, *create)
    assert seed.read_bytes() == sealed
    assert deployment("show", "--dir", home)["pins"] == made["pins"]


def test_bad_options_make_no_seed(sandbox, tmp_path):
    key, taken = GOVERNORS[0].address, tmp_path / "taken.json"
    taken.write_text("mine")
    profile = ["--attestor-key", sandbox.attestor.ready["attestor_key"], "--host", "127.0.0.1:1"]
    for options, cause in [
        (["--threshold", 1], "go together"),
        (["--governance-key", key, key, "--threshold", 2, "--delay-secs", 1], "distinct"),
        (["--governance-key", key, "--threshold", 2, "--delay-secs", 1], "threshold must be"),
        (["--governance-key", key, "--threshold", 1, "--delay-secs", 0], "delay_secs"),
        (["--witness-key", "02" + "00" * 32], "not a secp256k1 public key"),
        (["--profile-out", taken, *profile], "already exists"),
    ]:
        assert cause in refused(
            2, "create", "--dir", tmp_path, "--simulated", *witness_key(sandbox), *options
        )
        assert not Home(tmp_path).seed_file.exists()
    assert taken.read_text() == "mine"


@pytest.mark.parametrize("damage", ["file", "seed"])
def test_a_truncated_seed_is_named_and_never_overwritten(sandbox, tmp_path, damage):
    seed = Home(shutil.copytree(sandbox.home.directory, tmp_path / "home")).seed_file
    document = json.loads(seed.read_text())
    document["sealed_seed"] = document["sealed_seed"][:-2]
    damaged = seed.read_text()[:150] if damage == "file" else json.dumps(document)
    seed.write_text(damaged)
    assert "damaged" in refused(3, "show", "--dir", seed.parent)
    with pytest.raises(Fault, match="damaged"):
        sandbox.start_host("damaged", home=Home(seed.parent))
    new = ["--dir", seed.parent, "--simulated"]
    assert "never overwritten" in refused(2, "create", *new, *witness_key(sandbox))
    donor = ["--from-dir", sandbox.home.directory, "--witness", sandbox.attestor.address]
    assert "never overwritten" in refused(2, "handover", *new, *donor)
    assert seed.read_text() == damaged


def test_a_replica_made_through_files_serves_existing_accounts(sandbox, tmp_path):
    trader, replica = trader_with_one_of_two_orders_used(sandbox), Home(tmp_path / "replica")
    witness, grant = ["--witness", sandbox.attestor.address], tmp_path / "grant.json"
    offer = ["offer", "--dir", replica.directory, "--simulated", *witness]
    offer += ["--deployment-id", sandbox.connection.deployment_id.hex()]
    offer += ["--simulated-measurement", sandbox.pins.mrenclave[0].hex(), "--out"]
    donate = ["donate", "--dir", sandbox.home.directory, *witness, "--out", grant]
    accept = ["accept", "--dir", replica.directory, *witness]

    deployment(*offer, tmp_path / "stranger.json")
    assert "another authority" in refused(1, *donate, tmp_path / "stranger.json")
    shutil.copy(sandbox.home.platform_directory / "authority.json", replica.platform_directory)
    deployment(*offer, tmp_path / "offer.json")
    deployment(*donate, tmp_path / "offer.json")
    assert "takes the grant" in refused(2, *accept, tmp_path / "offer.json")
    grant.write_bytes(b"\xef\xbb\xbf" + grant.read_bytes().replace(b"\n", b"\r\n"))
    assert deployment(*accept, grant)["deployment_id"] == sandbox.connection.deployment_id.hex()
    assert not replica.offer_file.exists()

    assert_same_key_and_usage(served_by(sandbox.start_host("replica", home=replica), sandbox, trader))
    assert "rate_limit" in buy(trader).violated


def test_an_upgrade_from_draft_to_retirement(tmp_path):
    with Sandbox(tmp_path / "sandbox", governance=GOVERNANCE) as sandbox:
        upgraded = Home(tmp_path / "upgraded")
        old, draft = sandbox.pins.mrenclave[0].hex(), tmp_path / "upgrade.json"
        witness = ["--witness", sandbox.attestor.address]
        named = ["--deployment-id", sandbox.connection.deployment_id.hex()]

        def handover(measurement, directory=upgraded.directory):
            new = ["--dir", directory, "--simulated", "--simulated-measurement", measurement]
            return ["handover", "--from-dir", sandbox.home.directory, *new, *witness]

        def status():
            return deployment("upgrade", "status", *named, *witness, *witness_key(sandbox))

        deployment(
            "upgrade", "draft", *named, "--from-measurement", old, "--to-measurement", NEW, "--out", draft
        )
        first, second = (
            each.sign_typed_data(full_message=json.loads(draft.read_text())).signature.hex()
            for each in GOVERNORS[:2]
        )
        announce = ["upgrade", "announce", draft, *witness, "--signature"]
        assert "1 of the 2" in refused(3, *announce, first, first)
        assert "no such upgrade" in refused(1, *handover(NEW))

        deployment(*announce, first, second)
        with Connection(sandbox.pins, sandbox.clock) as connection:
            assert [each.approval.to_measurement.hex() for each in connection.enclave.pending_upgrades] == [
                NEW
            ]
        with closing(Watcher(sandbox.trader.profile, sandbox.clock)) as watcher:
            assert [NEW in each.message for each in watcher.poll() if each.kind == "upgrade"] == [True]
        assert [each["stage"] for each in status()["upgrades"]] == ["waiting"]
        assert "not usable for another" in refused(1, *handover(NEW))

        sandbox.clock.advance(600)
        assert "no such upgrade" in refused(1, *handover("cd" * 32))
        assert not upgraded.seed_file.exists()
        assert deployment(*handover(NEW))["measurement"] == NEW
        finish = ["upgrade", "finish", *witness, "--dir"]
        assert "name the new enclave's directory" in refused(2, *finish, sandbox.home.directory)
        trader = trader_with_one_of_two_orders_used(sandbox)
        assert deployment(*finish, upgraded.directory) == {"retired": [old]}
        after = status()
        assert (after["retired"], after["upgrades"][0]["stage"]) == ([old], "finished")

        with pytest.raises(Fault, match="measurement_retired"):
            buy(trader)
        with pytest.raises(Fault, match="retired by an upgrade"):
            Connection(sandbox.pins, sandbox.clock)
        assert "retired" in refused(1, *handover(old, tmp_path / "revived"))

        host = sandbox.start_host("upgraded", home=upgraded)
        with pytest.raises(Fault, match="not pinned"):
            served_by(host, sandbox, trader)
        assert_same_key_and_usage(served_by(host, sandbox, trader, mrenclave=[NEW]))


STAND_IN_LOADER = """
from pathlib import Path
from pakt_enclave.enclave import serve
from pakt_enclave.platform.simulated import SimulatedPlatform

class Production(SimulatedPlatform):
    environment = "sgx"
    def collateral(self):
        return ""

serve(Production(Path.cwd(), bytes(32)))
"""


def test_sgx_enclaves_get_their_collateral_from_a_pccs(sandbox, tmp_path, monkeypatch, private_pccs):  # noqa: F811
    """A script stands in for gramine-sgx, so this shows the commands' plumbing and nothing about SGX."""
    loader, build = tmp_path / "gramine-sgx", tmp_path / "build"
    loader.write_text(f"#!{sys.executable}{STAND_IN_LOADER}")
    loader.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    build.mkdir()
    (build / "authority.json").write_text(AUTHORITY.to_json())
    for name in ("pakt.manifest.sgx", "pakt.sig"):
        (build / name).touch()

    made = deployment("create", "--dir", tmp_path / "first", "--enclave-build", build, *witness_key(sandbox))
    assert made["pins"]["environment"] == "sgx" and "simulated_root" not in made["pins"]
    handover = ["handover", "--from-dir", tmp_path / "first", "--dir", tmp_path / "second"]
    handover += ["--witness", sandbox.attestor.address]
    assert "pass --enclave-build" in refused(2, *handover, "--simulated")
    assert "--pccs-url" in refused(2, *handover, "--enclave-build", build)
    pccs = ["--enclave-build", build, "--pccs-url", private_pccs.url]
    assert "certificate is not trusted" in refused(3, *handover, *pccs)
    pccs += ["--pccs-ca", private_pccs.certificate]
    assert deployment(*handover, *pccs) == made

    profile = tmp_path / "profile.json"
    places = ["--host", "127.0.0.1:1", "--attestor-key", made["pins"]["witness_key"]]
    deployment("show", "--dir", tmp_path / "first", "--profile-out", profile, *places, *pccs)
    assert json.loads(profile.read_text())["pccs_ca"] == str(private_pccs.certificate)


@pytest.mark.skipif(not shutil.which("gramine-direct"), reason="gramine-direct is not on PATH")
def test_a_replica_under_gramine(sandbox, tmp_path):
    trader, replica = trader_with_one_of_two_orders_used(sandbox), Home(tmp_path / "replica", gramine=True)
    donor = ["--from-dir", sandbox.home.directory, "--witness", sandbox.attestor.address]
    deployment("handover", "--dir", replica.directory, "--simulated", "--gramine", *donor)
    assert_same_key_and_usage(served_by(sandbox.start_host("gramine", home=replica), sandbox, trader))
