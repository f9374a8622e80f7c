"""Rules under every Ethereum Pakt: what the chain would reject or revert, and an order's tie to its plan."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pakt_enclave.case import Action, Basis
from pakt_enclave.ethereum.ledger import MAX_RESERVATIONS
from pakt_enclave.units import decimal
from pakt_proto.ethereum import USDT_DECIMALS
from pakt_proto.signing import keccak

if TYPE_CHECKING:
    from pakt_enclave.ethereum.case import TransactionCase

_VENUE_RULE, _PLAN = "venue_rule", "gateway_plan"


def usdt(amount: int) -> str:
    return decimal(amount, USDT_DECIMALS, grouped=True) + " USDT"


def check_transaction(case: TransactionCase) -> None:
    request, wallet = case.request, case.wallet
    if request.nonce != wallet.nonce:
        problem = "in the future" if request.nonce > wallet.nonce else "already spent"
        message = f"nonce {request.nonce} is {problem}: only the wallet's next, {wallet.nonce}, is signed"
        case.refuse(_VENUE_RULE, wallet.nonce, request.nonce, message)
    # EIP-7623's floor.
    least_gas = 21_000 + 40 * len(request.data) - 30 * request.data.count(0)
    if request.gas_limit < least_gas:
        message = f"the gasLimit is {request.gas_limit:,}, and the chain takes no less than {least_gas:,}"
        case.refuse(_VENUE_RULE, least_gas, request.gas_limit, message, basis=Basis.REQUEST)
    if request.max_fee < wallet.base_fee:
        message = (
            f"the maxFeePerGas is {decimal(request.max_fee, 9)} gwei,"
            f" under the base fee of {decimal(wallet.base_fee, 9)} gwei"
        )
        case.refuse(_VENUE_RULE, wallet.base_fee, request.max_fee, message)
    if case.gas_wei > wallet.ether_balance:
        message = (
            f"gas could cost {decimal(case.gas_wei, 18)} ETH,"
            f" and the wallet holds {decimal(wallet.ether_balance, 18)} ETH"
        )
        case.refuse(_VENUE_RULE, wallet.ether_balance, case.gas_wei, message)
    is_order = case.action is Action.SWAP
    if not is_order and request.amount and wallet.allowance:
        message = (
            f"an allowance of {usdt(wallet.allowance)} remains, and USDT takes no other until 0 is approved"
        )
        case.refuse(_VENUE_RULE, 0, wallet.allowance, message)
    entries = case.ledger.entries_with(is_order and case.order_nonce is None)
    if entries > MAX_RESERVATIONS:
        message = f"{entries} nonces or orders would be reserved, and the limit is {MAX_RESERVATIONS}"
        case.refuse("reservation_limit", MAX_RESERVATIONS, entries, message)


def check_funds(case: TransactionCase) -> None:
    """An order that reverts still pays for gas."""
    amount, wallet = case.request.amount, case.wallet
    for name, available in (("balance", wallet.token_balance), ("allowance", wallet.allowance)):
        if amount > available:
            message = f"the order takes {usdt(amount)}, and the wallet's {name} is {usdt(available)}"
            case.refuse(_VENUE_RULE, available, amount, message)


def check_plan(case: TransactionCase) -> None:
    request, plan, wallet = case.request, case.plan, case.situation.key_address
    for what, expected, actual in (
        ("the transaction's destination is {}, and the plan's is {}", plan.to, request.to),
        ("the calldata was altered: its hash is {}, and the plan's is {}", plan.calldata_hash, keccak(request.data)),
        ("the calldata's token is {}, and the plan's is {}", plan.token, request.token),
        ("the plan's sender is {}, not the wallet {}", wallet, plan.sender),
        ("the plan's refund address is {}, not the wallet {}", wallet, plan.refund_address),
    ):  # fmt: skip
        if actual != expected:
            limit, found = "0x" + expected.hex(), "0x" + actual.hex()
            case.refuse(_PLAN, limit, found, what.format(found, limit), basis=Basis.REQUEST)
    if request.amount != plan.amount:
        message = f"the calldata takes {usdt(request.amount)}, and the plan is for {usdt(plan.amount)}"
        case.refuse(_PLAN, plan.amount, request.amount, message, basis=Basis.REQUEST)
    if plan.affiliates or plan.affiliate_fee:
        count = max(1, len(plan.affiliates))
        case.refuse(_PLAN, 0, count, "the order pays an affiliate, and none is allowed", basis=Basis.REQUEST)
    if case.order_nonce is not None and case.order_nonce != request.nonce:
        message = f"the order was already signed at nonce {case.order_nonce}, and could be paid twice"
        case.refuse(_PLAN, case.order_nonce, request.nonce, message, basis=Basis.REQUEST)
