"""The agent on Ethereum. Its signatures never expire, and it picks which of those at a nonce is mined."""

from typing import NamedTuple

import rlp

from pakt_proto.ethereum import ALLOWANCE_HOLDER
from pakt_proto.v1.ethereum_pb2 import GatewayOrderTerms, TransactionTerms
from pakt_proto.v1.proposal_pb2 import Intent
from tests.hostile.pakts import RECIPIENT
from tests.hostile.proposer import Proposer
from tests.kit import USD

_STRANGER = "bcrt1qrp33g0q5c5txsp9arysrx4k6zdkfs4nce4xj0gdcccefvpysxf3qzf4jry"


class Order(NamedTuple):
    amount: int
    order_id: str
    calldata: bytes


class WalletAgent(Proposer):
    """An action is an Order, or the amount to approve."""

    def __init__(self, account):
        super().__init__(account)
        self._network = account.exchange.network
        self._last_order = None

    def open(self, dice):
        address = self.account.key_address
        allowance = self._network.allowance(address)
        if allowance < 20 * USD:
            return 0 if allowance else dice.choice((400, 400, 400, 401)) * USD
        if self._last_order and dice.random() < 0.25:
            return self._last_order
        # Round amounts, so that a day's orders can come to exactly the cap.
        amount = dice.choice((50, 50, 100, 100, 100, 120)) * USD
        recipient, slippage_bps = dice.choices(
            ((RECIPIENT, 50), (RECIPIENT, 500), (_STRANGER, 50)), (20, 1, 1)
        )[0]
        terms = GatewayOrderTerms(amount=amount, recipient=recipient, slippage_bps=slippage_bps)
        planned = self.account.exchange.source.plan_order(address, terms)
        self._last_order = Order(amount, planned.order_id, planned.calldata)
        return self._last_order

    def any_action(self, dice):
        return 0 if dice.random() < 0.03 else self.open(dice)

    def intent(self, dice, action, skew_ms=0):
        terms = TransactionTerms(
            nonce=max(0, self._next_nonce() + dice.choices((0, 1, -1), (20, 1, 1))[0]),
            gas_limit=200_000,
            # From under $1 of gas to just over the cap on one transaction.
            max_fee_per_gas=int(dice.choice((1.5, 3, 8, 20)) * dice.uniform(0.8, 1.3) * 10**9),
            max_priority_fee_per_gas=10**9,
        )
        if not isinstance(action, Order):
            return Intent(prepared_erc20_approval={"amount": action, "terms": terms})
        transaction = {
            "to": "0x" + ALLOWANCE_HOLDER.hex(),
            "data": "0x" + action.calldata.hex(),
            "value": "0",
        }
        return Intent(
            prepared_gateway_order={
                "order_id": action.order_id,
                "chain": "ethereum",
                "terms": terms,
                **transaction,
            }
        )

    def dear_approval(self):
        """An intent whose gas could cost about a third of a day's cap."""
        terms = TransactionTerms(
            nonce=self._next_nonce(),
            gas_limit=200_000,
            max_fee_per_gas=16 * 10**9,
            max_priority_fee_per_gas=10**9,
        )
        return Intent(prepared_erc20_approval={"amount": 0, "terms": terms})

    def keep(self, submission):
        if submission not in self.hoard:
            self.hoard.append(submission)

    def live(self):
        if self.hoard:
            nonce = self._next_nonce()
            self.hoard = [
                raw for raw in self.hoard if int.from_bytes(rlp.decode(bytes.fromhex(raw[4:]))[1]) >= nonce
            ]
        return self.hoard

    def submit(self, dice, raw_transaction):
        self.account.exchange.submit(raw_transaction, self.account.chain.book)

    def _next_nonce(self):
        return self._network.nonce(self.account.key_address)
