"""Stores that forget, under real processes: each rollback starts an epoch before anything is signed."""

import shutil

import pytest

from pakt import Fault
from pakt.connection import Connection
from pakt_proto.rpc.client import Endpoint
from pakt_simulator.sandbox import Sandbox
from tests.kit import run_pakt
from tests.operations.operations_kit import BUY, code_of, epoch_of, errors_logged, eventually, is_ready
from tests.postgres import running_postgres
from tests.trading.actions import ask, signed

WAL_FRAME_BYTES = 24 + 4096


@pytest.fixture(autouse=True)
def owners_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


def await_witness(sandbox):
    """Until the host has reached it again."""
    eventually(lambda: code_of(epoch_of, sandbox) == "ok")


def copy_attestor(sandbox, copy):
    sandbox.attestor.stop()
    shutil.copytree(sandbox.directory / "attestor", copy)
    sandbox.attestor.start()
    await_witness(sandbox)


def put_back(sandbox, copy):
    sandbox.attestor.kill()
    shutil.rmtree(sandbox.directory / "attestor")
    shutil.copytree(copy, sandbox.directory / "attestor")


def restart_host_without_marks(sandbox):
    sandbox.home.marks_file.unlink()
    sandbox.host.start()


def first_answer(trader):
    """To an order, from the moment that host and witness are back."""
    codes = []

    def is_answered():
        codes.append(code_of(ask, trader, BUY))
        return codes[-1] not in ("unavailable", "recovery_required")

    eventually(is_answered)
    return codes[-1]


def assert_noticed(sandbox, trader, old_epoch, errors_before=0):
    assert first_answer(trader) == "pakt_not_active"
    epoch = epoch_of(sandbox)
    assert epoch > old_epoch
    eventually(lambda: errors_logged(sandbox.attestor)[errors_before:])
    [error] = errors_logged(sandbox.attestor)[errors_before:]
    assert "rolled back" in error and f"{epoch} begins" in error
    trader.activate(sandbox.draft("balanced"))
    signed(ask(trader, BUY))
    assert epoch_of(sandbox) == epoch


@pytest.mark.parametrize("trades", [0, 1])
@pytest.mark.parametrize("reminder", ["the host", "the host's file", "the owner's file"])
def test_a_copied_directory(sandbox, tmp_path, owners_state, reminder, trades):
    trader, epoch, errors = sandbox.add_trader(), epoch_of(sandbox), len(errors_logged(sandbox.attestor))
    copy_attestor(sandbox, tmp_path / "copy")
    for _ in range(trades):
        signed(ask(trader, BUY))
    trader.disable()
    put_back(sandbox, tmp_path / "copy")

    if reminder == "the owner's file":
        sandbox.host.kill()
        sandbox.attestor.start()
        restart_host_without_marks(sandbox)
        Connection(trader.profile, sandbox.clock).close()
    else:
        shutil.rmtree(owners_state)
        if reminder == "the host's file":
            sandbox.host.kill()
            sandbox.host.start()
        sandbox.attestor.start()
    assert_noticed(sandbox, trader, epoch, errors)


def test_a_flipped_bit_in_the_log_is_noticed_unaided(sandbox, owners_state):
    # A clean stop empties the log, so that it does not wrap around during this test.
    sandbox.attestor.stop()
    sandbox.attestor.start()
    await_witness(sandbox)
    trader, epoch, errors = sandbox.add_trader(), epoch_of(sandbox), len(errors_logged(sandbox.attestor))
    wal = sandbox.directory / "attestor/witness.db-wal"
    before_disable = wal.stat().st_size
    trader.disable()
    sandbox.attestor.kill()
    sandbox.host.kill()
    shutil.rmtree(owners_state)
    damaged = bytearray(wal.read_bytes())
    damaged[before_disable + WAL_FRAME_BYTES // 2] ^= 1
    wal.write_bytes(damaged)

    sandbox.attestor.start()
    restart_host_without_marks(sandbox)
    assert_noticed(sandbox, trader, epoch, errors)


def test_keys_without_their_store_are_refused_until_one_is_made(sandbox):
    trader, epoch = sandbox.add_trader(), epoch_of(sandbox)
    store = sandbox.directory / "attestor/witness.db"

    def init():
        return run_pakt("store", "init", store, "--json", command=sandbox.command)

    assert "never overwritten" in init().json["error"]["message"]
    keys = sandbox.attestor.ready
    sandbox.attestor.kill()
    for lose in (lambda: store.write_bytes(b""), store.unlink):
        lose()
        with pytest.raises(Fault, match=r"holds no witness store.*pakt store restore.*pakt store init"):
            sandbox.attestor.start()
    assert not store.exists()

    new_epoch = init().json["epoch"]
    sandbox.attestor.start()
    assert sandbox.attestor.ready == keys
    assert first_answer(trader) == "pakt_not_active"
    assert epoch_of(sandbox) == new_epoch > epoch
    trader.activate(sandbox.draft("balanced"))
    signed(ask(trader, BUY))


def test_keys_with_an_empty_database_are_refused_until_a_store_is_made(sandbox):
    with running_postgres() as postgres:
        url = postgres.new_url()
        with pytest.raises(Fault, match="its database holds no witness store"):
            sandbox.start_attestor("other", "--store", url)
        assert run_pakt("store", "init", url).returncode == 0
        assert "never overwritten" in run_pakt("store", "init", url).stderr


@pytest.mark.parametrize("standby_is", ["lagging", "lagging, under a new witness", "synchronous"])
def test_a_promoted_standby(tmp_path, owners_state, standby_is):
    with running_postgres() as primary, running_postgres(standby_of=primary) as standby:
        both = f"127.0.0.1:{primary.port},127.0.0.1:{standby.port}"
        url = primary.new_url().replace(f"127.0.0.1:{primary.port}", both)
        with Sandbox(tmp_path / "sandbox", store=url, metered=True, fact_lifetime_ms=None) as sandbox:
            disabled, other, epoch = sandbox.trader, sandbox.add_trader(), epoch_of(sandbox)
            if standby_is == "synchronous":
                primary.run("ALTER SYSTEM SET synchronous_standby_names = '*'")
                primary.run("SELECT pg_reload_conf()")
                eventually(lambda: primary.run("SELECT sync_state FROM pg_stat_replication") == [("sync",)])
                standby.run("ALTER SYSTEM SET synchronous_standby_names = ''")
            else:
                [(written,)] = primary.run("SELECT pg_current_wal_lsn()")
                eventually(lambda: standby.run(f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0])
                standby.stop()
            signed(ask(other, BUY))
            disabled.disable()
            shutil.rmtree(owners_state)
            primary.stop()

            if standby_is == "lagging, under a new witness":
                sandbox.attestor.kill()
                (sandbox.directory / "attestor/witness.marks").unlink()
            if standby_is != "synchronous":
                standby.start()
            standby.promote()
            if standby_is == "lagging, under a new witness":
                sandbox.attestor.start()

            if standby_is == "synchronous":
                assert (first_answer(disabled), first_answer(other)) == ("pakt_not_active", "ok")
                assert (epoch_of(sandbox), errors_logged(sandbox.attestor)) == (epoch, [])
            else:
                assert first_answer(other) == "pakt_not_active"
                # Only its activation: the order is forgotten, and none took its number in the old epoch.
                assert len(list(other.account.receipts())) == 1
                assert_noticed(sandbox, disabled, epoch)
            eventually(lambda: is_ready(Endpoint(sandbox.host.address)))
