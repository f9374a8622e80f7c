"""Opening, backup, restore, move and archive."""
# ruff: noqa: F401, F811 - fixtures are imported

import io
import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from pakt_attestor.ethereum.plans import Plans, Request
from pakt_attestor.witness import archiving, open_store, schema, transfer
from pakt_attestor.witness.archiving import archive
from pakt_attestor.witness.database import WHOLE_STORE
from pakt_attestor.witness.store import Store, connect
from pakt_attestor.witness.transfer import backup, move, restore
from pakt_proto.archive import read_archive
from pakt_proto.limits import NEVER
from pakt_proto.v1.ethereum_pb2 import GatewayPlan
from tests.attestor.witness_kit import (
    DELAY_MS,
    NEW,
    OLD,
    START,
    FakeAccount,
    World,
    fault_of,
    new_location,
    postgres,
    world,
)

each_target = pytest.mark.parametrize("target", ["sqlite", "postgres"])
RELEASED_STORE = Path(__file__).parents[1] / "stored/v1/attestor/witness.db"


def contents(location):
    with closing(connect(location, "read")) as database, database.transaction() as sql:
        return {table: set(sql.dump(table)) for table in sql.tables() - {"pakt_store"}}


def fill_every_table(world):
    world.account.annotate(
        world.account.step(evidence=[b"\\marks\0\n"], signature_expires_ms=NEVER), event="open"
    )
    FakeAccount(world.deployment).disable()
    world.deployment.open(measurement=b"x" * 32)
    world.deployment.announce(b"x" * 32, OLD)
    world.clock.now += DELAY_MS
    world.account.step()
    with world.stores[0].write(world.deployment.id) as scope:
        scope.sql.run("INSERT INTO feed_floors VALUES (?, 0)", scope.deployment)
    plans, request = Plans(world.stores[0]), Request(bytes(20), bytes(16), b"terms")
    plans.claim(request, world.clock.now)
    plans.complete(request, GatewayPlan(order_id="order"), b"calldata")
    assert [table for table, rows in contents(world.location).items() if not rows] == []


def pages_in(data):
    return list(read_archive(io.BytesIO(data))[1])


@each_target
def test_witnesses_that_start_together_agree_on_the_epoch(new_location, target):
    for _ in range(5):
        location = new_location(target)
        with ThreadPoolExecutor(4) as pool:
            stores = list(pool.map(lambda n, at=location: open_store(at, lambda: START + n), range(4)))
        assert len({store.epoch() for store in stores}) == 1
        for store in stores:
            store.close()


def test_a_new_store_waits_for_a_rival_that_holds_its_file(tmp_path):
    with (
        closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as rival,
        ThreadPoolExecutor(1) as pool,
    ):
        rival.execute("BEGIN IMMEDIATE")
        opening = pool.submit(open_store, tmp_path / "db", lambda: START)
        with pytest.raises(TimeoutError):
            opening.result(0.2)
        rival.execute("ROLLBACK")
        with closing(opening.result()) as store:
            assert store.epoch() == START


def test_migrations_run_once_and_a_newer_schema_is_refused(world, monkeypatch, tmp_path, new_location):
    backup(world.stores[0], tmp_path / "old")
    with monkeypatch.context() as patch:
        patch.setattr(
            schema, "MIGRATIONS", [*schema.MIGRATIONS, ["ALTER TABLE accounts ADD COLUMN x BIGINT"]]
        )
        world.switch_to(world.location)
        world.switch_to(world.location)
        world.account.step()
        with (
            closing(restore(tmp_path / "old", ":memory:")) as store,
            store.read(world.deployment.id) as scope,
        ):
            assert scope.sql.run("SELECT x FROM accounts") == [(None,)]
    assert "use a newer pakt" in fault_of(open_store, world.location).message
    assert "newer pakt" in fault_of(world.account.step).message


@each_target
@pytest.mark.parametrize("way", ["move", "restore"])
def test_a_released_store_or_its_backup_is_migrated_whole(tmp_path, new_location, target, way):
    old, location = shutil.copy(RELEASED_STORE, tmp_path), new_location(target)
    before = contents(old)
    if way == "move":
        epoch = move(old, location)
    else:
        with closing(Store(connect(old, "read"))) as store:
            epoch = backup(store, tmp_path / "backup")
        restore(tmp_path / "backup", location, lambda: START * 2).close()
    with closing(open_store(location)) as store:
        store.check()
        assert store.epoch() == (epoch if way == "move" else START * 2)
        after = contents(location)
        for table, rows in before.items():
            # New columns come last.
            assert {new[: len(row)] for row in rows for new in after[table]} == rows, table
        [archived] = archive(store, tmp_path / "archives", START * 2)
    assert sum(len(page.records) for page in pages_in(archived.path.read_bytes())) == len(before["receipts"])


def test_what_is_not_a_store_is_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("not a database, " * 20)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE cats (name)")
    for name, cause in (("text", "not a database"), ("other", "already holds data")):
        before = (tmp_path / name).read_bytes()
        fault = fault_of(open_store, tmp_path / name)
        assert fault.code == "invalid_request" and cause in fault.message and name in fault.message
        assert (tmp_path / name).read_bytes() == before
    for url in ("mysql://u:secret@127.0.0.1/x", "postgresql://u:secret@127.0.0.1/x?nonsense"):
        assert "secret" not in fault_of(open_store, url).message


@each_target
def test_restore_starts_an_epoch_in_which_owners_sign_again(world, tmp_path, new_location, target):
    fill_every_table(world)
    account, file, location = world.account, tmp_path / "backup", new_location(target)
    ahead = FakeAccount(world.deployment).activate(world.clock() + 5000)
    assert backup(world.stores[0], file) == START
    saved = file.read_bytes()
    assert contents(file) == contents(world.location)
    assert file.stat().st_mode & 0o777 == 0o600
    assert "is a backup" in fault_of(open_store, file).message
    assert "is a backup" in fault_of(move, file, location).message
    assert "never overwritten" in fault_of(backup, world.stores[0], file).message
    assert "never overwritten" in fault_of(restore, file, world.location).message
    world.clock.now += 10
    withheld = account.activation()
    restore(file, location, world.clock).close()
    assert file.read_bytes() == saved
    world.switch_to(location)
    assert world.deployment.epoch == world.clock()
    assert not account.read().active and not ahead.read().active
    assert ahead.send(ahead.commit()) == account.send(withheld) == "pakt_not_active"
    assert "epoch" in world.deployment.open(account.commit())[0].fault.message
    assert account.send(account.chain[-1]) == "replayed"
    world.clock.now += 1
    assert account.send(account.activation(), epoch=START) == "state_conflict"
    account.activate().step()
    FakeAccount(world.deployment).activate()


def test_the_epoch_rises_even_if_the_clock_does_not(tmp_path):
    store = open_store(":memory:", lambda: START)
    for n in (1, 2):
        with closing(store):
            backup(store, tmp_path / str(n))
        store = restore(tmp_path / str(n), ":memory:", lambda: START - 5)
        assert store.epoch() == START + n
    store.close()
    (tmp_path / "cut").write_bytes((tmp_path / "1").read_bytes()[:-5000])
    assert fault_of(restore, tmp_path / "cut", tmp_path / "new").code == "invalid_request"
    assert not (tmp_path / "new").exists()


@each_target
def test_a_move_keeps_everything_and_fences_the_source(world, new_location, target):
    fill_every_table(world)
    location = new_location(target)
    assert "never overwritten" in fault_of(move, world.location, world.location).message
    assert "would be lost" in fault_of(move, world.location, ":memory:").message
    world.account.step()
    assert move(world.location, location) == move(world.location, location) == START
    assert contents(location) == contents(world.location)
    for call in (world.account.step, world.account.disable, world.account.read, world.deployment.register):
        assert "has been moved" in fault_of(call).message
    assert "has been moved" in fault_of(open_store, world.location).message
    assert fault_of(move, world.location, new_location(target)).code == "invalid_request"
    world.switch_to(location)
    world.account.step()
    FakeAccount(world.deployment).activate()
    move(location, new_location("sqlite"))
    assert "already been moved" in fault_of(move, world.location, location).message


@pytest.mark.parametrize("failing", ["role = ?, move_id = ?", "role = ?"])
def test_an_interrupted_move_leaves_at_most_one_store_serving(world, new_location, monkeypatch, failing):
    location = new_location("sqlite")
    with monkeypatch.context() as patch:
        for store in (world.stores[0], memory := open_store(":memory:")):
            with store.database.transaction() as sql:
                kind = type(sql)

            def run(self, statement, *parameters, real=kind.run):
                if statement == f"UPDATE pakt_store SET {failing}":
                    raise KeyboardInterrupt
                return real(self, statement, *parameters)

            patch.setattr(kind, "run", run)
        memory.close()
        with pytest.raises(KeyboardInterrupt):
            move(world.location, location)
    assert "unfinished move" in fault_of(open_store, location).message
    if "move_id" in failing:
        world.account.step()
        assert "stale copy" in fault_of(move, world.location, location).message
    else:
        assert "has been moved" in fault_of(world.account.step).message
        move(world.location, location)
        world.switch_to(location)
        world.account.step()


def test_archived_requests_cannot_be_signed_twice(world, tmp_path):
    account = world.account
    old = account.step(evidence=[b"old", b"shared"])
    account.annotate(old, event="open")
    expected = account.page(with_evidence=True)
    expected.ClearField("head")
    world.clock.now += 10
    account.step(evidence=[b"shared", b"new"])
    [file] = archive(world.stores[0], tmp_path / "out", world.clock())
    assert (file.written, file.dropped, file.path.stat().st_mode & 0o777) == (2, 2, 0o600)
    data = file.path.read_bytes()
    assert read_archive(io.BytesIO(data))[0] == world.deployment.message
    assert pages_in(data) == [expected]
    for damaged in [data[:cut] for cut in range(len(data))] + [
        data + b"x",
        data.replace(b"/1\0", b"/2\0", 1),
    ]:
        assert fault_of(pages_in, damaged).code == "invalid_request"

    assert account.send(account.commit(request_hash=old.request_hash)) == "receipt_archived"
    assert fault_of(account.annotate, old, event="close").code == "receipt_archived"
    stored = account.read(old.request_hash)
    assert stored.archived and stored.active and stored.activation.token and not stored.HasField("record")
    for selection in ({}, {"start": 1}, {"newest_first": True}):
        page = account.page(**selection)
        assert ([record.answer for record in page.records], page.next) == ([account.chain[2].answer], 0)
    assert {row[2] for row in contents(world.location)["evidence"]} == {b"shared", b"new"}
    assert archive(world.stores[0], tmp_path / "out", world.clock()) == []

    account.activate()
    [file] = archive(world.stores[0], tmp_path / "out", world.clock() + 1)
    assert [record.answer for record in pages_in(file.path.read_bytes())[0].records] == [
        c.answer for c in account.chain[2:]
    ]
    held = contents(world.location)
    assert ([row[1] for row in held["receipts"]], held["evidence"], held["annotations"]) == (
        [4],
        set(),
        set(),
    )
    assert not account.page().records and account.head().sequence == 4
    account.step()


def test_an_archive_that_cannot_be_written_drops_nothing(world, tmp_path, monkeypatch):
    world.account.step(evidence=[b"marks"])
    before = contents(world.location)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(archiving, "sync_directory", lambda _: None)
    monkeypatch.setattr("os.fsync", fail)
    assert "No space" in fault_of(archive, world.stores[0], tmp_path / "out", START * 2).message
    assert contents(world.location) == before and not list((tmp_path / "out").iterdir())


def test_an_archive_loses_nothing_that_arrives_meanwhile(world, tmp_path, monkeypatch):
    annotated = FakeAccount(world.deployment).activate()
    late = annotated.step()
    world.account.step(evidence=[b"cited again", b"old"])
    store, write, pending = (
        world.stores[0],
        world.stores[0].write,
        {
            False: lambda: annotated.annotate(late, event="late"),
            True: lambda: world.account.step(evidence=[b"cited again"]),
        },
    )

    def write_after_a_rival(deployment, *, exclusive=False):
        pending.pop(exclusive, lambda: None)()
        return write(deployment, exclusive=exclusive)

    monkeypatch.setattr(store, "write", write_after_a_rival)
    [file] = archive(store, tmp_path, world.clock() + 1)
    assert (file.written, file.dropped, pending) == (4, 2, {})
    assert annotated.page().records[1].annotations[0].event == "late"
    assert [row[2] for row in contents(world.location)["evidence"]] == [b"cited again"]


def test_the_commands(tmp_path, monkeypatch):
    def pakt(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "pakt", "store", *arguments, "--json"], capture_output=True, cwd=tmp_path
        )
        assert (done.returncode, done.stderr) == (status, b"")
        return json.loads(done.stdout)

    monkeypatch.setattr("tests.attestor.witness_kit.START", 1_000_000)
    World(tmp_path / "a.db").close()
    assert pakt("backup", "a.db", "saved")["epoch"] == pakt("move", "a.db", "b.db")["epoch"] == 1_000_000
    assert pakt("restore", "saved", "c.db")["epoch"] > 1_000_000
    assert pakt("archive", "b.db", "old", "--older-than-days", "30")["archives"][0]["written"] == 1
    assert "not a backup" in pakt("restore", "b.db", "d.db", status=2)["error"]["message"]
    assert "no such file" in pakt("backup", "typo.db", "again", status=2)["error"]["message"]
    assert {path.name for path in tmp_path.iterdir() if "-" not in path.name} == {
        "a.db",
        "b.db",
        "c.db",
        "saved",
        "old",
    }
