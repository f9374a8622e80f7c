"""Which venue handles each chain, and so which reads an intent."""

from typing import Any

from pakt_enclave.constraints.base import Policy
from pakt_enclave.fields import ETHEREUM, HYPERLIQUID
from pakt_enclave.venues.base import Request, Venue
from pakt_enclave.venues.ethereum.venue import Ethereum
from pakt_enclave.venues.hyperliquid.venue import Hyperliquid
from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_INTENT_BYTES
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.wire import decode

VENUES: dict[int, Venue[Any, Any, Any]] = {
    **dict.fromkeys(HYPERLIQUID, Hyperliquid()),
    **dict.fromkeys(ETHEREUM, Ethereum()),
}


def parse_intent(encoded: bytes, policy: Policy) -> Request:
    if len(encoded) > MAX_INTENT_BYTES:
        raise invalid(f"intent is {len(encoded)} bytes, over the limit of {MAX_INTENT_BYTES}")
    intent = decode(Intent, encoded)
    size = intent.ByteSize()
    intent.DiscardUnknownFields()
    if intent.ByteSize() != size:
        raise invalid("intent has a field that this enclave does not know")
    if not intent.HasField("kind"):
        if intent.digest:
            raise invalid("a bare digest cannot be checked against the Pakt: send the venue action with it")
        raise invalid("intent is empty")
    request: Request = VENUES[policy.chain].parse(intent, policy)
    if intent.digest and intent.digest != request.digest:
        raise invalid(
            f"digest 0x{intent.digest[:32].hex()} is not that of the action, which is 0x{request.digest.hex()}"
        )
    return request
