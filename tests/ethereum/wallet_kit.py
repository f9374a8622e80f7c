"""A wallet on the in-process stack, and intents as protobuf, so that the enclave sees even malformed ones."""

import itertools

from pakt.drafting.bitcoin import PLACEHOLDER_RECIPIENT
from pakt_proto.ethereum import ALLOWANCE_HOLDER
from pakt_proto.v1.ethereum_pb2 import PreparedErc20Approval, PreparedGatewayOrder, TransactionTerms
from pakt_proto.v1.pakt_service_pb2 import GetExecutionContextRequest
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_simulator.inprocess import Agent
from tests.drafting.draft_kit import edited
from tests.kit import USD

GWEI = 10**9
FINALITY_SECS = 65 * 12
# So that no two intents are the same request.
_tips = itertools.count(1)


class Wallet(Agent):
    """Holds 1,000 USDT and 1 ETH, under `usdt-gateway` with some limits changed. Gas defaults to $0.90."""

    def __init__(self, stack, allowance=0, **limits):
        super().__init__(stack, edited("usdt-gateway", **limits))
        self.stack, self.chain = stack, stack.ethereum
        if allowance:
            self.mine(self.approval(allowance))

    def terms(self, **changes):
        usual = {"gas_limit": 300_000, "max_fee_per_gas": GWEI, "max_priority_fee_per_gas": next(_tips)}
        return TransactionTerms(**usual | {"nonce": self.chain.nonce(self.key_address)} | changes)

    def approval(self, usdt, **terms):
        return Intent(
            prepared_erc20_approval=PreparedErc20Approval(amount=usdt * USD, terms=self.terms(**terms))
        )

    def plan(self, usdt=50, recipient=PLACEHOLDER_RECIPIENT, slippage_bps=50):
        return self.plan_order(usdt * USD, recipient, slippage_bps)

    def order(self, plan=None, tx=(), **terms):
        plan = plan or self.plan()
        usual = {"to": "0x" + ALLOWANCE_HOLDER.hex(), "data": "0x" + plan.calldata.hex(), "value": "0"}
        fields = usual | {"order_id": plan.order_id, "chain": "ethereum"} | dict(tx)
        return Intent(prepared_gateway_order=PreparedGatewayOrder(terms=self.terms(**terms), **fields))

    def sign(self, intent):
        outcome = self.propose(intent)
        assert outcome.submission, outcome.reason
        return outcome.submission

    def mine(self, intent):
        assert self.chain.send(self.sign(intent)).succeeded

    def refusal(self, intent, *kinds):
        outcome = self.propose(intent)
        assert not outcome.signature and not outcome.submission
        assert {violation.kind for violation in outcome.violations} == set(kinds), outcome.reason
        return outcome

    def context(self):
        return self.stack.host.GetExecutionContext(GetExecutionContextRequest(account_id=self.id)).context

    def used(self, kind):
        return next(int(gauge.actual) for gauge in self.context().headroom if gauge.kind == kind)

    def wait(self, seconds):
        self.stack.now_ms += seconds * 1000
