"""`pakt attestor` as a real process, and databases that fail under it."""
# ruff: noqa: F401, F811 - fixtures are imported

import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from coincurve import PublicKey

from pakt_proto.clock import wall_clock_ms
from pakt_proto.faults import Fault
from pakt_proto.rpc.client import Endpoint, Remote
from pakt_proto.v1 import witness_service_pb2
from tests.attestor.witness_kit import (
    FakeAccount,
    FakeDeployment,
    World,
    fault_of,
    new_location,
    outcome,
    postgres,
)

SERVICE = witness_service_pb2.DESCRIPTOR.services_by_name["WitnessService"]


class Attestor:
    def __init__(self, command):
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        line = self.process.stdout.readline()
        self.ready = json.loads(line) if line else {}
        self.witness = line and Remote(
            SERVICE, Endpoint(self.ready["address"]), peer="witness", timeout_secs=20
        )

    def account(self):
        key = PublicKey(bytes.fromhex(self.ready["witness_key"][2:]))
        return FakeAccount(FakeDeployment(self.witness, key, wall_clock_ms)).activate(wall_clock_ms() + 1)

    def end(self, with_signal=None):
        if with_signal:
            self.process.send_signal(with_signal)
        errors = self.process.communicate(timeout=20)[1]
        return self.process.returncode, errors


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments):
        started.append(
            Attestor([sys.executable, "-m", "pakt", "attestor", "--dir", tmp_path / "d", *arguments])
        )
        return started[-1]

    yield start
    for attestor in started:
        attestor.end(signal.SIGKILL)
        if attestor.witness:
            attestor.witness.close()


def test_keys_and_answers_outlive_the_process(start, tmp_path):
    first = start()
    assert set(first.ready) == {"address", "attestor_key", "witness_key"}
    account = first.account()
    released = account.step()
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "d").iterdir()} == {0o600}
    first.end(signal.SIGKILL)
    for stop in (signal.SIGTERM, signal.SIGINT):
        again = start()
        assert again.ready | {"address": ""} == first.ready | {"address": ""}
        account.deployment.witness = again.witness
        assert account.read(released.request_hash).record.answer == released.answer
        account.step()
        status, log = again.end(stop)
        assert (status, {json.loads(line)["level"] for line in log.splitlines()}) == (0, {"info"})

    key_file = tmp_path / "d/witness.key"
    whole = key_file.read_text()
    secret = json.loads(whole)["private_key"]
    for damaged in (whole[:40], whole.replace(secret, secret[:-1] + ("1" if secret[-1] == "0" else "0"))):
        key_file.write_text(damaged)
        status, errors = start().end()
        assert (status, errors.count("\n"), key_file.read_text()) == (2, 1, damaged)
        assert "witness.key is damaged" in errors
    key_file.unlink()
    assert "witness.key is missing" in start().end()[1]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_service_resumes_after_the_disk_refuses_writes(start, tmp_path):
    attestor = start()
    account = attestor.account()
    _, hard = limits = resource.prlimit(attestor.process.pid, resource.RLIMIT_FSIZE)
    full = (tmp_path / "d/witness.db-wal").stat().st_size
    resource.prlimit(attestor.process.pid, resource.RLIMIT_FSIZE, (full, hard))
    commit = account.commit(evidence=[os.urandom(500_000)])
    for _ in range(2):
        assert fault_of(account.send, commit).code == "recovery_required"
    assert account.read().sealed_state == account.chain[-1].sealed_state
    resource.prlimit(attestor.process.pid, resource.RLIMIT_FSIZE, limits)
    assert account.send(commit) == "stored"
    assert commit.answer.hex() not in attestor.end(signal.SIGTERM)[1]


def test_a_connection_lost_at_commit_leaves_the_fate_unknown(postgres):
    with (
        closing(World(postgres.new_url())) as world,
        psycopg.connect(world.location, autocommit=True) as admin,
    ):
        admin.execute(
            """CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid());
            PERFORM pg_sleep(5); RETURN NULL; END'"""
        )
        commit = world.account.commit()
        for when, code in (("DEFERRED", "recovery_required"), ("IMMEDIATE", "unavailable")):
            admin.execute(
                f"""CREATE CONSTRAINT TRIGGER t AFTER INSERT ON receipts DEFERRABLE INITIALLY {when}
                FOR EACH ROW EXECUTE FUNCTION hang_up()"""
            )
            assert fault_of(world.account.send, commit).code == code
            admin.execute("DROP TRIGGER t ON receipts")
        assert world.account.send(commit) == "stored"


def test_service_resumes_with_postgres(postgres):
    with closing(World(postgres.new_url())) as world:
        postgres.restart()
        world.account.step()
        postgres.stop()
        try:
            for call in (world.account.step, world.account.read, world.account.disable):
                assert fault_of(call).code == "unavailable"
        finally:
            postgres.start()
        world.account.step()


def test_a_cluster_loses_no_released_answer(start, postgres):
    url = postgres.new_url()
    attestors = [start("--store", url), start("--store", url)]
    account = attestors[0].account()
    released, done = [], []

    def race(witness):
        view = FakeAccount(account.deployment)
        view.id = account.id
        lookup = witness_service_pb2.ReadAccountsRequest(
            deployment_id=account.deployment.id, lookups=[{"account_id": account.id}]
        )
        while not done:
            try:
                state = witness.ReadAccounts(lookup).accounts[0].sealed_state
                last = view.commit(after=account.chain[0], sealed_state=state)
                last.sequence = int(state[:8]) if state[:8].isdigit() else 1
                commit = view.commit(after=last, sealed_state=b"%08d" % (last.sequence + 1) + os.urandom(8))
                if outcome(account.deployment.open(commit, via=witness)[0]) == "stored":
                    released.append(commit)
            except Fault as fault:
                assert fault.code in ("unavailable", "recovery_required")
                time.sleep(0.02)

    def await_progress():
        goal, deadline = len(released) + 20, time.monotonic() + 60
        while len(released) < goal:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with ThreadPoolExecutor(4) as pool:
        racers = [pool.submit(race, attestor.witness) for attestor in attestors * 2]
        try:
            await_progress()
            postgres.restart()
            await_progress()
            attestors[1].end(signal.SIGKILL)
            await_progress()
        finally:
            done.append(True)
    for racer in racers:
        racer.result()
    assert len({commit.sequence for commit in released}) == len(released)
    for commit in released:
        assert account.read(commit.request_hash).record.answer == commit.answer
