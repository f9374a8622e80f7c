"""What the enclave does with the evidence that a host hands it, and what the host's cache must not do."""

import pytest
from coincurve import PrivateKey

from pakt import Fault
from pakt.intents import parse_intent
from pakt_proto import domains
from pakt_proto.signing import sign_statement
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceQuery
from pakt_proto.v1.pakt_service_pb2 import ListReceiptsRequest
from pakt_simulator.inprocess import Agent, Stack
from tests.kit import USD, balanced, minimal
from tests.trading.actions import ioc, order


def buy(stack, agent, **leg):
    stack.now_ms += 1
    timing = {"nonce": stack.now_ms, "expires_after_ms": stack.now_ms + 15_000}
    return agent.propose(parse_intent({"kind": "hyperliquid_action", "action": order(ioc(**leg)), **timing}))


def tamper(stack, monkeypatch, change):
    """Passes each piece of account evidence through `change`."""
    honest = stack.attestor.GetEvidence

    def get_evidence(request):
        response = honest(request)
        for need, result in zip(request.needs, response.results, strict=True):
            if EvidenceQuery.FromString(need.query).HasField("hyperliquid_account"):
                result.signed = change(result.signed)
        return response

    monkeypatch.setattr(stack.attestor, "GetEvidence", get_evidence)


def resigned(key, edit):
    def change(signed):
        evidence = Evidence.FromString(Signed.FromString(signed).payload)
        edit(evidence)
        return sign_statement(key, domains.EVIDENCE, evidence).SerializeToString()

    return change


def assert_faults(stack, agent, says):
    def count():
        return len(
            stack.host.ListReceipts(ListReceiptsRequest(selection={"account_id": agent.id})).page.records
        )

    before = count()
    with pytest.raises(Fault, match=f"evidence_unavailable: .*{says}"):
        buy(stack, agent)
    assert count() == before


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)


def test_another_accounts_evidence(stack, monkeypatch):
    rich, poor, seen = Agent(stack, balanced(), deposit=10**6), Agent(stack, balanced(), deposit=1), []
    tamper(stack, monkeypatch, lambda signed: seen.append(signed) or seen[0])
    assert buy(stack, rich).signature
    assert_faults(stack, poor, "for another account")


def test_another_key_or_source(stack, monkeypatch):
    agent = Agent(stack, balanced())
    with monkeypatch.context() as patch:
        tamper(stack, patch, resigned(PrivateKey(), lambda evidence: None))
        assert_faults(stack, agent, "not signed by the Pakt's key")
    with monkeypatch.context() as patch:
        tamper(
            stack,
            patch,
            resigned(stack.attestor_key, lambda evidence: setattr(evidence, "state_source_id", 2)),
        )
        assert_faults(stack, agent, "state source 2")
    with monkeypatch.context() as patch:
        tamper(stack, patch, lambda signed: b"\xff")
        assert_faults(stack, agent, "malformed")
    assert buy(stack, agent).signature


@pytest.mark.parametrize("fact", ["mode_time_ms", "fees_time_ms", "orders_time_ms"])
def test_each_fact_may_be_as_old_as_the_heartbeat_and_no_older(stack, monkeypatch, fact):
    agent, age_ms = Agent(stack, balanced()), 900_001
    age = resigned(
        stack.attestor_key,
        lambda evidence: setattr(evidence.hyperliquid_account, fact, stack.now_ms - age_ms),
    )
    tamper(stack, monkeypatch, age)
    assert_faults(stack, agent, "is stale: 900.001 s old, limit 900 s")
    age_ms = 900_000
    assert buy(stack, agent).signature


def test_an_account_never_goes_back_to_older_facts(stack, monkeypatch):
    agent, seen = Agent(stack, balanced()), []
    with monkeypatch.context() as patch:
        tamper(stack, patch, lambda signed: seen.append(signed) or signed)
        assert buy(stack, agent).signature and buy(stack, agent).signature
    tamper(stack, monkeypatch, lambda signed: seen[0])
    assert_faults(stack, agent, "older than what this account last used")


def test_equity_is_marked_down_to_newer_marks_but_never_up(stack, monkeypatch):
    for mark, equity in [(2900, 900), (3100, 1000)]:
        stack.venue.set_mark("ETH", 3000)
        agent, seen = Agent(stack, minimal(equity_floor={"floor_usd_micro": 2000 * USD})), []
        stack.venue.set_position(agent.user, "ETH", 1)
        with monkeypatch.context() as patch:
            tamper(stack, patch, lambda signed, seen=seen: seen.append(signed) or seen[0])
            buy(stack, agent)
            seen[0] = seen[-1]
            stack.venue.set_mark("ETH", mark)
            assert buy(stack, agent).violations[0].actual == str(equity * USD - 27_000)


def test_a_cache_never_causes_a_refusal(tmp_path):
    stack = Stack(tmp_path, fact_lifetime_ms=600_000)
    agent = Agent(stack, minimal(total_exposure_cap={"max_usd_micro": 70 * USD}))
    assert buy(stack, agent).signature
    stack.now_ms += 17_001
    assert buy(stack, agent).signature, "the first reservation has expired"
    stack.now_ms += 17_001
    stack.venue.set_mark("BTC", 61_000)
    assert buy(stack, agent, price="61000").signature, "the mark has moved"
