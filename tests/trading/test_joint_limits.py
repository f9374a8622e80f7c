"""Corners where reservations, cached facts and other callers meet. All in one process."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest

from pakt_enclave.venues.hyperliquid.encoding import action_digest, exchange_payload
from pakt_enclave.venues.hyperliquid.evidence import account_query
from pakt_proto import domains
from pakt_proto.faults import Fault
from pakt_proto.signing import sign_digest, sign_statement
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET as MAINNET
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.enclave_pb2 import Batch, EnclaveRequest
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction, HyperliquidFreshness
from pakt_proto.v1.proposal_pb2 import Intent, Proposal
from pakt_proto.wire import read_frame, write_frame
from pakt_simulator.inprocess import Agent, Stack
from tests.kit import BTC, ETH, asset, minimal
from tests.trading.actions import cancel, ioc, on_position, open_with_stop, order, set_leverage, trigger

STOPS = {"protective_orders": {"max_slippage_bps": 1000}, "require_stop_loss": {}}
_earlier = count()


def intent(stack, action):
    nonce, expiry = stack.now_ms - next(_earlier), stack.now_ms + 15_000
    message = HyperliquidAction(action_json=json.dumps(action), nonce=nonce, expires_after_ms=expiry)
    return Intent(hyperliquid_action=message)


def execute(stack, agent, action):
    outcome = agent.propose(intent(stack, action))
    assert outcome.signature, outcome.reason
    assert stack.venue.exchange(json.loads(outcome.submission))["status"] == "ok"


def test_expired_reservations_in_many_assets_never_need_more_than_the_venue_budget(tmp_path):
    stack, assets = Stack(tmp_path, fact_lifetime_ms=None, weight_per_minute=1200), range(21, 61)
    agent = Agent(stack, minimal(allowed_assets={"assets": [asset(i) for i in (BTC, *assets)]}), 100_000)
    for index in assets:
        stack.venue.set_position(agent.user, f"SIM{index}", "1")
    for start in range(0, 40, 10):
        execute(stack, agent, order(*[ioc(index, "1", "100") for index in assets[start : start + 10]]))
    for index in assets:
        stack.venue.set_position(agent.user, f"SIM{index}", "0")
    stack.now_ms += 120_000
    execute(stack, agent, order(ioc()))


def test_promise_2_an_old_leverage_setting_is_not_used_after_its_change_is_released(tmp_path):
    stack = Stack(tmp_path, fact_lifetime_ms=None)
    limits = {"liquidity_reserve": {"min_bps": 3000}, "leverage_setting_cap": {"max_x": 10}}
    agent = Agent(stack, minimal(**limits))
    stack.venue.rest_order(agent.user, "ETH", True, "0.2", "2990")
    execute(stack, agent, set_leverage(1, ETH))
    stack.now_ms += 18_000
    query = account_query(MAINNET, bytes.fromhex(agent.user[2:]), [0], [BTC])

    def attested(**freshness):
        need = EvidenceNeed(query=query, hyperliquid=HyperliquidFreshness(**freshness))
        return stack.attestor.GetEvidence(GetEvidenceRequest(needs=[need])).results[0].signed

    at_10x = attested(positions_ms=stack.now_ms - 500)
    offered, honest_call = attested(settings_ms={ETH: stack.now_ms - 500}), stack.enclave.call

    def call(request):
        request.batch.queries.append(query)
        request.batch.evidence.append(offered)
        return honest_call(request)

    stack.enclave.call = call
    execute(stack, agent, order(ioc(size="0.0002")))
    offered = at_10x
    assert agent.propose(intent(stack, order(ioc(size="0.06")))).violations[0].kind == "liquidity_reserve"


def test_resting_orders_do_not_cost_a_setting_each_for_every_heartbeat(tmp_path):
    stack = Stack(tmp_path, fact_lifetime_ms=None, weight_per_minute=1200)
    agent = Agent(stack, minimal(heartbeat_config={"max_staleness_secs": 10}))
    for index in range(21, 31):
        stack.venue.rest_order(agent.user, f"SIM{index}", True, "0.2", "99")
    for _ in range(16):
        assert agent.propose(intent(stack, order(ioc()))).signature
        stack.now_ms += 11_000


def test_promise_2_an_open_cannot_bring_liquidation_past_a_hoarded_stop(tmp_path):
    stack = Stack(tmp_path)
    agent = Agent(stack, minimal(**STOPS))
    assert agent.propose(intent(stack, open_with_stop("0.075", "48000"))).signature
    second = agent.propose(intent(stack, open_with_stop("0.075", "56000")))
    assert "An earlier open's stop at $48,000 is beyond liquidation" in second.reason


def test_an_attested_position_of_no_size_needs_no_stop(tmp_path):
    stack = Stack(tmp_path)
    agent, honest_call = Agent(stack, minimal(**STOPS)), stack.enclave.call

    def call(request):
        for index, signed in enumerate(request.batch.evidence):
            evidence = Evidence.FromString(Signed.FromString(signed).payload)
            if evidence.HasField("hyperliquid_account"):
                evidence.hyperliquid_account.positions.add(asset=ETH, leverage=10)
                again = sign_statement(stack.attestor_key, domains.EVIDENCE, evidence)
                request.batch.evidence[index] = again.SerializeToString()
        return honest_call(request)

    stack.enclave.call = call
    assert agent.propose(intent(stack, open_with_stop())).signature


@pytest.mark.parametrize(
    "theirs",
    [on_position(trigger("59500", market=False)), order(trigger("59500", size="0.01") | {"r": False})],
    ids=["a stop-limit", "not reduce-only"],
)
def test_the_owners_stop_is_replaced_only_by_one_as_tight(tmp_path, theirs):
    stack = Stack(tmp_path)
    agent = Agent(stack, minimal(**STOPS))
    stack.venue.set_position(agent.user, "BTC", "0.01")
    placed = theirs, stack.now_ms, stack.now_ms + 9000
    signature = sign_digest(agent.owner_key, action_digest(MAINNET, *placed))
    stack.venue.exchange(json.loads(exchange_payload(*placed, signature)))
    [owners] = stack.venue.open_orders(agent.user)
    for stop, allowed in (("59499", False), ("59500", True)):
        stack.now_ms += 20_000
        # A looser one that could replace the owner's is not even signed.
        if allowed or theirs["grouping"] != "positionTpsl":
            execute(stack, agent, on_position(trigger(stop)))
        else:
            assert not agent.propose(intent(stack, on_position(trigger(stop)))).signature
        stack.now_ms += 1000
        assert bool(agent.propose(intent(stack, cancel(owners["oid"]))).signature) == allowed


def test_one_callers_bulk_does_not_fail_anothers_exit(tmp_path):
    stack = Stack(tmp_path, fact_lifetime_ms=None)
    agent, neighbour = Agent(stack, minimal()), Agent(stack, minimal())
    direct_call, queued = stack.enclave.call, Event()

    def call(request):
        queued.wait()
        pipe = io.BytesIO()
        write_frame(pipe, request.SerializeToString())
        read_frame(io.BytesIO(pipe.getvalue()))
        return direct_call(request)

    stack.enclave.call = call
    bulk = Proposal(account_id=neighbour.id, pakt_root=neighbour.root, intent=bytes(1_000_000))
    with ThreadPoolExecutor(41) as pool:
        for _ in range(40):
            pool.submit(stack.host.CheckExecution, rpc.CheckExecutionRequest(proposal=bulk))
        exit_ = pool.submit(agent.propose, intent(stack, order(ioc(buy=False, reduce=True))))
        queued.wait(0.5)
        queued.set()
    assert exit_.result().signature


@pytest.mark.parametrize("time_ms", [2**53 + 1, 2**64 - 1])
def test_a_time_too_late_to_add_to_is_turned_away(tmp_path, time_ms):
    with pytest.raises(Fault, match="time_ms is not a time in milliseconds"):
        Stack(tmp_path).enclave.call(EnclaveRequest(batch=Batch(time_ms=time_ms)))
