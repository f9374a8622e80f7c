"""Has Gateway create at most one order for a request, however often it is sent and to whichever attestor."""

import time

from pakt_attestor.ethereum.gateway import Declined, create_order, get_quote
from pakt_attestor.ethereum.plans import Plans, Request
from pakt_attestor.ethereum.transport import JsonEndpoint
from pakt_attestor.evidence import unavailable
from pakt_proto.clock import Clock
from pakt_proto.faults import Fault, invalid
from pakt_proto.limits import GATEWAY_TIMEOUT_SECS
from pakt_proto.v1.ethereum_pb2 import GatewayOrderTerms, PlannedGatewayOrder

# By then a living attestor has heard from Gateway, and stored what it heard.
_CLAIM_SECS = GATEWAY_TIMEOUT_SECS + 5
_POLL_SECS = 0.1


def plan_once(
    gateway: JsonEndpoint,
    plans: Plans,
    clock: Clock,
    wallet: bytes,
    request_id: bytes,
    terms: GatewayOrderTerms,
) -> PlannedGatewayOrder:
    request = Request(wallet, request_id, terms.SerializeToString())
    if not plans.claim_of(request):
        quoted = get_quote(gateway, wallet, terms, clock())
        if plans.claim(request, clock()):
            try:
                plan, calldata = create_order(gateway, quoted)
                plans.complete(request, plan, calldata)
            except Declined:
                plans.release(request)
                raise
            except Fault as fault:
                plans.fail(request, fault.message)
                raise
            return PlannedGatewayOrder(order_id=plan.order_id, calldata=calldata)
    return _earlier_order(plans, clock, request)


def _earlier_order(plans: Plans, clock: Clock, request: Request) -> PlannedGatewayOrder:
    """Waits while the first sending is under way."""
    for _ in range(round(_CLAIM_SECS / _POLL_SECS)):
        claim = plans.claim_of(request)
        if claim is None:
            raise unavailable(
                "Gateway declined this request while it was being sent again: send it once more"
            )
        if claim.terms != request.terms:
            raise invalid("request_id was already used for an order with other terms")
        if claim.order_id and claim.calldata:
            return PlannedGatewayOrder(order_id=claim.order_id, calldata=claim.calldata)
        if claim.failure:
            raise _lost(claim.failure)
        if clock() > claim.claimed_ms + _CLAIM_SECS * 1000:
            break
        time.sleep(_POLL_SECS)
    raise _lost("its attestor stopped while asking Gateway")


def _lost(reason: str) -> Fault:
    return invalid(f"this request has no plan and never will, so prepare a new order: {reason}")
