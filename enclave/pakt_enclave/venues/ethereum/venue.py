"""Ethereum's part of each step of a decision."""

from msgspec.structs import replace

from pakt_enclave.constraints.base import Breaches, Policy
from pakt_enclave.constraints.ethereum import BitcoinRecipients, PriceFeedAges, TokenSpender
from pakt_enclave.fields import chain_name
from pakt_enclave.units import decimal
from pakt_enclave.venues.base import Inputs, Venue
from pakt_enclave.venues.ethereum import parsing, rules
from pakt_enclave.venues.ethereum.facts import (
    feed_problem,
    parse_wallet,
    read_wallet,
    require_live,
    wallet_query,
)
from pakt_enclave.venues.ethereum.parsing import EthereumRequest
from pakt_enclave.venues.usage import Usage
from pakt_enclave.wallet.actions import GatewayOrder, NoTransaction, Transaction
from pakt_enclave.wallet.facts import Wallet
from pakt_enclave.wallet.ledger import WalletLedger
from pakt_enclave.wallet.proposed import ProposedTransaction
from pakt_proto.faults import invalid
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed
from pakt_proto.v1.proposal_pb2 import Intent


class Ethereum(Venue[EthereumRequest, Wallet, ProposedTransaction]):
    def parse(self, intent: Intent, policy: Policy) -> EthereumRequest:
        kind = intent.WhichOneof("kind")
        if kind == "prepared_gateway_order":
            return parsing.from_order(intent.prepared_gateway_order)
        if kind == "prepared_erc20_approval":
            route = policy.require(TokenSpender)
            return parsing.from_approval(intent.prepared_erc20_approval, route.token, route.spender)
        raise invalid(
            f"{kind} is not an Ethereum intent, and the active Pakt is for {chain_name(policy.chain)}"
        )

    def read_facts(self, request: EthereumRequest, inputs: Inputs) -> Wallet:
        query = _query(request.action, inputs)
        feed_ages_ms = inputs.policy.require(PriceFeedAges).limits_ms()
        if not isinstance(request.action, GatewayOrder):
            # Revoking an allowance must not wait for prices that it does not use.
            return read_wallet(query, {"eth_usd": feed_ages_ms["eth_usd"]}, inputs)
        wallet = read_wallet(query, feed_ages_ms, inputs)
        require_live(wallet.plan, inputs)
        return wallet

    def project(self, request: EthereumRequest, facts: Wallet, inputs: Inputs) -> ProposedTransaction:
        return _project(request.action, facts, inputs)

    def check_rules(
        self, request: EthereumRequest, proposed: ProposedTransaction, inputs: Inputs
    ) -> Breaches:
        yield from rules.check_transaction(proposed)
        if isinstance(proposed.action, GatewayOrder):
            yield from rules.check_plan(proposed.action, proposed, inputs.key_address)
            yield from rules.check_funds(proposed.action, proposed.wallet)

    def refresh_needs(self, request: EthereumRequest, facts: Wallet, inputs: Inputs) -> list[EvidenceNeed]:
        return [EvidenceNeed(query=_query(request.action, inputs), refresh=True)]

    def usage_if_refused(self, proposed: ProposedTransaction, inputs: Inputs) -> Usage:
        return replace(inputs.usage, ethereum=proposed.ledger)

    def usage_if_signed(
        self, request: EthereumRequest, proposed: ProposedTransaction, inputs: Inputs
    ) -> Usage:
        actions = inputs.usage.actions.after_spending(1, inputs.policy.rate_window_ms, inputs.now_ms)
        return replace(inputs.usage, actions=actions, ethereum=proposed.ledger_if_signed)

    def describe(
        self, selection: ContextSelection, inputs: Inputs, context: ExecutionContext
    ) -> ProposedTransaction:
        if selection.assets:
            raise invalid("selection.assets holds Hyperliquid ids, and the active Pakt is for Ethereum")
        route, nothing = inputs.policy.require(TokenSpender), NoTransaction()
        context.facts.update(
            chain_id=str(route.chain_id),
            token="0x" + route.token.hex(),
            spender="0x" + route.spender.hex(),
            bitcoin_recipients=" ".join(inputs.policy.require(BitcoinRecipients).addresses),
        )
        if selection.marks_only:
            wallet = parse_wallet(Evidence())
        else:
            wallet = read_wallet(_query(nothing, inputs), {}, inputs)
            context.facts.update(_describe_wallet(wallet, inputs))
        proposed = _project(nothing, wallet, inputs)
        context.live_reservations = len(proposed.ledger.nonces)
        return proposed


def _query(action: Transaction, inputs: Inputs) -> bytes:
    route = inputs.policy.require(TokenSpender)
    order_id = action.order_id if isinstance(action, GatewayOrder) else ""
    return wallet_query(inputs.key_address, route.token, route.spender, order_id)


def _project(action: Transaction, wallet: Wallet, inputs: Inputs) -> ProposedTransaction:
    ledger = (inputs.usage.ethereum or WalletLedger()).after_reading(wallet, inputs.now_ms)
    return ProposedTransaction(action, wallet, ledger, inputs.usage.actions, inputs.now_ms)


def _describe_wallet(wallet: Wallet, inputs: Inputs) -> dict[str, str]:
    prices = {
        feed: feed_problem(wallet, feed, max_age_ms, inputs.now_ms) or decimal(wallet.price_e8(feed), 8)
        for feed, max_age_ms in inputs.policy.require(PriceFeedAges).limits_ms().items()
    }
    return prices | {
        "next_nonce": str(wallet.nonce),
        "base_fee_wei": str(wallet.base_fee_wei),
        "ether_balance_wei": str(wallet.balance_wei),
        "token_balance": str(wallet.tokens_micro),
        "allowance": str(wallet.allowance_micro),
    }
