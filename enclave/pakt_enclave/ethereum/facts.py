"""Reading the evidence for a decision: the wallet at one block, and an order's plan."""

from pakt_enclave.case import Situation
from pakt_enclave.evidence import EvidenceNeeded, age_problem
from pakt_proto.ethereum import FEEDS, HOW_TO_PLAN
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.common_pb2 import CHAIN_ETHEREUM_MAINNET
from pakt_proto.v1.ethereum_pb2 import (
    EthereumFreshness,
    GatewayPlan,
)
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed, EvidenceQuery


def wallet_query(wallet: bytes, token: bytes, spender: bytes, order_id: str = "") -> bytes:
    query = EvidenceQuery()
    asked = query.ethereum
    asked.chain, asked.wallet, asked.order_id = CHAIN_ETHEREUM_MAINNET, wallet, order_id
    allowance = asked.allowance
    allowance.token, allowance.spender = token, spender
    return query.SerializeToString()


def feed_name(feed: str) -> str:
    return feed.upper().replace("_", "/")


_FEED_FACTS = {feed: f"the {feed_name(feed)} feed" for feed in FEEDS}


class Wallet:
    """EthereumFacts, parsed once. `plan` is empty unless the query named an order."""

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
        "plan",
        "time_ms",
        "token_balance",
    )

    def __init__(self, evidence: Evidence) -> None:
        facts, self.plan = evidence.ethereum.wallet, evidence.ethereum.plan
        self.time_ms, self.has_code = facts.time_ms, facts.has_code
        self.nonce, self.finalized_nonce = facts.nonce, facts.finalized_nonce
        self.day_old_nonce, self.day_old_time_ms = facts.day_old_nonce, facts.day_old_time_ms
        self.base_fee, self.allowance = int.from_bytes(facts.base_fee), int.from_bytes(facts.allowance)
        self.ether_balance = int.from_bytes(facts.ether_balance)
        self.token_balance = int.from_bytes(facts.token_balance)
        self.feeds = {"btc_usd": facts.btc_usd, "eth_usd": facts.eth_usd, "usdt_usd": facts.usdt_usd}

    def price(self, feed: str) -> int:
        """In 10^-8 dollars."""
        return self.feeds[feed].answer_e8

    def feed_problem(self, feed: str, max_age_ms: int, now_ms: int) -> str:
        read = self.feeds[feed]
        if read.answer_e8 <= 0:
            return f"{_FEED_FACTS[feed]} gave no positive price"
        return age_problem(_FEED_FACTS[feed], read.updated_ms, 0, max_age_ms, now_ms)


NO_WALLET = Wallet(Evidence())


def read_wallet(situation: Situation, query: bytes, feed_ages_ms: dict[str, int]) -> Wallet:
    """With each of those feeds usable. Raises EvidenceNeeded otherwise."""
    policy, now_ms, usage = situation.policy, situation.now_ms, situation.usage.on_ethereum()
    source = policy.state_source
    wallet = situation.evidence.read(query, source.pubkey, Wallet, source.state_source_id)
    problem = ""
    if wallet:
        problem = age_problem(
            "the wallet", wallet.time_ms, usage.last_used_ms, policy.max_staleness_ms, now_ms
        )
        for feed, max_age_ms in feed_ages_ms.items():
            problem = problem or wallet.feed_problem(feed, max_age_ms, now_ms)
    if problem or not wallet:
        freshness = EthereumFreshness(time_ms=max(usage.last_used_ms, now_ms - policy.max_staleness_ms))
        raise EvidenceNeeded([EvidenceNeed(query=query, ethereum=freshness, problem=problem)])
    if wallet.has_code:
        raise Fault(
            Code.UNSUPPORTED_ACCOUNT_MODE,
            "the wallet has delegated to a contract (EIP-7702), which could act outside the Pakt",
        )
    usage.last_used_ms = wallet.time_ms
    return wallet


def require_live(plan: GatewayPlan, situation: Situation) -> None:
    """Unlike other evidence a plan cannot be read afresh, so the caller must make another."""
    now_ms = situation.now_ms
    if now_ms >= plan.deadline_ms:
        late_secs = (now_ms - plan.deadline_ms) // 1000
        raise invalid(f"the order's plan is stale: its deadline passed {late_secs} s ago; {HOW_TO_PLAN}")
    if problem := age_problem("the order's plan", plan.time_ms, 0, situation.policy.max_staleness_ms, now_ms):
        raise invalid(f"{problem}; {HOW_TO_PLAN}")
