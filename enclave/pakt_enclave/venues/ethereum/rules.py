"""Rules under every Ethereum Pakt: what the chain would reject or revert, and an order's tie to its plan."""

from pakt_enclave.constraints.base import Breaches
from pakt_enclave.model.proposed import Basis, Breach
from pakt_enclave.units import decimal, usdt
from pakt_enclave.wallet.actions import Approval, GatewayOrder
from pakt_enclave.wallet.facts import Wallet
from pakt_enclave.wallet.ledger import MAX_RESERVATIONS
from pakt_enclave.wallet.proposed import ProposedTransaction
from pakt_proto.signing import keccak

_VENUE_RULE = "venue_rule"
_PLAN = "gateway_plan"


def check_transaction(proposed: ProposedTransaction) -> Breaches:
    action, wallet = proposed.action, proposed.wallet
    if action.nonce != wallet.nonce:
        problem = "in the future" if action.nonce > wallet.nonce else "already spent"
        message = f"nonce {action.nonce} is {problem}: only the wallet's next, {wallet.nonce}, is signed"
        yield Breach(_VENUE_RULE, wallet.nonce, action.nonce, message)
    # EIP-7623's floor.
    least_gas = 21_000 + 40 * len(action.data) - 30 * action.data.count(0)
    if action.gas_limit < least_gas:
        message = f"the gasLimit is {action.gas_limit:,}, and the chain takes no less than {least_gas:,}"
        yield Breach(_VENUE_RULE, least_gas, action.gas_limit, message, Basis.REQUEST)
    if action.max_fee_wei < wallet.base_fee_wei:
        message = (
            f"the maxFeePerGas is {decimal(action.max_fee_wei, 9)} gwei,"
            f" under the base fee of {decimal(wallet.base_fee_wei, 9)} gwei"
        )
        yield Breach(_VENUE_RULE, wallet.base_fee_wei, action.max_fee_wei, message)
    if proposed.gas_wei > wallet.balance_wei:
        message = (
            f"gas could cost {decimal(proposed.gas_wei, 18)} ETH,"
            f" and the wallet holds {decimal(wallet.balance_wei, 18)} ETH"
        )
        yield Breach(_VENUE_RULE, wallet.balance_wei, proposed.gas_wei, message)
    if isinstance(action, Approval) and action.tokens_micro and wallet.allowance_micro:
        message = f"an allowance of {usdt(wallet.allowance_micro)} remains, and USDT takes no other until 0 is approved"
        yield Breach(_VENUE_RULE, 0, wallet.allowance_micro, message)
    entries = max(len(proposed.ledger_if_signed.nonces), len(proposed.ledger_if_signed.order_ids))
    if entries > MAX_RESERVATIONS:
        message = f"{entries} nonces or orders would be reserved, and the limit is {MAX_RESERVATIONS}"
        yield Breach("reservation_limit", MAX_RESERVATIONS, entries, message)


def check_plan(order: GatewayOrder, proposed: ProposedTransaction, address: bytes) -> Breaches:
    plan = proposed.wallet.plan
    for what, expected, actual in (
        ("the transaction's destination is {}, and the plan's is {}", plan.to, order.to),
        ("the calldata was altered: its hash is {}, and the plan's is {}", plan.calldata_hash, keccak(order.data)),
        ("the calldata's token is {}, and the plan's is {}", plan.token, order.token),
        ("the plan's sender is {}, not the wallet {}", address, plan.sender),
        ("the plan's refund address is {}, not the wallet {}", address, plan.refund_address),
    ):  # fmt: skip
        if actual != expected:
            limit, found = "0x" + expected.hex(), "0x" + actual.hex()
            yield Breach(_PLAN, limit, found, what.format(found, limit), Basis.REQUEST)
    if order.tokens_micro != plan.amount:
        message = f"the calldata takes {usdt(order.tokens_micro)}, and the plan is for {usdt(plan.amount)}"
        yield Breach(_PLAN, plan.amount, order.tokens_micro, message, Basis.REQUEST)
    if plan.affiliates or plan.affiliate_fee:
        count = max(1, len(plan.affiliates))
        yield Breach(_PLAN, 0, count, "the order pays an affiliate, and none is allowed", Basis.REQUEST)
    bound_nonce = proposed.ledger_if_signed.nonce_of_order(order.order_id)
    if bound_nonce != order.nonce:
        message = f"the order was already signed at nonce {bound_nonce}, and could be paid twice"
        yield Breach(_PLAN, bound_nonce, order.nonce, message, Basis.REQUEST)


def check_funds(order: GatewayOrder, wallet: Wallet) -> Breaches:
    """An order that reverts still pays for gas."""
    for name, available in (("balance", wallet.tokens_micro), ("allowance", wallet.allowance_micro)):
        if order.tokens_micro > available:
            message = (
                f"the order takes {usdt(order.tokens_micro)}, and the wallet's {name} is {usdt(available)}"
            )
            yield Breach(_VENUE_RULE, available, order.tokens_micro, message)
