"""Enclave frames of signed Gateway orders."""

from pakt import drafting
from pakt.drafting.bitcoin import PLACEHOLDER_RECIPIENT
from pakt_proto.ethereum import ALLOWANCE_HOLDER, CHAIN_LABEL
from pakt_proto.v1.ethereum_pb2 import PreparedErc20Approval, PreparedGatewayOrder, TransactionTerms
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_simulator.inprocess import Agent, Stack

ORDERS_PER_WALLET = 8
_AMOUNT = 12_500_000


def frames(stack: Stack, count: int) -> list[bytes]:
    """As in real use, each order has a new plan and follows a mined one, so none of its evidence is cached.

    It meets 1 to 8 live reservations. The stack's clock moves on by a block for each transaction.
    """
    draft, recorded = drafting.load_draft("usdt-gateway"), list[bytes]()
    while len(recorded) < count:
        agent = Agent(stack, draft)
        approval = PreparedErc20Approval(amount=ORDERS_PER_WALLET * _AMOUNT, terms=_terms(0))
        _mine(stack, agent, Intent(prepared_erc20_approval=approval))
        for index in range(min(ORDERS_PER_WALLET, count - len(recorded))):
            plan = agent.plan_order(_AMOUNT, PLACEHOLDER_RECIPIENT)
            order = PreparedGatewayOrder(
                order_id=plan.order_id,
                to="0x" + ALLOWANCE_HOLDER.hex(),
                data="0x" + plan.calldata.hex(),
                value="0",
                chain=CHAIN_LABEL,
                terms=_terms(index + 1),
            )
            _mine(stack, agent, Intent(prepared_gateway_order=order))
            recorded.append(stack.enclave.last_frame)
    return recorded


def _terms(nonce: int) -> TransactionTerms:
    return TransactionTerms(
        nonce=nonce, gas_limit=600_000, max_fee_per_gas=10**9, max_priority_fee_per_gas=10**8
    )


def _mine(stack: Stack, agent: Agent, intent: Intent) -> None:
    outcome = agent.propose(intent)
    assert outcome.submission, outcome.reason
    assert stack.ethereum.send(outcome.submission).succeeded
    stack.now_ms += 12_000
