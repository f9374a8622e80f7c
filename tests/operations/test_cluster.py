"""Two hosts and two witnesses, as real processes, on one PostgreSQL."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from pakt import Fault
from pakt_proto.rpc.client import Endpoint
from pakt_simulator.sandbox import Sandbox
from tests.kit import USD, minimal
from tests.operations.operations_kit import BUY, connect, epoch_of, eventually, is_ready, seen_through
from tests.postgres import running_postgres
from tests.trading.actions import ask, signed

# Each order is for $60.
FITTING, ASKED = 10, 16
CAPPED = minimal(total_exposure_cap={"max_usd_micro": FITTING * 60 * USD})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        running_postgres() as postgres,
        Sandbox(tmp_path_factory.mktemp("cluster"), store=postgres.new_url()) as sandbox,
    ):
        witnesses = [sandbox.attestor, sandbox.start_attestor("attestor-2")]
        # The first host knows only the first witness. The second prefers the other, and fails over.
        both = f"{witnesses[1].address},{witnesses[0].address}"
        hosts = [sandbox.host, sandbox.start_host("host-2", flags=["--attestor", both])]
        epoch = sandbox.connection.enclave.witness.epoch
        with connect(sandbox, hosts[1].address) as second:
            connections = [sandbox.connection, second]
            yield SimpleNamespace(
                sandbox=sandbox, postgres=postgres, witnesses=witnesses, hosts=hosts, connections=connections
            )
        assert epoch_of(sandbox) == epoch, "a crash was taken for a rollback"


def answer(accounts, root, intent):
    """Retries unchanged, on each host in turn, as a provider's backend would."""
    deadline = time.monotonic() + 60
    while True:
        for account in accounts:
            try:
                return account.propose(root, intent)
            except Fault as fault:
                assert fault.retry != "fix" and time.monotonic() < deadline, fault
        time.sleep(0.05)


def crash(party):
    party.kill()
    party.start()


def kill_enclave(host):
    tasks = Path(f"/proc/{host.process.pid}/task")
    children = []
    for task in tasks.iterdir():
        children += (task / "children").read_text().split() if task.exists() else []
    [enclave] = children
    os.kill(int(enclave), signal.SIGKILL)


UPSETS = {
    "nothing": lambda _: None,
    "a host": lambda cluster: crash(cluster.hosts[0]),
    "an enclave": lambda cluster: kill_enclave(cluster.hosts[1]),
    "a witness": lambda cluster: crash(cluster.witnesses[0]),
    "postgres": lambda cluster: cluster.postgres.restart(),
}


@pytest.mark.parametrize("killed", UPSETS)
def test_racing_hosts_never_exceed_a_limit_or_lose_an_answer(cluster, killed):
    sandbox = cluster.sandbox
    traders = [sandbox.add_trader(CAPPED) for _ in range(2)]
    views = [[seen_through(each, trader) for each in cluster.connections] for trader in traders]
    asked = []
    with ThreadPoolExecutor(8) as pool:
        for turn in range(ASKED):
            for index, trader in enumerate(traders):
                intent, hosts = trader.action(BUY, lifetime_ms=600_000), views[index][:: (-1) ** turn]
                asked.append((index, intent, pool.submit(answer, hosts, trader.root, intent)))
            # By then some answers are out, seven are under way, and the rest wait.
            if turn == 5:
                upset = pool.submit(UPSETS[killed], cluster)
    upset.result()

    for index, trader in enumerate(traders):
        released = [(intent, future.result()) for each, intent, future in asked if each == index]
        for intent, result in released:
            assert [answer([view], trader.root, intent) for view in views[index]] == [result, result]
        _, *entries = trader.account.receipts()
        assert [entry.receipt.sequence for entry in entries] == list(range(2, ASKED + 2))
        assert {entry.result.receipt_id for entry in entries} == {each.receipt_id for _, each in released}
        for _, result in released:
            if result.signed:
                assert trader.submit(result)["status"] == "ok"
        assert sandbox.venue.position(trader.user, "BTC") == FITTING * Decimal("0.001")


def test_a_feed_that_is_cut_resumes_at_another_host_with_each_decision_in_order(cluster):
    sandbox, (first, second) = cluster.sandbox, cluster.connections
    cursor = next(first.decision_pages(from_now=True)).cursor
    traders = [sandbox.add_trader(CAPPED) for _ in range(3)]

    def trade(trader):
        views = [seen_through(each, trader) for each in cluster.connections]
        for turn in range(ASKED):
            answer(views[:: (-1) ** turn], trader.root, trader.action(BUY, lifetime_ms=600_000))

    with ThreadPoolExecutor(3) as pool:
        trading = [pool.submit(trade, trader) for trader in traders]
        seen = list(islice(first.decisions(cursor, follow=True), 10))
        cluster.hosts[0].kill()
        try:
            seen += islice(second.decisions(seen[-1].cursor, follow=True), 3 * (ASKED + 1) - 10)
        finally:
            cluster.hosts[0].start()
    assert not any(each.exception() for each in trading)
    assert [each.result for each in first.decisions(cursor)] == [each.result for each in seen]
    for trader in traders:
        own = [each.result for each in seen if each.receipt.account_id == trader.account.id]
        assert own == [entry.result for entry in trader.account.receipts()]


def test_readiness_follows_the_witness_and_a_host_fails_over(cluster):
    lone, spared = (Endpoint(host.address) for host in cluster.hosts)
    trader = cluster.sandbox.add_trader(CAPPED)
    through_second = seen_through(cluster.connections[1], trader)
    for witness in reversed(cluster.witnesses):
        witness.kill()
        try:
            signed(answer([through_second], trader.root, trader.action(BUY, lifetime_ms=600_000)))
            eventually(lambda: is_ready(spared))
            eventually(lambda witness=witness: is_ready(lone) == (witness is cluster.witnesses[1]))
        finally:
            witness.start()


def test_readiness_follows_the_database(cluster):
    endpoints = [Endpoint(party.address) for party in (*cluster.hosts, *cluster.witnesses)]
    cluster.postgres.stop()
    try:
        eventually(lambda: not any(map(is_ready, endpoints)))
    finally:
        cluster.postgres.start()
    eventually(lambda: all(map(is_ready, endpoints)))
    signed(ask(cluster.sandbox.add_trader(CAPPED), BUY))
    password = cluster.postgres.url().split(":")[2].partition("@")[0]
    assert not any(password in log.read_text() for log in cluster.sandbox.directory.glob("*.log"))


def test_readiness_follows_the_enclave(cluster):
    """Without its platform's files, the enclave cannot open the seed again."""
    host, platform = cluster.hosts[0], cluster.sandbox.home.platform_directory
    kept = {path: path.read_bytes() for path in platform.iterdir()}
    try:
        for path in kept:
            path.write_bytes(b"damaged")
        kill_enclave(host)
        eventually(lambda: "the enclave did not start" in host.log.read_text())
        eventually(lambda: "not ready: the enclave" in host.log.read_text())
        assert not any(time.sleep(0.1) or is_ready(Endpoint(host.address)) for _ in range(15))
    finally:
        for path, content in kept.items():
            path.write_bytes(content)
    eventually(lambda: is_ready(Endpoint(host.address)))
