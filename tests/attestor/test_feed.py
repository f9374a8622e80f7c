"""The witness's directory of accounts and feed of decisions, on both databases."""
# ruff: noqa: F401, F811 - fixtures are imported

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from pakt_attestor.keys import load_key
from pakt_attestor.witness import WitnessService, feed, feed_log, open_store
from pakt_attestor.witness.archiving import archive
from pakt_attestor.witness.transfer import backup, move, restore
from pakt_proto import identity
from pakt_proto.faults import Fault
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.deployment_pb2 import Deployment
from pakt_proto.v1.fleet_pb2 import AccountFilter, AccountState
from tests.attestor.witness_kit import (
    FakeAccount,
    FakeDeployment,
    World,
    fault_of,
    new_location,
    postgres,
    world,
)

EVERYBODY = AccountFilter(all_accounts=True)
RELEASED = Path(__file__).parents[1] / "stored/v1/attestor"


def page(deployment, cursor="", filter=EVERYBODY, via=None, **fields):
    request = rpc.ReadFeedRequest(deployment_id=deployment.id, filter=filter, cursor=cursor, **fields)
    return (via or deployment.witness).ReadFeed(request)


def drain(deployment, cursor="", **fields):
    """The answers after the cursor, and the next cursor."""
    answers = []
    while True:
        read = page(deployment, cursor, **fields)
        answers += [entry.answer for entry in read.entries]
        cursor = read.next_cursor
        if read.caught_up:
            return answers, cursor


def answers_of(*commits):
    return [commit.answer for commit in commits]


def listed(witness, deployment_id, filter=EVERYBODY, limit=0):
    request = rpc.ReadDirectoryRequest(deployment_id=deployment_id, filter=filter, limit=limit)
    while True:
        read = witness.ReadDirectory(request)
        yield from read.accounts
        if not read.next_cursor:
            return
        request.cursor = read.next_cursor


def named(deployment, label):
    account = FakeAccount(deployment)
    account.message.label = label
    account.id = identity.account_id(deployment.id, account.message)
    return account.activate()


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_each_decision_comes_once_wherever_a_page_or_a_search_ends(world, monkeypatch, limit):
    monkeypatch.setattr(feed, "_SCAN_ROWS", 2)
    monkeypatch.setattr(feed, "_SCAN_ENTRIES", 3)
    deployment, first = world.deployment, world.account
    second = named(deployment, "b")
    stranger = named(FakeDeployment(deployment.witness, deployment.witness_key, world.clock), "a")
    batch = [first.commit(), second.commit()]
    batch.append(first.commit(after=batch[0]))
    assert deployment.outcomes(*batch, batch[0], first.commit()) == [
        *["stored"] * 3,
        "replayed",
        "state_conflict",
    ]
    stranger.step()
    last = second.commit(after=batch[1])
    second.send(last)
    expected = answers_of(first.chain[0], second.chain[0], *batch, last)
    assert drain(deployment, limit=limit)[0] == expected
    for index, entry in enumerate(page(deployment).entries, 1):
        assert drain(deployment, entry.cursor, limit=limit)[0] == expected[index:]


def test_both_lists_hold_only_what_the_filter_covers(world):
    deployment = world.deployment
    accounts = [named(deployment, label) for label in ("acme/1", "acme/\0é", "acme", "bolt/acme/")]
    named(FakeDeployment(deployment.witness, deployment.witness_key, world.clock), "acme/elsewhere")
    for wanted, covered in [
        (AccountFilter(), []),
        (AccountFilter(label_prefixes=["acme/"]), accounts[:2]),
        (AccountFilter(label_prefixes=["%", "_"]), []),
        (AccountFilter(account_ids=[accounts[3].id, bytes(32)]), accounts[3:]),
        (AccountFilter(owners=[accounts[2].message.owner], account_ids=[accounts[3].id]), accounts[2:]),
    ]:
        assert drain(deployment, filter=wanted)[0] == [each.chain[0].answer for each in covered]
        found = listed(deployment.witness, deployment.id, wanted, limit=1)
        assert [each.account for each in found] == [each.message for each in covered]


def test_a_cursor_is_good_only_for_its_own_list(world):
    deployment = world.deployment
    other = FakeDeployment(deployment.witness, deployment.witness_key, world.clock)
    cursor = drain(deployment)[1]
    for wrong in (drain(other)[1], cursor[:-4], "é", "x"):
        assert "not one from this deployment's feed" in fault_of(page, deployment, wrong).message
    request = rpc.ReadDirectoryRequest(deployment_id=deployment.id, cursor=cursor)
    assert fault_of(deployment.witness.ReadDirectory, request).code == "invalid_request"


def test_a_commit_that_ends_after_a_later_one_is_not_skipped(new_location, monkeypatch):
    with closing(World(new_location("postgres"))) as world, ThreadPoolExecutor(1) as pool:
        slow, quick = world.account, named(world.deployment, "quick")
        cursor, reader = drain(world.deployment)[1], world.witness()
        drawn, release, append = threading.Event(), threading.Event(), feed_log.append

        def append_and_stall(*arguments):
            append(*arguments)
            if not drawn.is_set():
                drawn.set()
                release.wait(20)

        monkeypatch.setattr(feed_log, "append", append_and_stall)
        monkeypatch.setattr(feed_log, "_PATIENCE_SECS", 0.05)
        stalled = pool.submit(slow.step)
        drawn.wait(20)
        try:
            later = quick.step()
            assert fault_of(page, world.deployment, cursor, via=reader).code == "overloaded"
        finally:
            release.set()
        expected = answers_of(stalled.result(), later)
        assert drain(world.deployment, cursor, via=reader)[0] == expected


def test_a_follower_of_racing_writers_sees_what_a_later_reader_sees(world):
    accounts = [named(world.deployment, str(number)) for number in range(6)]
    witnesses, seen, cursor = [world.deployment.witness, world.witness()], [], ""

    def write(number):
        for _ in range(25):
            assert accounts[number].send(accounts[number].commit(), via=witnesses[number % 2]) == "stored"

    with ThreadPoolExecutor(6) as pool:
        writing = [pool.submit(write, number) for number in range(6)]
        while not all(each.done() for each in writing):
            witnesses.append(witnesses[-2])
            try:
                read = page(world.deployment, cursor, via=witnesses[-1])
            except Fault as fault:
                assert fault.code == "overloaded"
                continue
            seen += [entry.answer for entry in read.entries]
            cursor = read.next_cursor
    seen += drain(world.deployment, cursor)[0]
    assert seen == drain(world.deployment)[0] and len(seen) == 1 + 6 * 26
    for account in accounts:
        own = answers_of(*account.chain)
        assert [answer for answer in seen if answer in own] == own


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_cursor_outlasts_a_move_and_a_restore(world, tmp_path, new_location, target):
    deployment, account = world.deployment, world.account
    early = drain(deployment)[1]
    before_move = account.step()
    move(world.location, moved := new_location(target))
    world.switch_to(moved)
    kept = [before_move, account.step()]
    assert drain(deployment, early)[0] == answers_of(*kept) and not page(deployment, early).restored

    backup(world.stores[-1], tmp_path / "backup")
    account.step()
    account.step()
    late = drain(deployment, early)[1]
    # The clock stands still, so the second restore repeats the first one's epoch.
    for _ in range(2):
        restore(tmp_path / "backup", restored := new_location(target), world.clock).close()
        world.switch_to(restored)
        del account.chain[3:]
        new = [account.activate().chain[-1], account.step(), account.step()]
        assert page(deployment, late).restored
        assert drain(deployment, early)[0] == answers_of(*kept, *new)
        answers, late = drain(deployment, late)
        assert answers == answers_of(*new) and not page(deployment, late).restored


def test_an_archive_outdates_only_the_cursors_before_what_it_took(world, tmp_path, new_location):
    deployment, account = world.deployment, world.account
    too_old = drain(deployment)[1]
    account.step()
    just_in_time = drain(deployment)[1]
    world.clock.now += 1000
    kept = account.step()
    archive(world.stores[0], tmp_path / "first", world.clock.now)
    for wanted in (AccountFilter(), EVERYBODY):
        fault = fault_of(page, deployment, too_old, wanted)
        assert fault.code == "receipt_archived" and "the cursor is too old" in fault.message
    assert drain(deployment)[0] == answers_of(kept)
    answers, latest = drain(deployment, just_in_time)
    assert answers == answers_of(kept)

    # Positions go on rising in a store that was emptied, and then copied.
    archive(world.stores[0], tmp_path / "second", world.clock.now + 1)
    move(world.location, moved := new_location("postgres"))
    world.switch_to(moved)
    assert drain(deployment)[0] == []
    after = account.step()
    assert drain(deployment, latest)[0] == answers_of(after)
    assert [each.sequence for each in listed(deployment.witness, deployment.id)] == [4]


def test_from_now_skips_the_past(world):
    read = page(world.deployment, from_now=True)
    assert not read.entries and read.caught_up
    step = world.account.step()
    assert drain(world.deployment, read.next_cursor, from_now=True)[0] == answers_of(step)


@pytest.mark.parametrize("dated", [False, True], ids=["token", "release 0.1.0's"])
def test_a_disable_is_told_from_a_new_epoch(world, tmp_path, dated):
    deployment = world.deployment
    disabled, _ = (FakeAccount(deployment).activate(world.clock.now if dated else None) for _ in range(2))
    disabled.disable()

    def states():
        return [AccountState.Name(each.state)[14:] for each in listed(deployment.witness, deployment.id)][1:]

    assert states() == ["DISABLED", "ACTIVE"]
    backup(world.stores[0], tmp_path / "backup")
    world.clock.now += 1000
    restore(tmp_path / "backup", tmp_path / "restored", world.clock).close()
    world.switch_to(tmp_path / "restored")
    assert states() == ["DISABLED", "VOIDED"]


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_released_stores_accounts_are_listed(tmp_path, new_location, target):
    move(shutil.copy(RELEASED / "witness.db", tmp_path), location := new_location(target))
    key = load_key(Path(shutil.copy(RELEASED / "witness.key", tmp_path)), create=False)
    with closing(open_store(location)) as store:
        witness = WitnessService(key, store)
        [deployment_id] = (
            identity.deployment_id(Deployment.FromString(each)) for each in store.deployments()
        )
        with store.read(deployment_id) as scope:
            activated = {row[0] for row in scope.sql.run("SELECT id FROM accounts WHERE sequence > 0")}
        summaries = list(listed(witness, deployment_id))
        assert {each.account_id for each in summaries} == activated and activated
        for summary in summaries:
            lookup = rpc.AccountLookup(account_id=summary.account_id, with_activation=True)
            request = rpc.ReadAccountsRequest(deployment_id=deployment_id, lookups=[lookup])
            [stored] = witness.ReadAccounts(request).accounts
            assert (summary.account, summary.pakt_root) == (
                stored.activation.account,
                stored.activation.pakt_root,
            )
        assert not witness.ReadFeed(
            rpc.ReadFeedRequest(deployment_id=deployment_id, filter=EVERYBODY)
        ).entries
