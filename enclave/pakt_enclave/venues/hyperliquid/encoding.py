"""The digest that the venue recovers a signer from, and the payload that it takes."""

from typing import Any, ClassVar

from msgspec import json, msgpack

from pakt_enclave.venues.base import Request
from pakt_enclave.venues.hyperliquid.parsing import Parsed
from pakt_proto import typed_data
from pakt_proto.signing import keccak
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET

_DOMAIN = typed_data.Struct(
    "EIP712Domain", name="string", version="string", chainId="uint256", verifyingContract="address"
)
_PREFIX = b"\x19\x01" + _DOMAIN.hash("Exchange", "1", 1337, bytes(20))
_AGENT = typed_data.Struct("Agent", source="string", connectionId="bytes32")
_AGENT_START: dict[int, bytes] = {
    CHAIN_HYPERLIQUID_MAINNET: _AGENT.encode("a"),
    CHAIN_HYPERLIQUID_TESTNET: _AGENT.encode("b"),
}
_pack, _to_json = msgpack.Encoder().encode, json.Encoder().encode


def action_digest(
    chain: int, action: dict[str, Any], nonce: int, expires_ms: int | None, vault: bytes = b""
) -> bytes:
    """`action` must have its keys in the venue's order."""
    expiry = b"" if expires_ms is None else b"\x00" + expires_ms.to_bytes(8)
    account = b"\x01" + vault if vault else b"\x00"
    connection_id = keccak(_pack(action) + nonce.to_bytes(8) + account + expiry)
    return keccak(_PREFIX + keccak(_AGENT_START[chain] + connection_id))


class HyperliquidRequest(Request, kw_only=True):
    submission_type: ClassVar[str] = "hyperliquid_exchange_request"
    parsed: Parsed

    def submission(self, signature: bytes) -> str:
        parsed = self.parsed
        return exchange_payload(parsed.wire, parsed.nonce, parsed.expires_ms, signature, parsed.vault)


def exchange_payload(
    action: dict[str, Any], nonce: int, expires_ms: int, signature: bytes, vault: bytes = b""
) -> str:
    """The body of POST /exchange."""
    r, s = signature[:32].hex().lstrip("0"), signature[32:64].hex().lstrip("0")
    return _to_json(
        {
            "action": action,
            "nonce": nonce,
            "signature": {"r": "0x" + r, "s": "0x" + s, "v": signature[64]},
            "vaultAddress": "0x" + vault.hex() if vault else None,
            "expiresAfter": expires_ms,
        }
    ).decode()
