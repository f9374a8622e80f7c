"""What a witness must do, on every kind of store."""
# ruff: noqa: F401, F811 - fixtures are imported

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from coincurve import PrivateKey
from coincurve.utils import GROUP_ORDER_INT

from pakt_attestor.witness.database import WHOLE_STORE
from pakt_attestor.witness.epochs import begin_epoch
from pakt_attestor.witness.transfer import backup, restore
from pakt_proto.commits import Commit
from pakt_proto.governance import NOT_STARTED_MS
from pakt_proto.limits import CLOCK_TOLERANCE_MS, MAX_BATCH, MAX_LOOKUPS, NEVER
from pakt_proto.v1 import witness_service_pb2 as rpc
from tests.attestor.witness_kit import (
    DELAY_MS,
    NEW,
    OLD,
    OTHER,
    START,
    FakeAccount,
    FakeDeployment,
    fault_of,
    new_location,
    outcome,
    postgres,
    world,
)


def sequences(page):
    return [int(record.receipt_id.split("-")[0]) for record in page.records]


@pytest.mark.parametrize("world", ["memory", "sqlite", "postgres"], indirect=True)
def test_a_commit_is_stored_and_then_opened(world):
    commit = world.account.commit()
    [result] = world.deployment.open(commit)
    assert result == rpc.CommitResult(answer=commit.answer, sealed_state=commit.sealed_state)
    stored = world.account.read(commit.request_hash)
    assert (stored.sealed_state, stored.active, stored.archived) == (commit.sealed_state, True, False)
    assert (stored.record.answer, stored.record.inputs) == (commit.answer, commit.inputs)
    assert stored.record.receipt_id == f"2-{commit.receipt_hash[:16].hex()}"
    assert stored.activation.token == world.account.chain[0].token
    assert not world.account.read(bytes(32)).HasField("record")
    assert FakeAccount(world.deployment).read(commit.request_hash) == rpc.StoredAccount()


def test_a_stored_request_gets_its_answer_whatever_else_is_wrong(world):
    first = world.account.step()
    world.account.disable()
    world.deployment.announce(OLD, NEW)
    world.clock.now += DELAY_MS
    world.deployment.open(measurement=NEW)
    world.switch_to(world.location)
    retry = Commit(account_id=first.account_id, request_hash=first.request_hash, answer=b"another")
    assert world.deployment.open(retry, epoch=7) == [rpc.CommitResult(answer=first.answer, replayed=True)]
    assert world.deployment.epoch == START


def test_each_check_rejects_and_leaves_no_trace(world, caplog):
    caplog.set_level("DEBUG")
    account, now = world.account, world.clock()
    for code, changes in [
        ("state_conflict", {"starting_state_hash": bytes(32)}),
        ("state_conflict", {"sequence": 1}),
        ("state_conflict", {"sequence": 3}),
        ("state_conflict", {"sequence": NEVER}),
        ("state_conflict", {"account_id": os.urandom(5000)}),
        ("pakt_not_active", {"activation_ms": START}),
        ("pakt_not_active", {"is_activation": True}),
        ("pakt_not_active", {"is_activation": True, "token": account.chain[0].token}),
        ("clock_skew", {"time_ms": now + CLOCK_TOLERANCE_MS + 1}),
        ("clock_skew", {"time_ms": now - CLOCK_TOLERANCE_MS - 1}),
        ("clock_skew", {"time_ms": NEVER}),
        ("invalid_request", {"activation_ms": NEVER}),
        ("invalid_request", {"request_hash": os.urandom(5000)}),
        ("invalid_request", {"sealed_state": b""}),
    ]:
        commit = account.commit(**changes)
        assert account.send(commit) == code, changes
        assert not account.read(commit.request_hash).HasField("record")
        assert commit.answer.hex() not in caplog.text
    assert account.send(account.commit(), epoch=START + 1) == "state_conflict"
    assert world.deployment.outcomes(account.commit(inputs=b"\xff"), evidence=[]) == ["invalid_request"]
    assert world.deployment.outcomes(account.commit(evidence=[b"e"]), evidence=[]) == ["invalid_request"]
    assert account.head().sequence == 1
    account.step(time_ms=now - CLOCK_TOLERANCE_MS)
    account.step(time_ms=now + CLOCK_TOLERANCE_MS)


def test_commits_in_one_batch_see_each_other(world):
    account = FakeAccount(world.deployment)
    first = account.activation()
    second = account.commit(after=first)
    fork = account.commit(after=first, evidence=[b"only the fork cites this"])
    again = account.commit(after=second, request_hash=second.request_hash)
    results = world.deployment.open(first, second, fork, again, world.account.commit())
    assert [outcome(result) for result in results] == [
        "stored",
        "stored",
        "state_conflict",
        "replayed",
        "stored",
    ]
    assert results[3].answer == second.answer
    assert account.read().sealed_state == second.sealed_state
    with world.stores[0].read(world.deployment.id) as scope:
        assert scope.sql.run("SELECT * FROM evidence") == []


def test_bad_calls_fail_whole(world):
    witness, deployment = world.deployment.witness, world.deployment
    sealed = deployment.sealer.seal(b"")
    for code, deployment_id, sealed_commits in [
        ("invalid_request", deployment.id, sealed[:-1] + bytes([sealed[-1] ^ 1])),
        ("invalid_request", deployment.id, b""),
        ("invalid_request", deployment.id, deployment.sealer.seal(b"\xff")),
        ("invalid_request", b"", sealed),
        ("not_found", bytes(32), sealed),
    ]:
        request = rpc.OpenCommitsRequest(deployment_id=deployment_id, sealed_commits=sealed_commits)
        assert fault_of(witness.OpenCommits, request).code == code
    assert fault_of(deployment.open, *[Commit()] * (MAX_BATCH + 1)).code == "invalid_request"
    lookups = [
        rpc.AccountLookup(account_id=os.urandom(32), request_hash=bytes(32)) for _ in range(MAX_LOOKUPS)
    ]
    request = rpc.ReadAccountsRequest(deployment_id=deployment.id, lookups=lookups)
    assert len(witness.ReadAccounts(request).accounts) == MAX_LOOKUPS
    request.lookups.add()
    assert fault_of(witness.ReadAccounts, request).code == "invalid_request"
    assert (
        "another witness" in fault_of(FakeDeployment, witness, PrivateKey().public_key, world.clock).message
    )
    assert fault_of(deployment.status, bytes(65)).code == "invalid_request"


def test_a_made_up_deployment_cannot_touch_another_ones_account(world):
    real = world.account.step(evidence=[b"positions"])
    other = FakeAccount(FakeDeployment(world.deployment.witness, world.key.public_key, world.clock))
    other.id = world.account.id
    assert other.read(real.request_hash) == rpc.StoredAccount()
    other.activate().step(request_hash=real.request_hash, signature_expires_ms=NEVER)
    other.deployment.announce(OLD, NEW)
    world.clock.now += DELAY_MS
    other.deployment.open(measurement=NEW)
    assert world.account.read(real.request_hash).record.answer == real.answer
    world.account.step()
    assert world.account.disable().signatures_live_until_ms == 0


@pytest.mark.parametrize("has_token", [True, False])
def test_disable_voids_stored_and_withheld_activations(world, has_token):
    def date():
        return None if has_token else world.clock()

    account = world.account.activate(date())
    account.step(signature_expires_ms=START + 30_000)
    account.step(signature_expires_ms=START + 20_000)
    world.clock.now += 10
    withheld = account.activation(date())
    acknowledgement = account.disable()
    assert (acknowledgement.account_id, acknowledgement.void_through_ms) == (account.id, world.clock())
    assert acknowledgement.signatures_live_until_ms == START + 30_000
    assert "live until they expire; the last expires at 2027-01-15T08:00:30.000Z" in acknowledgement.notice
    assert "disabled" in world.deployment.open(account.commit())[0].fault.message
    assert account.send(withheld) == "pakt_not_active"
    assert not account.read().active and not account.head().active
    world.clock.now += 1
    account.activate(date()).step(signature_expires_ms=NEVER)
    acknowledgement = account.disable()
    assert acknowledgement.signatures_live_until_ms == NEVER and "never expire" in acknowledgement.notice


@pytest.mark.parametrize(
    ("signed_at", "activated_at", "void_through"),
    [(0, None, 1000), (START + 9000, None, 9000), (NEVER, None, 61_000), (5, START + 90_000, 90_000)],
)
def test_disable_works_whatever_the_owners_clock_says(world, signed_at, activated_at, void_through):
    account = FakeAccount(world.deployment)
    if activated_at:
        account.activate(activated_at)
    acknowledgement = account.disable(account.signed_disable(signed_at))
    assert (acknowledgement.signed_at_ms, acknowledgement.void_through_ms) == (
        signed_at,
        START + void_through,
    )
    assert account.send(account.activation(START + void_through)) == "pakt_not_active"
    account.activate(START + void_through + 1)


def test_a_token_changes_at_each_activation_disable_and_epoch_and_only_then(world):
    account = FakeAccount(world.deployment)
    tokens = [world.account.token(), account.token()]

    def disable():
        world.clock.now += 1
        account.disable()

    def new_epoch():
        with world.stores[0].database.transaction(WHOLE_STORE) as sql:
            world.deployment.epoch = begin_epoch(sql, world.clock())

    for change in (
        disable,
        disable,
        account.activate,
        account.activate,
        disable,
        account.activate,
        new_epoch,
    ):
        change()
        tokens.append(account.token())
    assert len(set(tokens)) == len(tokens) and not account.read().active
    assert account.send(account.commit()) == "pakt_not_active"
    for old in tokens[:-1]:
        assert account.send(account.commit(is_activation=True, token=old)) == "pakt_not_active"

    used = account.signed_disable(1)
    account.disable(used)
    token = account.activate().token()
    account.step()
    account.disable(used)
    world.account.disable()
    world.switch_to(world.location)
    assert account.token() == token and account.read().active


def test_two_restores_into_one_epoch_issue_different_tokens(world, tmp_path):
    backup(world.stores[0], tmp_path / "backup")
    issued = {}
    for name in ("first.db", "second.db"):
        restore(tmp_path / "backup", tmp_path / name, lambda: START - 1).close()
        world.switch_to(tmp_path / name)
        issued[world.account.token()] = world.deployment.epoch
    assert list(issued.values()) == [START + 1, START + 1]


def test_an_old_disable_cannot_void_a_later_activation(world):
    account = world.account
    disable = account.signed_disable(NEVER)
    first = account.disable(disable)
    world.clock.now += 100_000
    again = account.disable(disable)
    del first.marks[:], again.marks[:]
    assert again == first
    account.activate()
    r, s, v = disable.owner_signature[:32], disable.owner_signature[32:64], disable.owner_signature[64]
    high_s = (GROUP_ORDER_INT - int.from_bytes(s, "big")).to_bytes(32, "big")
    for signature in (r + s + bytes([v]), r + s + bytes([v - 27]), r + high_s + bytes([55 - v])):
        disable.owner_signature = signature
        again = account.disable(disable)
        assert again.void_through_ms == first.void_through_ms
        assert again.notice.startswith("NOT disabled") and "is in force" in again.notice
    account.step()
    assert account.disable().notice.startswith("Disabled")
    assert not account.read().active


def test_only_the_owner_disables(world):
    account = world.account
    for disable in (account.signed_disable(key=PrivateKey()), account.signed_disable(environment="sgx")):
        assert fault_of(account.disable, disable).code == "invalid_signature"
    assert account.read().active


def test_pages(world):
    account = world.account
    for n in range(4):
        account.step(evidence=[b"marks", b"positions %d" % n])
    for selection, expected, following in [
        ({}, [1, 2, 3, 4, 5], 0),
        ({"limit": 2}, [1, 2], 3),
        ({"start": 4, "limit": 2}, [4, 5], 0),
        ({"start": NEVER}, [], 0),
        ({"newest_first": True, "limit": 2}, [5, 4], 3),
        ({"newest_first": True, "start": 2}, [2, 1], 0),
        ({"newest_first": True, "start": NEVER, "limit": 1}, [5], 4),
    ]:
        page = account.page(**selection)
        assert (sequences(page), page.next, page.evidence) == (expected, following, [])
    assert sorted(account.page(start=4, with_evidence=True).evidence) == [
        b"marks",
        b"positions 2",
        b"positions 3",
    ]
    head = account.head()
    assert (head.deployment_id, head.account_id, head.sequence) == (world.deployment.id, account.id, 5)
    assert (head.receipt_hash, head.epoch, head.active) == (account.chain[-1].receipt_hash, START, True)
    disabled_only = FakeAccount(world.deployment)
    disabled_only.disable()
    assert (
        fault_of(disabled_only.page).code == fault_of(FakeAccount(world.deployment).page).code == "not_found"
    )


def test_pages_end_at_their_limits(world):
    account = world.account
    for _ in range(3):
        account.step(evidence=[os.urandom(1_100_000)])
    page = account.page(with_evidence=True)
    assert (sequences(page), page.next) == ([1, 2, 3], 4)
    for _ in range(4):
        for _ in range(MAX_BATCH):
            account.chain.append(account.commit())
        assert set(world.deployment.outcomes(*account.chain[-MAX_BATCH:])) == {"stored"}
    assert sequences(account.page()) == list(range(1, 101))
    assert sequences(account.page(limit=5000, newest_first=True)) == list(range(1028, 28, -1))


def test_annotations(world):
    account, commit = world.account, world.account.step()
    for n in range(16):
        account.annotate(commit, event="é" * 32, reason=f"'; -- \0{n}", recorded_ms=1)
    world.clock.now += 5
    account.annotate(commit, event="é" * 32, reason="'; -- \x000")
    assert "16 annotations" in fault_of(account.annotate, commit, event="one more").message
    stored = account.page().records[1].annotations
    assert [(a.reason, a.recorded_ms) for a in stored] == [(f"'; -- \0{n}", START + 1000) for n in range(16)]
    for field, text in (("event", "é" * 33), ("reason", "x" * 2001), ("result", "x" * 8001)):
        assert f"annotation.{field}" in fault_of(account.annotate, account.chain[0], **{field: text}).message
    assert fault_of(account.annotate, account.commit(sequence=1)).code == "not_found"
    assert fault_of(account.annotate, account.commit()).code == "not_found"
    assert fault_of(FakeAccount(world.deployment).annotate, commit).code == "not_found"


def test_each_step_of_a_chain_waits_a_whole_delay_after_its_source_goes_live(world):
    deployment, account = world.deployment, world.account
    assert deployment.announce(NEW, OTHER).usable_ms == NOT_STARTED_MS
    deployment.announce(OLD, NEW)
    world.clock.now += 3 * DELAY_MS
    assert "has not started" in fault_of(deployment.open, measurement=OTHER).message
    assert deployment.open(measurement=NEW) == []
    assert deployment.status().upgrades[-1].usable_ms == world.clock() + DELAY_MS
    world.clock.now += DELAY_MS - 1
    assert account.send(account.commit(), measurement=OTHER) == "measurement_retired"
    assert account.send(account.commit(), measurement=NEW) == "stored"
    world.clock.now += 1
    assert account.send(account.commit(), measurement=OTHER) == "stored"
    assert deployment.status().retired_measurements == [OLD, NEW]


@pytest.mark.parametrize("pairs", [[(NEW, OLD)], [(NEW, OLD), (OLD, NEW)], [(OLD, NEW), (NEW, OLD)]])
@pytest.mark.parametrize("has_committed", [True, False])
def test_an_announced_way_back_does_not_stop_the_live_code(world, pairs, has_committed):
    deployment = world.deployment
    if not has_committed:
        deployment = FakeDeployment(deployment.witness, world.key.public_key, world.clock)
    for pair in pairs:
        world.clock.now += 1
        deployment.announce(*pair)
    account = FakeAccount(deployment).activate()
    world.clock.now += 2 * DELAY_MS
    account.step()
    status = deployment.status()
    assert not status.retired_measurements
    assert status.upgrades[-1].approval.from_measurement == NEW
    assert status.upgrades[-1].usable_ms == NOT_STARTED_MS


def test_a_deployment_that_never_committed_upgrades_one_step_at_a_time(world):
    deployment = FakeDeployment(world.deployment.witness, world.key.public_key, world.clock)
    deployment.announce(NEW, OTHER)
    world.clock.now += DELAY_MS
    first = deployment.announce(OLD, NEW)
    assert [each.usable_ms for each in deployment.status().upgrades] == [first.usable_ms, NOT_STARTED_MS]
    world.clock.now = first.usable_ms
    assert deployment.open(measurement=NEW) == []
    status = deployment.status()
    assert (status.retired_measurements, status.upgrades[1].usable_ms) == ([OLD], world.clock() + DELAY_MS)


def test_the_successor_of_voided_code_cannot_commit(world):
    deployment, account, successor = world.deployment, world.account, bytes([9] * 32)
    for pair in ((OLD, NEW), (OLD, OTHER), (OTHER, successor)):
        deployment.announce(*pair)
    world.clock.now += DELAY_MS
    assert account.send(account.commit(), measurement=NEW) == "stored"
    assert account.send(account.commit(), measurement=successor) == "measurement_retired"


def test_an_upgrade_waits_and_then_retires_the_old_code(world):
    deployment, account = world.deployment, world.account
    assert fault_of(deployment.announce, OLD, NEW, signers=1).code == "permission_denied"
    upgrade = deployment.announce(OLD, NEW)
    assert (upgrade.announced_ms, upgrade.usable_ms) == (world.clock(), world.clock() + DELAY_MS)
    deployment.announce(OLD, OTHER)
    world.clock.now += DELAY_MS - 1
    assert deployment.announce(OLD, NEW, signers=3) == upgrade
    assert account.send(account.commit(), measurement=NEW) == "measurement_retired"
    assert "not usable before" in fault_of(deployment.open, measurement=NEW).message
    world.clock.now += 1
    account.step()
    assert len(deployment.status().upgrades) == 2
    assert deployment.open(measurement=NEW) == []
    status = deployment.status(b"fresh")
    assert (status.challenge, status.time_ms, status.epoch) == (b"fresh", world.clock(), START)
    assert (status.upgrades, status.retired_measurements) == ([upgrade], [OLD])
    for measurement in (OLD, OTHER):
        assert account.send(account.commit(), measurement=measurement) == "measurement_retired"
    for pair in ((OLD, OTHER), (NEW, OLD)):
        assert fault_of(deployment.announce, *pair).code == "measurement_retired"
    deployment.announce(NEW, OTHER)
    assert account.send(account.commit(), measurement=NEW) == "stored"
    assert account.send(account.commit(), measurement=OTHER) == "measurement_retired"
    world.clock.now += DELAY_MS
    assert account.send(account.commit(), measurement=OTHER) == "stored"
    assert deployment.status().retired_measurements == [OLD, NEW]


def test_racing_witnesses_store_one_commit_per_state(world):
    witnesses = [world.witness() for _ in range(4)]
    accounts = [FakeAccount(world.deployment) for _ in range(6)]
    with ThreadPoolExecutor(4) as pool:
        for turn in range(8):
            evidence = [b"%d %d" % (turn, n) for n in range(4)]
            batches = [
                [a.commit(evidence=evidence) if turn else a.activation() for a in accounts[:: (-1) ** n]]
                for n in range(4)
            ]
            results = pool.map(
                lambda batch, via: world.deployment.outcomes(*batch, via=via), batches, witnesses
            )
            pairs = [pair for both in zip(batches, results, strict=True) for pair in zip(*both, strict=True)]
            for account in accounts:
                [winner] = [c for c, result in pairs if c.account_id == account.id and result == "stored"]
                assert account.read().sealed_state == winner.sealed_state
                account.chain.append(winner)


@pytest.mark.parametrize("rival", ["disable", "disable of a new account", "retirement"])
def test_a_commit_under_way_holds_back_its_rivals_but_not_readers(world, rival):
    world.deployment.announce(OLD, NEW)
    world.clock.now += DELAY_MS
    account = FakeAccount(world.deployment) if "new" in rival else world.account
    commit = account.activation()
    locked, release = threading.Event(), threading.Event()

    def stalling_clock():
        locked.set()
        release.wait(20)
        return world.clock()

    slow = world.witness(clock=stalling_clock)
    with ThreadPoolExecutor(2) as pool:
        committing = pool.submit(account.send, commit, via=slow)
        assert locked.wait(20)
        waiting = (
            pool.submit(world.deployment.open, measurement=NEW)
            if rival == "retirement"
            else pool.submit(account.disable)
        )
        assert account.read().sealed_state != commit.sealed_state
        with pytest.raises(TimeoutError):
            waiting.result(0.1)
        release.set()
        assert committing.result() == "stored"
        waiting.result()
    assert account.send(account.commit()) == (
        "measurement_retired" if rival == "retirement" else "pakt_not_active"
    )


def test_disables_of_made_up_accounts_take_bounded_space_and_still_work(world, monkeypatch):
    monkeypatch.setattr("pakt_attestor.witness.early_disables.SLOTS", 1)
    accounts = [FakeAccount(world.deployment) for _ in range(3)]
    for account in accounts:
        world.clock.now += 10
        withheld = account.activation(), account.activation(world.clock())
        account.disable()
        assert world.deployment.outcomes(*withheld) == ["pakt_not_active"] * 2
    for _ in range(40):
        world.clock.now += 1
        accounts[0].disable()
    with world.stores[0].read(world.deployment.id) as scope:
        assert scope.sql.run("SELECT count(*) FROM disables") == [(16,)]
        assert scope.sql.run("SELECT count(*) FROM accounts WHERE void_through_ms > 0") == [(1,)]
    world.account.step()
    world.clock.now += 1
    for account in accounts:
        account.activate().step()


def test_a_receipt_is_limited_in_evidence_and_size(world):
    for evidence in ([b"%d" % n for n in range(MAX_LOOKUPS + 1)], [bytes(16 * 2**20)]):
        [result] = world.deployment.open(world.account.commit(evidence=evidence))
        assert "a receipt is limited to" in result.fault.message
