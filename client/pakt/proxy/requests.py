"""The body of a POST to /exchange: what it asks, and who signed it."""

import re
from typing import Annotated, Any, NamedTuple

import msgspec

from pakt.forwarding.requests import Json, Request
from pakt_enclave.venues.hyperliquid.encoding import action_digest
from pakt_proto.faults import invalid
from pakt_proto.signing import keccak, recover_address
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET

_Time = Annotated[int, msgspec.Meta(ge=1, le=2**53)]
_Scalar = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{1,64}\Z")]
_Address = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
# The official SDK signs as testnet for any URL but mainnet's. The Pakt decides the network.
_NETWORKS = (CHAIN_HYPERLIQUID_TESTNET, CHAIN_HYPERLIQUID_MAINNET)
_DECIMAL_KEYS = ("p", "s", "triggerPx")
_FLAG_KEYS = ("a", "f")
_PADDED_DECIMAL = re.compile(r"([0-9]+\.[0-9]*?)0*")


class _Signature(msgspec.Struct):
    r: _Scalar
    s: _Scalar
    v: Annotated[int, msgspec.Meta(ge=27, le=28)]


class _Body(msgspec.Struct, rename="camel"):
    action: Json
    nonce: _Time
    signature: _Signature
    vault_address: _Address | None = None
    expires_after: _Time | None = None


class Signed(NamedTuple):
    request: Request
    # The same for each copy of it.
    identity: bytes


def authenticate(document: Any, proposer: bytes) -> Signed:
    """Raises a Fault unless the proposer key signed it, and some Pakt could sign it too."""
    try:
        body = msgspec.convert(document, _Body)
        vault_address = body.vault_address and body.vault_address.lower()
        request = Request(_canonical(body.action), body.nonce, body.expires_after, vault_address)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise invalid(f"this is not a request that /exchange takes: {error}") from None
    r, s = int(body.signature.r, 16), int(body.signature.s, 16)
    signature = r.to_bytes(32) + s.to_bytes(32) + bytes([body.signature.v])
    vault = bytes.fromhex(vault_address[2:]) if vault_address else b""
    # The venue hashes its own encoding of the action, and a client may have hashed the one that it sent.
    for action in (request.action, body.action):
        for network in _NETWORKS:
            digest = action_digest(network, action, body.nonce, body.expires_after, vault)
            if recover_address(digest, signature) == proposer:
                content = msgspec.json.encode([request.action, body.expires_after, vault_address])
                return Signed(request, keccak(content))
    raise invalid("User or API Wallet does not exist: sign with the profile's proposer_key, and no other key")


def _canonical(action: Json) -> Json:
    """Spelt as the enclave requires, where the venue would take another spelling of the same thing."""
    fields = {key: value for key, value in action.items() if not (key in _FLAG_KEYS and value is False)}
    canonical: Json = _respelt(fields, "")
    return canonical


def _respelt(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return {name: _respelt(each, name) for name, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_respelt(each, key) for each in value]
    if not isinstance(value, str):
        return value
    if key in _DECIMAL_KEYS and len(value) <= 80 and (padded := _PADDED_DECIMAL.fullmatch(value)):
        return padded[1].removesuffix(".")
    return value.lower() if value.startswith("0x") else value
