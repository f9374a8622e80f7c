"""Preparing the two Ethereum requests: a USDT approval, and a Gateway order that the attestor creates.

Nonce, base fee and the estimate of gas are the host's unsigned word. The enclave checks the first two again,
and holds the gas to the Pakt's caps.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from pakt.account import Account
from pakt.signed_pakt import decoded
from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.ethereum import BitcoinRecipients, GasCostCap, TokenSpender
from pakt_enclave.fields import ETHEREUM, Uint, chain_name
from pakt_enclave.units import BPS, decimal
from pakt_enclave.venues.ethereum.encoding import approve_calldata
from pakt_proto.certificates import open_evidence
from pakt_proto.ethereum import CHAIN_LABEL, REQUEST_ID_BYTES, USDT_DECIMALS, least_sats, plan_query
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.signing import keccak
from pakt_proto.v1.context_pb2 import ExecutionContext
from pakt_proto.v1.ethereum_pb2 import (
    EthereumCall,
    GasEstimate,
    GatewayOrderTerms,
    GatewayPlan,
    PlannedGatewayOrder,
)
from pakt_proto.v1.pakt_service_pb2 import EstimateGasRequest, PlanGatewayOrderRequest

DEFAULT_SLIPPAGE_BPS = 50
# Gateway's own SDK adds the larger of these to an order's estimate, since a route can cost more when mined.
_MARGIN_PERCENT = 20
_ORDER_CUSHION_GAS = 300_000
# Only for a transaction that has no estimate.
_APPROVAL_GAS = 70_000
_ORDER_GAS = 600_000
_TIP_WEI = 100_000_000


@dataclass(frozen=True)
class Gas:
    """Fees are in wei. By default the tip is 0.1 gwei, and the most is twice the base fee plus the tip.

    The limit is by default the node's estimate, with a margin.
    """

    limit: int | None = None
    max_fee: int | None = None
    priority_fee: int | None = None


_USUAL_GAS = Gas()


class Prepared(NamedTuple):
    """Nothing is signed yet: pass the first two to `Account.propose`."""

    pakt_root: bytes
    intent: dict[str, Any]
    # For an order, what the attestor signed.
    plan: GatewayPlan | None = None

    def request(self) -> dict[str, Any]:
        """As `pakt propose` reads it."""
        return {"pakt_root": self.pakt_root.hex(), "intent": self.intent}


def prepare_approval(account: Account, amount: int, gas: Gas = _USUAL_GAS) -> Prepared:
    """`amount` is in millionths of a USDT; zero resets the allowance.

    Each call makes a new request, which is decided afresh. Proposing the same one again replays its answer.
    """
    Uint(64).validate(amount, "amount")
    context, policy = _context(account)
    terms = _terms(context, gas)
    if gas.limit is None:
        terms["gasLimit"] = _approval_gas(account, policy, amount)
    approval = {
        "amount": amount,
        **terms,
        "prepared_at_ms": account.next_nonce(),
    }
    return Prepared(context.pakt_root, {"kind": "prepared_erc20_approval", "approval": approval})


def prepare_order(
    account: Account,
    amount: int,
    recipient: str | None = None,
    slippage_bps: int = DEFAULT_SLIPPAGE_BPS,
    gas: Gas = _USUAL_GAS,
) -> Prepared:
    """Creates the order at Gateway, good for five minutes. The recipient defaults to the Pakt's only one."""
    Uint(64, 1).validate(amount, "amount")
    Uint(16, 1, BPS - 1).validate(slippage_bps, "slippage_bps")
    context, policy = _context(account)
    terms = _terms(context, gas)
    if recipient is None:
        recipient, *others = policy.require(BitcoinRecipients).addresses
        if others:
            raise invalid(f"name the recipient, one of {', '.join([recipient, *others])}")
    if not recipient.isascii():
        raise invalid("recipient must be a Bitcoin address")
    asked = GatewayOrderTerms(amount=amount, recipient=recipient, slippage_bps=slippage_bps)
    connection = account.connection
    request = PlanGatewayOrderRequest(
        account_id=account.id, terms=asked, request_id=os.urandom(REQUEST_ID_BYTES)
    )
    order = _plan(account, request)

    evidence, valid_ms = open_evidence(connection.profile.attestor_key, order.evidence)
    if connection.clock() not in valid_ms:
        raise Fault(
            Code.VERIFICATION_FAILED, "the order's plan is signed under a certificate that is not in force"
        )
    plan = evidence.ethereum.plan
    planned = GatewayOrderTerms(amount=plan.amount, recipient=plan.recipient, slippage_bps=plan.slippage_bps)
    query = plan_query(context.key_address, order.order_id)
    # The enclave would sign any plan within the Pakt, so only the caller can tell that this one is its own.
    if (planned, evidence.query, plan.calldata_hash) != (asked, query, keccak(order.calldata)):
        raise Fault(
            Code.VERIFICATION_FAILED, "the host returned another order than the one that was asked for"
        )
    if gas.limit is None:
        estimate = _estimate(account, plan.to, order.calldata)
        terms["gasLimit"] = _order_gas(estimate, amount, context, _affordable_gas(context, policy, terms))
    tx = {"to": "0x" + plan.to.hex(), "data": "0x" + order.calldata.hex(), "value": "0", "chain": CHAIN_LABEL}
    body = {"order_id": order.order_id, "transaction": {"tx": tx, **terms}}
    return Prepared(context.pakt_root, {"kind": "prepared_gateway_order", "order": body}, plan)


def describe_plan(plan: GatewayPlan) -> str:
    return (
        f"Order {plan.order_id}: {decimal(plan.amount, USDT_DECIMALS)} USDT for about"
        f" {decimal(plan.output_sats, 8)} BTC ({decimal(least_sats(plan), 8)} after slippage) to {plan.recipient}."
        f" It must be mined within {(plan.deadline_ms - plan.time_ms) // 1000} s."
    )


def _context(account: Account) -> tuple[ExecutionContext, Policy]:
    response = account.context()
    context = response.context
    if context.chain not in ETHEREUM:
        raise invalid(
            f"Gateway needs an Ethereum Pakt, and the active one is for {chain_name(context.chain)}"
        )
    if context.account_unavailable:
        code, _, message = context.account_unavailable.partition(": ")
        raise Fault(Code(code), message)
    return context, decoded(response.activation.canonical_ssz).policy


def _plan(account: Account, request: PlanGatewayOrderRequest) -> PlannedGatewayOrder:
    """A call that broke is sent once more. Its id gets the same order, if there is one."""
    try:
        return account.connection.host.PlanGatewayOrder(request).order
    except Fault as fault:
        if fault.code != Code.UNAVAILABLE:
            raise
    return account.connection.host.PlanGatewayOrder(request).order


def _estimate(account: Account, to: bytes, data: bytes) -> GasEstimate:
    request = EstimateGasRequest(account_id=account.id, call=EthereumCall(to=to, data=data))
    return account.connection.host.EstimateGas(request).estimate


def _with_margin(gas: int) -> int:
    return gas * (100 + _MARGIN_PERCENT) // 100


def _approval_gas(account: Account, policy: Policy, amount: int) -> int:
    """An approval of 0 is the way out, so it must not depend on an estimate."""
    route = policy.require(TokenSpender)
    with suppress(Fault):
        if gas := _estimate(account, route.token, approve_calldata(route.spender, amount)).gas:
            return _with_margin(gas)
    return _APPROVAL_GAS


def _order_gas(estimate: GasEstimate, amount: int, context: ExecutionContext, affordable: int) -> int:
    """The cushion gives way to the Pakt's cap. The margin does not: running out of gas wastes all of it."""
    if estimate.gas:
        return max(_with_margin(estimate.gas), min(estimate.gas + _ORDER_CUSHION_GAS, affordable))
    if amount > min(int(context.facts["allowance"]), int(context.facts["token_balance"])):
        # The enclave says which falls short, or signs if it has been made up by then.
        return _ORDER_GAS
    raise Fault(
        Code.EVIDENCE_UNAVAILABLE, f"the node says that Gateway's order would fail: {estimate.revert}"
    )


def _affordable_gas(context: ExecutionContext, policy: Policy, terms: dict[str, int]) -> int:
    """The most that the cap on one transaction allows at this fee, less 1% in case ETH's price moves."""
    cap_usd = Fraction(policy.require(GasCostCap).max_usd_micro, 10**6)
    try:
        usd_per_gas = Fraction(context.facts["eth_usd"]) * terms["maxFeePerGas"] / 10**18
        return int(cap_usd / usd_per_gas * 99 / 100)
    except (ValueError, ZeroDivisionError):  # the feed is stale or the fee is zero, which the enclave refuses
        return 0


def _terms(context: ExecutionContext, gas: Gas) -> dict[str, int]:
    tip = gas.priority_fee
    if tip is None:
        tip = _TIP_WEI if gas.max_fee is None else min(_TIP_WEI, gas.max_fee)
    terms = {
        "nonce": int(context.facts["next_nonce"]),
        "gasLimit": gas.limit or 0,
        "maxFeePerGas": 2 * int(context.facts["base_fee_wei"]) + tip if gas.max_fee is None else gas.max_fee,
        "maxPriorityFeePerGas": tip,
    }
    for name, value in terms.items():
        Uint(64).validate(value, name)
    return terms
