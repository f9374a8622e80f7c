"""A witness that cannot commit is not ready, nor is its host, and health, metrics and doctor say why."""

import sys
from contextlib import contextmanager

import pytest

from pakt.doctor import examine
from pakt_attestor.keys import load_key
from pakt_proto.rpc.client import Endpoint
from pakt_simulator.sandbox import Sandbox
from tests.crashes.test_disk import limit_files
from tests.operations.operations_kit import (
    BUY,
    code_of,
    connect,
    epoch_of,
    eventually,
    is_ready,
    scrape,
    seen_through,
    unready_cause,
)
from tests.postgres import running_postgres
from tests.trading.actions import ask, signed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")
METRICS = ("--metrics-listen", "127.0.0.1:0")


@contextmanager
def watched(directory, store=None):
    """A sandbox whose services have metrics."""
    with Sandbox(directory, store=store) as sandbox:
        for party in (sandbox.host, sandbox.attestor):
            party.stop()
        sandbox.attestor = sandbox.start_attestor("attestor", "--listen", sandbox.attestor.address, *METRICS)
        sandbox.host = sandbox.start_host(flags=["--listen", sandbox.host.address, *METRICS])
        assert_ready(sandbox)
        yield sandbox


@pytest.fixture(scope="module")
def on_sqlite(tmp_path_factory):
    with watched(tmp_path_factory.mktemp("sqlite")) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def on_postgres(tmp_path_factory):
    with (
        running_postgres() as postgres,
        watched(tmp_path_factory.mktemp("postgres"), postgres.new_url()) as sandbox,
    ):
        yield sandbox, postgres


def causes_in_metrics(party):
    samples = scrape(party)
    causes = [key[1] for key in samples if key[0] == "pakt_not_ready"]
    return samples["pakt_ready",], " ".join(causes)


def assert_unready(sandbox, cause):
    for party in (sandbox.attestor, sandbox.host):
        eventually(lambda party=party: cause in unready_cause(Endpoint(party.address)))
        assert not is_ready(Endpoint(party.address))
        ready, causes = causes_in_metrics(party)
        assert ready == 0 and cause in causes
    checks = {check.name: check for check in examine(sandbox.trader.profile, sandbox.clock)}
    for name in ("host", "witness"):
        assert checks[name].status == "failed" and cause in checks[name].detail


def assert_ready(sandbox):
    for party in (sandbox.attestor, sandbox.host):
        eventually(lambda party=party: causes_in_metrics(party) == (1, ""))
    signed(ask(sandbox.trader, BUY))
    assert epoch_of(sandbox) == sandbox.connection.enclave.witness.epoch


def test_a_full_disk_with_no_traffic(on_sqlite):
    limit_files(on_sqlite.attestor, 0)
    try:
        assert_unready(on_sqlite, "disk")
    finally:
        limit_files(on_sqlite.attestor)
    assert_ready(on_sqlite)


def test_a_host_leaves_a_witness_that_is_not_ready(on_sqlite):
    second = on_sqlite.start_attestor("attestor-2")
    both = f"{second.address},{on_sqlite.attestor.address}"
    host = on_sqlite.start_host("host-2", flags=["--attestor", both])
    limit_files(second, 0)
    with connect(on_sqlite, host.address) as connection:
        trader = on_sqlite.trader
        account = seen_through(connection, trader)
        eventually(lambda: code_of(account.propose, trader.root, trader.action(BUY)) == "ok")
    host.stop()
    second.kill()


def test_another_witness_key(on_sqlite):
    attestor, key_file = on_sqlite.attestor, on_sqlite.directory / "attestor/witness.key"
    attestor.stop()
    kept = key_file.rename(key_file.with_name("kept"))
    load_key(key_file, create=True)
    attestor.start()
    assert_unready(on_sqlite, f"the store's deployments name 0x{on_sqlite.pins.witness_key.hex()}")
    attestor.stop()
    kept.replace(key_file)
    attestor.start()
    assert_ready(on_sqlite)


def test_a_frozen_postgres(on_postgres):
    sandbox, postgres = on_postgres
    with postgres.frozen():
        assert_unready(sandbox, "no answer from the witness's store")
    assert_ready(sandbox)


def test_a_lost_synchronous_standby(on_postgres):
    sandbox, postgres = on_postgres
    with running_postgres(standby_of=postgres) as standby:
        postgres.run("ALTER SYSTEM SET synchronous_standby_names = '*'")
        postgres.run("SELECT pg_reload_conf()")
        try:
            assert_ready(sandbox)
            standby.stop()
            assert_unready(sandbox, "synchronous standby")
            standby.start()
            assert_ready(sandbox)
        finally:
            postgres.run("ALTER SYSTEM RESET synchronous_standby_names")
            postgres.run("SELECT pg_reload_conf()")
