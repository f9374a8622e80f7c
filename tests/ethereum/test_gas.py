"""Gas limits come from the node's estimate, and the Pakt's caps hold whatever it says."""

import pytest

from pakt import gateway
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.pakt_service_pb2 import EstimateGasRequest
from tests.drafting.draft_kit import edited
from tests.kit import USD
from tests.perps.perps_kit import Desk, production_stack


class Trader:
    def __init__(self, directory, **limits):
        self.stack = production_stack(directory)
        self.desk = Desk(self.stack, edited("usdt-gateway", **limits))
        self.account, self.chain = self.desk.account, self.stack.ethereum
        self.account.connection.profile.attestor_key = self.stack.attestor_key.public_key.format()

    def propose(self, prepared):
        return self.account.propose(prepared.pakt_root, prepared.intent)

    def mine(self, prepared):
        result = self.propose(prepared)
        assert result.signed, result.reason
        mined = self.chain.send(result.submission)
        assert mined.succeeded
        self.desk.wait(12)
        return mined.gas_used

    def approve(self, usdt, **options):
        return gateway.prepare_approval(self.account, usdt * USD, **options)

    def order(self, usdt, **options):
        return gateway.prepare_order(self.account, usdt * USD, **options)


def limit_of(prepared):
    return (prepared.intent.get("approval") or prepared.intent["order"]["transaction"])["gasLimit"]


@pytest.fixture
def trader(tmp_path):
    return Trader(tmp_path)


def test_limits_follow_what_each_transaction_uses(trader):
    approval = trader.approve(100)
    assert 1.2 <= limit_of(approval) / trader.mine(approval) < 1.25
    order = trader.order(60)
    assert 300_000 <= limit_of(order) - trader.mine(order) < 330_000
    reset = trader.approve(0)
    assert trader.mine(reset) < limit_of(reset) < limit_of(approval)


def test_an_orders_cushion_gives_way_to_the_cap(tmp_path):
    trader = Trader(tmp_path, gas_cost_cap={"max_usd_micro": USD})
    trader.mine(trader.approve(50))
    order = trader.order(50)
    assert limit_of(order) == 300_000, "99% of $1, at 1.1 gwei and $3,000"
    trader.mine(order)


def test_an_inflated_estimate_is_refused_by_the_cap(trader, monkeypatch):
    trader.mine(trader.approve(50))
    monkeypatch.setattr(trader.chain.chain, "estimate_gas", lambda *_: 5_000_000)
    for prepared in (trader.order(50), trader.approve(0)):
        assert "gas_cost_cap" in trader.propose(prepared).violated


def test_an_order_that_would_revert_is_not_prepared_unless_the_enclave_can_say_why(trader):
    assert "allowance" in trader.propose(trader.order(50)).reason
    trader.mine(trader.approve(50))
    trader.chain.gateway.edit_order = lambda order: order["tx"].update(data="0xdeadbeef")
    with pytest.raises(Fault, match="Gateway's order would fail: execution reverted"):
        trader.order(50)
    assert limit_of(trader.order(50, gas=gateway.Gas(limit=123_456))) == 123_456


def test_an_allowance_is_reset_though_the_node_gives_no_estimate(trader, monkeypatch):
    trader.mine(trader.approve(50))
    monkeypatch.setattr(trader.chain.chain, "estimate_gas", lambda *_: int("no estimate"))
    with pytest.raises(Fault, match="did not give an estimate"):
        trader.order(50)
    trader.mine(trader.approve(0))


def test_a_node_with_small_batches_serves_a_whole_order(trader):
    trader.chain.node.max_batch = 2
    trader.mine(trader.approve(50))
    trader.mine(trader.order(50))


def test_the_node_is_asked_only_about_the_two_contracts(trader):
    with pytest.raises(Fault, match="must be USDT or AllowanceHolder"):
        trader.stack.host.EstimateGas(
            EstimateGasRequest(account_id=trader.account.id, call={"to": bytes(20)})
        )


def test_the_sdk_sends_a_broken_call_again_for_the_same_order(trader, monkeypatch):
    host = trader.account.connection.host
    honest = host.PlanGatewayOrder

    def breaks_once(request):
        monkeypatch.undo()
        honest(request)
        raise Fault(Code.UNAVAILABLE, "the connection broke")

    monkeypatch.setattr(host, "PlanGatewayOrder", breaks_once)
    assert trader.order(50).plan and trader.chain.gateway.order_count == 1
