"""A disk that fills, for which a limit on the child's file size stands in, and a sealed seed cut short."""

import json
import resource
import shutil
import sys

import pytest

from pakt import Fault
from pakt_host.home import Home
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from tests.crashes.load import Load
from tests.kit import run_pakt
from tests.trading.actions import ask, ioc, order, signed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
BUY = order(ioc())


def limit_files(party, size=resource.RLIM_INFINITY):
    """Writes beyond this offset fail, in that process alone."""
    assert party.process.pid > 1 and party.process.poll() is None
    resource.prlimit(party.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def pakt_with_room(size):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    return sys.executable, "-B", "-c", f"{limit}; from pakt.cli import main; main()"


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("then_killed", [False, True])
def test_the_witness_fills_its_disk_under_load(sandbox, then_killed):
    load, witness = Load(sandbox, seed=3), sandbox.attestor
    with load:
        load.wait_for("answers", 8)
        # No multiple of a page, so the last write is torn.
        limit_files(witness, (sandbox.directory / "attestor/witness.db-wal").stat().st_size + 50_001)
        load.wait_for("recovery_required", 8)
        if then_killed:
            witness.kill()
            witness.start()
        else:
            limit_files(witness)
        load.wait_for("answers", 20)
    load.audit()


def test_a_full_witness_replays_but_signs_and_acknowledges_nothing(sandbox):
    trader = sandbox.add_trader("balanced")
    answered, unanswered = trader.action(BUY), trader.action(BUY, lifetime_ms=120_000)
    answer = signed(trader.propose(answered))
    limit_files(sandbox.attestor, 0)
    try:
        with pytest.raises(Fault, match=r"recovery_required: .*disk"):
            trader.propose(unanswered)
        with pytest.raises(Fault, match="disk"):
            trader.disable()
        assert trader.propose(answered) == answer
        assert len(list(trader.account.receipts())) == 2
    finally:
        limit_files(sandbox.attestor)
    assert signed(trader.propose(unanswered)).receipt_id.startswith("3-")
    trader.disable()


def test_a_host_needs_no_disk(sandbox):
    limit_files(sandbox.host, 0)
    try:
        signed(ask(sandbox.add_trader("balanced"), BUY))
    finally:
        limit_files(sandbox.host)


@pytest.mark.parametrize("room", [10, 100])
def test_creating_a_deployment_on_a_full_disk_leaves_no_half_of_a_secret(sandbox, tmp_path, room):
    arguments = ("--json", "deployment", "create", "--dir", tmp_path, "--simulated")
    arguments += ("--witness-key", sandbox.pins.witness_key.hex())
    failed = run_pakt(*arguments, command=pakt_with_room(room))
    assert failed.returncode and "File too large" in failed.json["error"]["message"]
    assert failed.json["error"]["code"] != "internal" and str(tmp_path) in failed.json["error"]["message"]
    assert [path.name for path in contents(tmp_path)] == ["sealing-secret.v1"] * (room >= 32)
    assert run_pakt(*arguments).returncode == 0


def shorten_sealed_bytes(text):
    document = json.loads(text)
    return json.dumps(document | {"sealed_seed": document["sealed_seed"][:-2]}).encode()


@pytest.mark.parametrize(
    ("name", "cut", "says"),
    [
        ("sealed-seed.json", lambda text: text[: len(text) // 2], "is damaged"),
        ("sealed-seed.json", shorten_sealed_bytes, "the sealed seed does not open"),
        ("simulated-platform/sealing-secret.v1", lambda secret: secret[:-1], "sealing-secret.v1"),
    ],
)
def test_a_truncated_seed_is_named_and_never_overwritten(sandbox, tmp_path, name, cut, says):
    directory = shutil.copytree(sandbox.home.directory, tmp_path / "host")
    whole = (directory / name).read_bytes()
    (directory / name).write_bytes(cut(whole))
    before = contents(directory)
    started = run_pakt("host", "--dir", directory, "--attestor", sandbox.attestor.address)
    assert started.returncode == 3 and says in started.stderr and started.stderr.count("\n") == 1
    with pytest.raises(Fault, match="never overwritten"):
        Home(directory).create(DeploymentConfig(witness_key=sandbox.pins.witness_key))
    assert contents(directory) == before

    (directory / name).write_bytes(whole)
    with Home(directory).opened() as (_, opened):
        assert opened.deployment == sandbox.connection.enclave.deployment


def test_a_seed_file_cut_anywhere_is_refused(sandbox, tmp_path):
    whole, home = sandbox.home.seed_file.read_bytes().rstrip(), Home(tmp_path)
    for length in range(len(whole)):
        home.seed_file.write_bytes(whole[:length])
        with pytest.raises(Fault, match=r"sealed-seed\.json is damaged"):
            home.load()
