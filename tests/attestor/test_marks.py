"""What a mark proves and what it does not, on both databases, and the files that marks are kept in."""
# ruff: noqa: F401, F811 - fixtures are imported

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from pakt_attestor.witness import open_store, store
from pakt_attestor.witness.database import WHOLE_STORE
from pakt_attestor.witness.transfer import backup, move, restore
from pakt_host.marked_witness import MarkedWitness
from pakt_proto.marks import MAX_MARKS, KeptMarks
from pakt_proto.rpc import services, streams
from pakt_proto.rpc.client import Endpoint, dial_witness
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.mark_pb2 import Mark
from pakt_service.server import Server
from tests.attestor.witness_kit import START, FakeAccount, fault_of, new_location, postgres, world


def show(world, marks):
    """Returns the witness's epoch after it has seen them."""
    request = rpc.ReadAccountsRequest(deployment_id=world.deployment.id, marks=marks)
    return world.deployment.witness.ReadAccounts(request).epoch


def snapshot(world):
    """Returns what puts the store back as it is now, under whoever is using it."""
    database = world.stores[0].database
    with database.transaction() as sql:
        tables = {table: list(sql.dump(table)) for table in sql.tables()}

    def roll_back():
        with database.transaction(WHOLE_STORE) as sql:
            for table, rows in tables.items():
                sql.run(f"DELETE FROM {table}")
                sql.load(table, rows)

    return roll_back


def forgotten_disable(world):
    """Its marks, with a new witness on a store that lacks it."""
    roll_back = snapshot(world)
    marks = world.account.disable().marks
    roll_back()
    world.switch_to(world.location)
    return marks


def test_every_call_shows_marks_and_every_reply_has_them():
    for method in services.WITNESS.methods:
        assert "marks" in method.input_type.fields_by_name, method.name
        assert "marks" in method.output_type.fields_by_name, method.name


def test_a_mark_counts_on_a_stream_too(world, monkeypatch):
    monkeypatch.setattr(streams, "_CALLS_TO_OPEN", 0)
    marks = forgotten_disable(world)
    server = Server("127.0.0.1:0", {services.WITNESS: world.deployment.witness}, max_request_bytes=2**20)
    server.start()
    with closing(dial_witness(Endpoint(server.address), timeout_secs=100)) as witness:
        before, after = (
            witness.ReadAccounts(rpc.ReadAccountsRequest(deployment_id=world.deployment.id, marks=shown))
            for shown in ([], marks)
        )
        assert any(witness._streams._free)
    server.stop()
    assert before.epoch < after.epoch == after.marks[-1].epoch


def test_a_running_witness_misses_its_own_write(world, caplog):
    roll_back = snapshot(world)
    world.account.disable()
    roll_back()
    assert world.account.send(world.account.commit()) == "state_conflict"
    assert not world.account.read().active and world.deployment.status().epoch == world.clock()
    assert [record.levelno for record in caplog.records] == [logging.ERROR]


def test_later_writes_do_not_hide_a_lost_one_and_a_mark_counts_once(world):
    marks = forgotten_disable(world)
    for _ in range(5):
        world.account.step()
    assert show(world, marks) == world.clock() and not world.account.read().active
    world.clock.now += 1000
    assert show(world, marks) == world.clock() - 1000


def test_a_writer_counts_on_only_from_its_own_last_write(world):
    roll_back = snapshot(world)
    world.account.disable()
    roll_back()
    # As for a call that began just before the lost write ended.
    world.stores[0].log.latest = ()
    assert "stored nothing" in fault_of(world.account.step).message
    assert not world.account.read().active


def test_a_witness_resumed_from_a_snapshot_of_its_memory_does_not_catch_up(world):
    log, roll_back = world.stores[0].log, snapshot(world)
    memory = log.latest, list(log._idle)
    marks = world.account.disable().marks
    roll_back()
    log.latest, log._idle = memory
    world.clock.now += 61_000
    for _ in range(3):
        world.stores[0].touch()
    assert show(world, marks) > START


def test_a_mark_of_a_later_epoch_proves_a_rollback_even_if_the_clock_is_behind(world):
    roll_back = snapshot(world)
    world.clock.now += 5000
    second = show(world, forgotten_disable(world))
    marks = world.account.disable().marks
    roll_back()
    world.clock.now -= 5000
    world.switch_to(world.location)
    assert show(world, marks) == second + 1


def test_once_a_loss_is_known_nobody_is_served_in_the_old_epoch(world, monkeypatch):
    marks = forgotten_disable(world)
    with monkeypatch.context() as patch:
        patch.setattr(store, "begin_epoch", lambda sql, _: sql.run("SELECT 1 FROM no_such_table"))
        assert fault_of(show, world, marks).code == "unavailable"
        assert fault_of(world.account.step).code == "unavailable"
    assert not world.account.read().active


def test_only_the_witness_can_make_a_mark(world):
    [real] = world.account.disable().marks
    fields = {"epoch": real.epoch, "writer": real.writer, "number": real.number, "tag": real.tag}
    changes = [{"epoch": 2**64 - 1}, {"writer": bytes(16)}, {"number": real.number + 1}]
    assert show(world, [Mark(), *(Mark(**fields | change) for change in changes)]) == START
    assert "over the limit" in fault_of(show, world, [real] * (MAX_MARKS + 1)).message


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_move_and_a_restore_raise_no_alarm_and_a_move_keeps_the_proof(
    world, new_location, tmp_path, target
):
    lost = forgotten_disable(world)
    backup(world.stores[-1], tmp_path / "backup")
    held = world.account.disable().marks
    move(world.location, moved := new_location(target))
    world.switch_to(moved)
    assert show(world, held) == START < show(world, lost)

    world.clock.now += 1
    restore(tmp_path / "backup", restored := new_location(target), world.clock).close()
    world.clock.now += 1
    world.switch_to(restored)
    assert show(world, [*held, *lost]) == world.clock() - 1


def test_racing_witnesses_raise_no_alarm(world):
    kept = KeptMarks()
    witnesses = [MarkedWitness(world.witness(), kept) for _ in range(2)]
    accounts = [FakeAccount(world.deployment).activate() for _ in range(6)]

    def race(account):
        for turn in range(20):
            assert account.send(account.commit(), via=witnesses[turn % 2]) == "stored"

    with ThreadPoolExecutor(len(accounts)) as pool:
        list(pool.map(race, accounts))
    assert kept.latest and show(world, kept.latest) == START


def test_a_store_on_a_disk_without_room_is_not_ready(tmp_path, monkeypatch):
    with closing(open_store(tmp_path / "db")) as opened:
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
            assert "is full" in fault_of(opened.check).message
        opened.check()

        def overfill():
            with opened.database.transaction(WHOLE_STORE) as sql:
                sql.run("PRAGMA max_page_count = 1")
                sql.run("INSERT INTO deployments VALUES (?, ?)", b"", bytes(100_000))

        assert "full" in fault_of(overfill).message
        opened.touch()
        assert "is full" in fault_of(opened.check).message


def test_a_file_keeps_the_latest_mark_of_the_latest_writers(tmp_path):
    marks = [Mark(writer=bytes([n]), number=5) for n in range(MAX_MARKS + 1)]
    newer = Mark(writer=b"\1", number=6)
    with closing(KeptMarks(tmp_path / "marks")) as kept:
        kept.keep(marks)
        kept.keep([newer, Mark(writer=b"\2", number=4), Mark(writer=bytes(70_000))])
        assert KeptMarks(tmp_path / "marks").latest == (*marks[2:], newer)
    assert (tmp_path / "marks").stat().st_mode & 0o777 == 0o600


def test_a_damaged_or_unwritable_file_is_logged_and_stops_nothing(tmp_path, caplog):
    path, mark = tmp_path / "marks", Mark(epoch=1, writer=b"w", number=1)
    with closing(KeptMarks(path)) as kept:
        kept.keep([mark])
    whole = path.read_bytes()
    for index in range(len(whole)):
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :])
        assert KeptMarks(path).latest in ((), (mark,))
    assert "is damaged" in caplog.text
    with closing(KeptMarks(path / "below a file")) as kept:
        kept.keep([mark])
        assert kept.latest == (mark,) and "cannot keep" in caplog.text
