"""Exits against slow opens and crowds: real processes, access files, and production's cache."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pakt import Fault
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_service.rules import HOST_CAPACITY
from pakt_simulator.controls import add_traders
from pakt_simulator.hyperliquid.errors import VenueHang
from pakt_simulator.sandbox import Sandbox
from tests.kit import minimal
from tests.operations.operations_kit import BUY, code_of, connect, eventually, seen_through, start_guarded
from tests.trading.actions import ask, cancel, execute, ioc, order, signed

CLOSE = order(ioc(buy=False, reduce=True))
PAKT = minimal(total_exposure_cap={"max_usd_micro": 10**11}, rate_limit={"max_actions": 1000})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exits")
    with Sandbox(directory / "sandbox", fact_lifetime_ms=None) as sandbox, ExitStack() as stack:
        host, tokens = start_guarded(sandbox, acme=2000, bolt=2000, slow=5)
        connections = {
            name: stack.enter_context(connect(sandbox, host.address, token=token))
            for name, token in tokens.items()
        }

        def traders(tenant, count):
            return [
                replace(trader, account=seen_through(connections[tenant], trader))
                for trader in add_traders(sandbox, count, PAKT)
            ]

        yield SimpleNamespace(sandbox=sandbox, traders=traders, crowd=traders("acme", 200), **connections)


@pytest.fixture
def stuck(site, monkeypatch):
    """The venue gives no answer about these users. `asked` has those that the attestor has tried."""
    stuck = SimpleNamespace(users=set(), asked=set())

    def info(request):
        if request.get("user") in stuck.users:
            stuck.asked.add(request["user"])
            raise VenueHang
        return site.sandbox.venue.info(request)

    monkeypatch.setitem(site.sandbox.venue_server.routes, "/info", info)
    return stuck


def test_200_accounts_of_one_tenant_close_at_once(site):
    venue, together = site.sandbox.venue, threading.Barrier(len(site.crowd))
    for trader in site.crowd:
        venue.set_position(trader.user, "BTC", "0.001")

    def close(trader):
        together.wait()
        execute(trader, CLOSE)

    with ThreadPoolExecutor(len(site.crowd)) as pool:
        list(pool.map(close, site.crowd))
    states = [venue.info({"type": "clearinghouseState", "user": trader.user}) for trader in site.crowd]
    assert [state["assetPositions"] for state in states] == [[]] * len(site.crowd)


def test_an_exit_passes_its_accounts_own_cold_open(site, stuck):
    [trader] = site.traders("bolt", 1)
    stuck.users.add(trader.user)
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(code_of, ask, trader, BUY)
        eventually(lambda: stuck.asked)
        signed(ask(trader, CLOSE))
        assert opening.result() == "evidence_unavailable"


def test_exits_in_a_batch_do_not_wait_out_its_slow_open(site, stuck):
    opener, other = site.traders("bolt", 2)
    stuck.users.add(opener.user)
    steps = [(opener, BUY), (opener, CLOSE), (other, CLOSE)]
    slow, *exits = site.bolt.propose_batch(
        [trader.account.proposal(trader.root, trader.action(action)) for trader, action in steps]
    )
    assert isinstance(slow, Fault) and slow.retry == "wait"
    assert "the exits in its batch could not wait" in slow.message
    assert [result.signed for result in exits] == [True, True]


def test_calls_that_use_up_a_tenants_rate_leave_its_exits_theirs(site):
    [trader] = site.traders("slow", 1)

    def batch(*actions):
        proposals = [trader.account.proposal(trader.root, trader.action(action)) for action in actions]
        return site.slow.host.ProposeBatch(rpc.ProposeBatchRequest(proposals=proposals))

    # A call that costs more than the burst passes on a full allowance, and leaves a long debt.
    junk = rpc.ProposeBatchRequest(proposals=[{}] * 256)
    eventually(lambda: code_of(site.slow.host.ProposeBatch, junk) == "ok")
    assert code_of(batch, BUY) == code_of(batch, CLOSE, BUY) == "overloaded"
    assert code_of(batch, CLOSE, cancel(1)) == "ok"
    signed(ask(trader, CLOSE))


def test_a_tenants_slow_opens_keep_out_nobodys_exits(site, stuck):
    opening, closing = site.crowd[:160], site.crowd[160:163]
    assert len(opening) > HOST_CAPACITY.ordinary_calls
    stuck.users.update(trader.user for trader in opening)
    [neighbour] = site.traders("bolt", 1)
    is_full, done = threading.Event(), threading.Event()

    def keep_opening(trader):
        while True:
            if code_of(ask, trader, BUY) == "overloaded":
                is_full.set()
            if done.wait(2):
                return

    with ThreadPoolExecutor(len(opening)) as pool:
        for trader in opening:
            pool.submit(keep_opening, trader)
        try:
            assert is_full.wait(60)
            for _ in range(30):
                signed(ask(neighbour, CLOSE))
            for own in closing:
                own.account.context([0], marks_only=True)
                signed(ask(own, CLOSE))
        finally:
            done.set()
