"""An Ethereum transaction beside the facts that it is judged on."""

from copy import copy
from typing import Self

from pakt_enclave.case import Action, Case, Situation, Trade
from pakt_enclave.ethereum import rules
from pakt_enclave.ethereum.facts import Wallet
from pakt_enclave.ethereum.ledger import Ledger
from pakt_enclave.ethereum.requests import Request
from pakt_enclave.units import ceil_div, counted, dollars
from pakt_enclave.windows import DAY_MS
from pakt_proto.ethereum import USDT, least_sats
from pakt_proto.limits import NEVER
from pakt_proto.v1.evidence_pb2 import EvidenceNeed

# Wei times a price in 10^-8 dollars.
_GAS_VALUE_PER_MICRO = 10**20
# Three epochs. It only shapes the advice on when to retry.
_USUAL_FINALITY_MS = 3 * 32 * 12_000
_TRADE_NAME = "USDT in BTC, after fees and slippage,"


class TransactionCase(Case):
    signatures_expire = False
    request: Request

    def __init__(self, situation: Situation, request: Request, query: bytes, wallet: Wallet) -> None:
        super().__init__(situation)
        self.request, self._query, self.wallet = request, query, wallet
        self.plan = plan = wallet.plan
        # Even an order past its deadline can be mined, and then reverts at the wallet's cost.
        self.assets, self.legs, self.expires_ms = (request.token,), 1, NEVER
        self.ledger = ledger = Ledger(situation.usage.on_ethereum(), wallet, request.nonce, self.now_ms)
        self.gas_wei = request.gas_limit * request.max_fee
        self.gas_usd_micro = ceil_div(self.gas_wei * wallet.price("eth_usd"), _GAS_VALUE_PER_MICRO)

        self.trades = []
        if not request.order_id:
            self.action, self.tokens_out, self.order_nonce = Action.APPROVAL, 0, None
        else:
            self.action, self.tokens_out = Action.SWAP, request.amount
            self.order_nonce = ledger.nonce_of_order(request.order_id)
            # Any other token has no price here, and allowed_assets refuses it.
            if request.token == USDT:
                value_in = request.amount * 100 * wallet.price("usdt_usd")
                value_out = least_sats(plan) * wallet.price("btc_usd")
                self.trades.append(Trade(USDT, _TRADE_NAME, False, True, value_in, value_out, value_in))

        # With this transaction.
        self.reserved_gas_usd_micro = ledger.gas_with(self.gas_usd_micro)
        self.reserved_tokens_out = ledger.tokens_with(self.tokens_out)

    def check_venue_rules(self) -> None:
        rules.check_transaction(self)
        if self.action is Action.SWAP:
            rules.check_plan(self)
            rules.check_funds(self)

    def reserved_until_ms(self) -> int:
        return self.now_ms + _USUAL_FINALITY_MS + DAY_MS if self.ledger.usage.nonces else 0

    def without_reservations(self) -> Self:
        alone = copy(self)
        alone.breaches = []
        alone.reserved_gas_usd_micro, alone.reserved_tokens_out = self.gas_usd_micro, self.tokens_out
        return alone

    def describe_reservations(self) -> str:
        usage = self.ledger.usage
        return (
            f"{counted(len(usage.nonces), 'signed transaction')} may still be mined or not be final, with"
            f" {rules.usdt(sum(usage.nonce_tokens_out))} of orders and {dollars(sum(usage.nonce_gas_usd_micro))} of gas"
        )

    def refresh_needs(self) -> list[EvidenceNeed]:
        return [EvidenceNeed(query=self._query, refresh=True)]

    def record(self) -> None:
        super().record()
        self.ledger.reserve(self.gas_usd_micro, self.tokens_out)
        if self.action is Action.SWAP and self.order_nonce is None:
            self.ledger.bind_order(self.request.order_id, self.plan.deadline_ms)
