"""Reading the evidence for a decision: the wallet at one block, and an order's plan."""

from functools import lru_cache

from pakt_enclave.case import Situation
from pakt_enclave.evidence import age_problem
from pakt_proto.ethereum import FEEDS, HOW_TO_PLAN, plan_query
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.common_pb2 import CHAIN_ETHEREUM_MAINNET
from pakt_proto.v1.ethereum_pb2 import (
    EthereumFreshness,
    EthereumQuery,
    EthereumWallet,
    GatewayPlan,
    TokenAndSpender,
)
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed, EvidenceQuery


@lru_cache(maxsize=8192)
def wallet_query(wallet: bytes, token: bytes, spender: bytes) -> bytes:
    allowance = TokenAndSpender(token=token, spender=spender)
    query = EthereumQuery(chain=CHAIN_ETHEREUM_MAINNET, wallet=wallet, allowance=allowance)
    return EvidenceQuery(ethereum=query).SerializeToString()


def feed_name(feed: str) -> str:
    return feed.upper().replace("_", "/")


_FEED_FACTS = {feed: f"the {feed_name(feed)} feed" for feed in FEEDS}


class Wallet:
    """An EthereumWallet, parsed once."""

    __slots__ = (
        "allowance",
        "base_fee",
        "day_old_nonce",
        "day_old_time_ms",
        "ether_balance",
        "feeds",
        "finalized_nonce",
        "has_code",
        "nonce",
        "time_ms",
        "token_balance",
    )

    def __init__(self, facts: EthereumWallet) -> None:
        self.time_ms, self.has_code = facts.time_ms, facts.has_code
        self.nonce, self.finalized_nonce = facts.nonce, facts.finalized_nonce
        self.day_old_nonce, self.day_old_time_ms = facts.day_old_nonce, facts.day_old_time_ms
        self.base_fee, self.allowance = int.from_bytes(facts.base_fee), int.from_bytes(facts.allowance)
        self.ether_balance = int.from_bytes(facts.ether_balance)
        self.token_balance = int.from_bytes(facts.token_balance)
        self.feeds = {name: getattr(facts, name) for name in FEEDS}

    def price(self, feed: str) -> int:
        """In 10^-8 dollars."""
        answer: int = self.feeds[feed].answer_e8
        return answer

    def feed_problem(self, feed: str, max_age_ms: int, now_ms: int) -> str:
        read = self.feeds[feed]
        if read.answer_e8 <= 0:
            return f"{_FEED_FACTS[feed]} gave no positive price"
        return age_problem(_FEED_FACTS[feed], read.updated_ms, 0, max_age_ms, now_ms)


NO_WALLET = Wallet(EthereumWallet())
NO_PLAN = GatewayPlan()


def read_wallet(situation: Situation, query: bytes, feed_ages_ms: dict[str, int]) -> Wallet:
    """With each of those feeds usable. Otherwise NO_WALLET, and the situation has a need."""
    policy, now_ms, usage = situation.policy, situation.now_ms, situation.usage.ethereum
    source = policy.state_source
    wallet = situation.evidence.read(query, source.pubkey, _parse_wallet, source.state_source_id)
    problem = ""
    if wallet:
        problem = age_problem(
            "the wallet", wallet.time_ms, usage.last_used_ms, policy.max_staleness_ms, now_ms
        )
        for feed, max_age_ms in feed_ages_ms.items():
            problem = problem or wallet.feed_problem(feed, max_age_ms, now_ms)
        if not problem:
            if wallet.has_code:
                raise Fault(
                    Code.UNSUPPORTED_ACCOUNT_MODE,
                    "the wallet has delegated to a contract (EIP-7702), which could act outside the Pakt",
                )
            usage.last_used_ms = wallet.time_ms
            return wallet
    freshness = EthereumFreshness(time_ms=max(usage.last_used_ms, now_ms - policy.max_staleness_ms))
    situation.evidence.needs.append(EvidenceNeed(query=query, ethereum=freshness, problem=problem))
    return NO_WALLET


def read_plan(situation: Situation, order_id: str) -> GatewayPlan:
    """NO_PLAN if the host sent none, and the situation then has a need."""
    query, source = plan_query(situation.key_address, order_id), situation.policy.state_source
    plan = situation.evidence.read(query, source.pubkey, _parse_plan, source.state_source_id)
    if plan is None:
        situation.evidence.needs.append(EvidenceNeed(query=query))
        return NO_PLAN
    return plan


def require_live(plan: GatewayPlan, situation: Situation) -> None:
    """Unlike other evidence a plan cannot be read afresh, so the caller must make another."""
    now_ms = situation.now_ms
    if now_ms >= plan.deadline_ms:
        late_secs = (now_ms - plan.deadline_ms) // 1000
        raise invalid(f"the order's plan is stale: its deadline passed {late_secs} s ago; {HOW_TO_PLAN}")
    if problem := age_problem("the order's plan", plan.time_ms, 0, situation.policy.max_staleness_ms, now_ms):
        raise invalid(f"{problem}; {HOW_TO_PLAN}")


def _parse_wallet(evidence: Evidence) -> Wallet:
    if not evidence.ethereum.HasField("wallet"):
        raise Fault(Code.EVIDENCE_UNAVAILABLE, "the evidence holds no wallet")
    return Wallet(evidence.ethereum.wallet)


def _parse_plan(evidence: Evidence) -> GatewayPlan:
    if not evidence.ethereum.HasField("plan"):
        raise Fault(Code.EVIDENCE_UNAVAILABLE, "the evidence holds no plan")
    return evidence.ethereum.plan
