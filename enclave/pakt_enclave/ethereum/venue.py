"""From an Ethereum intent, or a request for context, to a case."""

from pakt_enclave.artifact.fields import chain_name
from pakt_enclave.case import Situation
from pakt_enclave.constraints.ethereum import BitcoinRecipients, PriceFeedAges, TokenSpender
from pakt_enclave.ethereum import facts, requests
from pakt_enclave.ethereum.case import TransactionCase
from pakt_enclave.ethereum.facts import NO_WALLET, Wallet
from pakt_enclave.policy import Policy
from pakt_enclave.units import decimal
from pakt_proto.faults import invalid
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext
from pakt_proto.v1.ethereum_pb2 import PreparedErc20Approval
from pakt_proto.v1.proposal_pb2 import Intent


def parse(intent: Intent, policy: Policy) -> requests.Request:
    kind = intent.WhichOneof("kind")
    if kind == "prepared_gateway_order":
        return requests.from_order(intent.prepared_gateway_order)
    if kind == "prepared_erc20_approval":
        route = policy.require(TokenSpender)
        return requests.from_approval(intent.prepared_erc20_approval, route.token, route.spender)
    raise invalid(f"{kind} is not an Ethereum intent, and the active Pakt is for {chain_name(policy.chain)}")


def prepare(request: requests.Request, situation: Situation) -> TransactionCase:
    route = situation.policy.require(TokenSpender)
    feed_ages_ms = situation.policy.require(PriceFeedAges).limits_ms()
    if not request.order_id:
        # Revoking an allowance must not wait for prices that it does not use.
        feed_ages_ms = {"eth_usd": feed_ages_ms["eth_usd"]}
    query = facts.wallet_query(situation.key_address, route.token, route.spender, request.order_id)
    wallet = facts.read_wallet(situation, query, feed_ages_ms)
    if request.order_id:
        facts.require_live(wallet.plan, situation)
    return TransactionCase(situation, request, query, wallet)


def describe(selection: ContextSelection, situation: Situation, context: ExecutionContext) -> TransactionCase:
    policy = situation.policy
    if selection.assets:
        raise invalid("selection.assets holds Hyperliquid ids, and the active Pakt is for Ethereum")
    route = policy.require(TokenSpender)
    query, wallet = facts.wallet_query(situation.key_address, route.token, route.spender), NO_WALLET
    context.facts.update(
        chain_id=str(route.chain_id),
        token="0x" + route.token.hex(),
        spender="0x" + route.spender.hex(),
        bitcoin_recipients=" ".join(policy.require(BitcoinRecipients).addresses),
    )
    if not selection.marks_only:
        wallet = facts.read_wallet(situation, query, {})
        context.facts.update(_describe_wallet(wallet, situation))
    nothing = requests.from_approval(PreparedErc20Approval(), route.token, route.spender)
    case = TransactionCase(situation, nothing, query, wallet)
    context.live_reservations = len(case.ledger.usage.nonces)
    return case


def _describe_wallet(wallet: Wallet, situation: Situation) -> dict[str, str]:
    prices = {
        feed: wallet.feed_problem(feed, max_age_ms, situation.now_ms) or decimal(wallet.price(feed), 8)
        for feed, max_age_ms in situation.policy.require(PriceFeedAges).limits_ms().items()
    }
    return prices | {
        "next_nonce": str(wallet.nonce),
        "base_fee_wei": str(wallet.base_fee),
        "ether_balance_wei": str(wallet.ether_balance),
        "token_balance": str(wallet.token_balance),
        "allowance": str(wallet.allowance),
    }
