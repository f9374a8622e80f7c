"""Asks the attestor to create a Gateway order for an account's wallet."""

from typing import Any

from pakt_host.relay import Relay
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.v1.attestor_service_pb2 import AttestorServicePlanGatewayOrderRequest
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_WALLET
from pakt_proto.v1.pakt_service_pb2 import PlanGatewayOrderRequest, PlanGatewayOrderResponse
from pakt_proto.v1.witness_service_pb2 import AccountLookup, ReadAccountsRequest


def plan_order(
    request: PlanGatewayOrderRequest, relay: Relay, attestor: Any, witness: Any
) -> PlanGatewayOrderResponse:
    """An order reserves Gateway's liquidity, so only a wallet with an active Pakt gets one."""
    account_id = require_length(request.account_id, 32, "account_id")
    lookup = AccountLookup(account_id=account_id, with_activation=True)
    read = ReadAccountsRequest(deployment_id=relay.deployment_id, lookups=[lookup])
    [stored] = relay.ask_witness(witness.ReadAccounts, read).accounts
    if not stored.active:
        raise Fault(Code.PAKT_NOT_ACTIVE, "this account has no active Pakt")
    if stored.activation.account.kind != ACCOUNT_KIND_WALLET:
        raise invalid("a Gateway order needs a wallet account")
    asked = AttestorServicePlanGatewayOrderRequest(wallet=stored.activation.key_address, terms=request.terms)
    return PlanGatewayOrderResponse(order=attestor.PlanGatewayOrder(asked).order)
