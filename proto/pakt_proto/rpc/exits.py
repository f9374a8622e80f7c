"""Telling exits from everything else, so that queues and limits can put them first.

Here an exit is any intent that cannot add to a position: reduce-only orders, stops among them, and cancels.
It is read from the same bytes that the enclave would sign, so an open cannot pose as one. It grants only a
place in a queue: the enclave judges the request as it would any other.
"""

from collections.abc import Sequence
from typing import Any

from pakt_proto.faults import Fault
from pakt_proto.limits import MAX_INTENT_BYTES
from pakt_proto.nesting import load_json
from pakt_proto.v1.proposal_pb2 import Intent, Proposal
from pakt_proto.wire import decode

_CANCELS = ("cancel", "cancelByCloid", "scheduleCancel")


def are_exits(proposals: Sequence[Proposal]) -> bool:
    """All of them, so that one exit cannot carry a batch of opens past a limit."""
    return bool(proposals) and all(is_exit(proposal.intent) for proposal in proposals)


def is_exit(encoded_intent: bytes) -> bool:
    """False for anything malformed."""
    if len(encoded_intent) > MAX_INTENT_BYTES:
        return False
    try:
        intent = decode(Intent, encoded_intent)
        if intent.HasField("hyperliquid_action"):
            # Strictly, since two readers of a repeated key might each take another value.
            return _only_reduces(load_json(intent.hyperliquid_action.action_json, strict=True))
    except (Fault, ValueError):
        return False
    legs = intent.prepared_hyperliquid_order.legs
    return bool(legs) and all(leg.reduce_only for leg in legs)


def _only_reduces(action: Any) -> bool:
    match action:
        case {"type": "order", "orders": [_, *_] as orders}:
            return all(isinstance(order, dict) and order.get("r") is True for order in orders)
        case {"type": kind}:
            return kind in _CANCELS
    return False
