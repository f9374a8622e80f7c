"""The digest that the venue recovers a signer from, and the payload that it takes."""

import json
from typing import Any

import msgpack

from pakt_proto.signing import keccak
from pakt_proto.typed_data import Struct
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET

_DOMAIN = Struct(
    "EIP712Domain", name="string", version="string", chainId="uint256", verifyingContract="address"
)
_PREFIX = b"\x19\x01" + _DOMAIN.hash("Exchange", "1", 1337, bytes(20))
_AGENT = Struct("Agent", source="string", connectionId="bytes32")
_SOURCE: dict[int, str] = {CHAIN_HYPERLIQUID_MAINNET: "a", CHAIN_HYPERLIQUID_TESTNET: "b"}
_NO_VAULT = b"\x00"
_pack = msgpack.Packer().pack
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def action_digest(chain: int, action: dict[str, Any], nonce: int, expires_ms: int | None) -> bytes:
    """`action` must have its keys in the venue's order."""
    expiry = b"" if expires_ms is None else b"\x00" + expires_ms.to_bytes(8, "big")
    connection_id = keccak(_pack(action) + nonce.to_bytes(8, "big") + _NO_VAULT + expiry)
    return keccak(_PREFIX + _AGENT.hash(_SOURCE[chain], connection_id))


def exchange_payload(action: dict[str, Any], nonce: int, expires_ms: int, signature: bytes) -> str:
    """The body of POST /exchange."""
    r, s = signature[:32].hex().lstrip("0"), signature[32:64].hex().lstrip("0")
    return _to_json(
        {
            "action": action,
            "nonce": nonce,
            "signature": {"r": "0x" + r, "s": "0x" + s, "v": signature[64]},
            "vaultAddress": None,
            "expiresAfter": expires_ms,
        }
    )
