"""Checking a decision's evidence: the wallet at one block, and an order's plan."""

from pakt_enclave.venues.base import Inputs
from pakt_enclave.venues.evidence import EvidenceNeeded, age_problem
from pakt_enclave.wallet.facts import Wallet, feed_name
from pakt_proto.ethereum import HOW_TO_PLAN
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.common_pb2 import CHAIN_ETHEREUM_MAINNET
from pakt_proto.v1.ethereum_pb2 import EthereumFreshness, GatewayPlan
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed, EvidenceQuery


def wallet_query(wallet: bytes, token: bytes, spender: bytes, order_id: str = "") -> bytes:
    query = EvidenceQuery()
    query.ethereum.chain = CHAIN_ETHEREUM_MAINNET
    query.ethereum.wallet = wallet
    query.ethereum.order_id = order_id
    query.ethereum.allowance.token = token
    query.ethereum.allowance.spender = spender
    return query.SerializeToString()


def parse_wallet(evidence: Evidence) -> Wallet:
    facts = evidence.ethereum.wallet
    return Wallet(
        time_ms=facts.time_ms,
        has_code=facts.has_code,
        nonce=facts.nonce,
        finalized_nonce=facts.finalized_nonce,
        day_old_nonce=facts.day_old_nonce,
        day_old_time_ms=facts.day_old_time_ms,
        base_fee_wei=int.from_bytes(facts.base_fee),
        balance_wei=int.from_bytes(facts.ether_balance),
        tokens_micro=int.from_bytes(facts.token_balance),
        allowance_micro=int.from_bytes(facts.allowance),
        feeds={"btc_usd": facts.btc_usd, "eth_usd": facts.eth_usd, "usdt_usd": facts.usdt_usd},
        plan=evidence.ethereum.plan,
    )


def feed_problem(wallet: Wallet, feed: str, max_age_ms: int, now_ms: int) -> str:
    name = f"the {feed_name(feed)} feed"
    if wallet.price_e8(feed) <= 0:
        return f"{name} gave no positive price"
    return age_problem(name, wallet.feeds[feed].updated_ms, 0, max_age_ms, now_ms)


def read_wallet(query: bytes, feed_ages_ms: dict[str, int], inputs: Inputs) -> Wallet:
    """With each of those feeds usable. Raises EvidenceNeeded otherwise."""
    policy, now_ms = inputs.policy, inputs.now_ms
    last_used_ms = inputs.usage.ethereum.last_used_ms if inputs.usage.ethereum else 0
    wallet = inputs.evidence.read(query, policy.state_source_key, parse_wallet, policy.state_source_id)
    problem = ""
    if wallet:
        problem = age_problem("the wallet", wallet.time_ms, last_used_ms, policy.max_staleness_ms, now_ms)
        for feed, max_age_ms in feed_ages_ms.items():
            problem = problem or feed_problem(wallet, feed, max_age_ms, now_ms)
    if problem or not wallet:
        freshness = EthereumFreshness(time_ms=max(last_used_ms, now_ms - policy.max_staleness_ms))
        raise EvidenceNeeded([EvidenceNeed(query=query, ethereum=freshness, problem=problem)])
    if wallet.has_code:
        message = "the wallet has delegated to a contract (EIP-7702), which could act outside the Pakt"
        raise Fault(Code.UNSUPPORTED_ACCOUNT_MODE, message)
    return wallet


def require_live(plan: GatewayPlan, inputs: Inputs) -> None:
    """Unlike other evidence a plan cannot be read afresh, so the caller must make another."""
    now_ms = inputs.now_ms
    if now_ms >= plan.deadline_ms:
        late_secs = (now_ms - plan.deadline_ms) // 1000
        raise invalid(f"the order's plan is stale: its deadline passed {late_secs} s ago; {HOW_TO_PLAN}")
    if problem := age_problem("the order's plan", plan.time_ms, 0, inputs.policy.max_staleness_ms, now_ms):
        raise invalid(f"{problem}; {HOW_TO_PLAN}")
