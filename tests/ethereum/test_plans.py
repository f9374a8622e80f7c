"""Attestors that share a store: a plan outlives the one that made it, and a request gets one order."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from pakt_attestor import server
from pakt_attestor.ethereum import EthereumSource, Plans
from pakt_attestor.ethereum.plans import Request
from pakt_attestor.witness import open_store
from pakt_attestor.witness.transfer import move
from pakt_host.upstream import Upstream
from pakt_proto.clock import wall_clock_ms
from pakt_proto.ethereum import plan_query
from pakt_proto.faults import Fault
from pakt_proto.rpc import services
from pakt_proto.rpc.client import Endpoint
from pakt_proto.v1.attestor_service_pb2 import AttestorServicePlanGatewayOrderRequest, GetEvidenceRequest
from pakt_proto.v1.ethereum_pb2 import GatewayOrderTerms
from pakt_simulator.ethereum import Ethereum
from tests.attestor.witness_kit import new_location, postgres  # noqa: F401
from tests.ethereum.test_sources import TERMS, WALLET, plan
from tests.ethereum.wallet_kit import Wallet
from tests.perps.perps_kit import production_stack

ID = b"i" * 16


class Died(BaseException):
    pass


class Cluster:
    def __init__(self, location, stack):
        self.now_ms = wall_clock_ms()
        self.location = location
        self.chain = Ethereum(self.clock)
        self._stack = stack

    def clock(self):
        return self.now_ms

    def plans(self):
        return Plans(self._stack.enter_context(closing(open_store(self.location))))

    def ask(self, request_id=ID, terms=TERMS, gateway=None):
        """Each time, another attestor."""
        source = EthereumSource(None, gateway or self.chain.answer, self.plans(), self.clock)
        return source.plan_order(WALLET, terms, request_id)

    def after_creating(self, then):
        def gateway(method, target, body):
            reply = self.chain.answer(method, target, body)
            return (then() or reply) if method == "POST" else reply

        return gateway


@pytest.fixture(params=["sqlite", "postgres"])
def cluster(request, new_location):  # noqa: F811
    with ExitStack() as stack:
        yield Cluster(new_location(request.param), stack)


def test_a_resend_to_another_attestor_gets_the_same_order(cluster):
    first = cluster.ask()
    assert cluster.ask() == first and cluster.chain.gateway.order_count == 1
    assert cluster.plans().find(WALLET, first.order_id).amount == TERMS.amount
    assert cluster.plans().find(bytes(20), first.order_id) is None
    assert cluster.ask(b"j" * 16).order_id != first.order_id
    with pytest.raises(Fault, match="already used for an order with other terms"):
        cluster.ask(terms=GatewayOrderTerms(amount=10**7, recipient="bc1qrcpt", slippage_bps=50))
    with pytest.raises(Fault, match="request_id must be 16 bytes"):
        cluster.ask(b"short")


def test_attestors_that_are_asked_at_once_create_one_order(cluster):
    all_have_quotes = threading.Barrier(3, timeout=30)

    def gateway(method, target, body):
        if method == "GET":
            all_have_quotes.wait()
        return cluster.chain.answer(method, target, body)

    cluster.plans()
    with ThreadPoolExecutor(3) as pool:
        orders = list(pool.map(lambda _: cluster.ask(gateway=gateway), range(3)))
    assert orders == [orders[0]] * 3 and cluster.chain.gateway.order_count == 1


def test_an_order_whose_reply_was_lost_is_not_created_again(cluster):
    with pytest.raises(Fault, match="HTTP 504"):
        cluster.ask(gateway=cluster.after_creating(lambda: (504, b"")))
    with pytest.raises(Fault, match=r"invalid_request: .*prepare a new order: .*HTTP 504"):
        cluster.ask()
    assert cluster.chain.gateway.order_count == 1


def test_an_order_whose_attestor_died_is_not_created_again(cluster):
    def die():
        raise Died

    with pytest.raises(Died):
        cluster.ask(gateway=cluster.after_creating(die))
    cluster.now_ms += 36_000
    with pytest.raises(Fault, match="prepare a new order: its attestor stopped"):
        cluster.ask()
    assert cluster.chain.gateway.order_count == 1


def test_a_request_that_gateway_declined_can_be_sent_again(cluster):
    def busy(method, target, body):
        return (429, b"") if method == "POST" else cluster.chain.answer(method, target, body)

    with pytest.raises(Fault, match="HTTP 429"):
        cluster.ask(gateway=busy)
    assert cluster.plans().find(WALLET, cluster.ask().order_id)


def test_plans_are_bounded_and_swept(cluster):
    first, plans, now_ms = cluster.ask(), cluster.plans(), cluster.now_ms
    *requests, extra, late = [Request(WALLET, number.to_bytes(16), b"") for number in range(129)]
    assert all(plans.claim(request, now_ms) for request in requests)
    with pytest.raises(Fault, match="too many Gateway plans"):
        cluster.plans().claim(extra, now_ms)
    assert plans.claim(extra._replace(wallet=bytes(20)), now_ms)
    assert plans.claim(extra, now_ms + 300_000) and plans.find(WALLET, first.order_id)
    assert plans.claim(late, now_ms + 901_000) and not plans.find(WALLET, first.order_id)


def test_plans_move_with_the_store(cluster, tmp_path):
    first, left_behind = cluster.ask(), cluster.plans()
    move(cluster.location, tmp_path / "moved.db")
    cluster.location = tmp_path / "moved.db"
    assert cluster.ask() == first
    with pytest.raises(Fault, match=r"unavailable: .* has been moved"):
        left_behind.find(WALLET, first.order_id)


def test_the_host_names_a_request_before_it_sends_it_twice(tmp_path, monkeypatch):
    stack = production_stack(tmp_path)
    wallet, once = Wallet(stack, allowance=50), stack.attestor.PlanGatewayOrder
    monkeypatch.setattr(stack.attestor, "PlanGatewayOrder", lambda request: once(request) and once(request))
    wallet.mine(wallet.order())
    assert stack.ethereum.gateway.order_count == 1


def test_a_slow_order_and_a_file_of_the_last_release_both_survive_a_failover(tmp_path):
    with Ethereum(wall_clock_ms) as chain, ExitStack() as first:
        old, _ = plan(chain)
        files = tmp_path / "plans"
        files.mkdir()
        (files / f"{WALLET.hex()}-{old.order_id}.plan1").write_bytes(old.SerializeToString())
        (files / "damaged.plan1").write_bytes(b"\xff")
        settings = server.Settings(tmp_path, gateway_url=chain.url)
        addresses = [first.enter_context(server.serve(settings)).address]
        assert [path.name for path in files.iterdir()] == ["damaged.plan1"]
        with server.serve(settings) as second:
            endpoints = [Endpoint(address) for address in (*addresses, second.address)]
            with closing(
                Upstream(services.ATTESTOR, endpoints, peer="attestor", timeout_secs=3)
            ) as attestors:
                # Longer than a node is given, and than this caller's usual time-out.
                chain.gateway.edit_order = lambda _: threading.Event().wait(3.6)
                request = AttestorServicePlanGatewayOrderRequest(wallet=WALLET, terms=TERMS, request_id=ID)
                order = attestors.PlanGatewayOrder(request).order
                first.close()
                assert attestors.PlanGatewayOrder(request).order == order
                needs = [{"query": plan_query(WALLET, each.order_id)} for each in (old, order)]
                results = attestors.GetEvidence(GetEvidenceRequest(needs=needs)).results
        assert all(result.signed for result in results) and chain.gateway.order_count == 2
