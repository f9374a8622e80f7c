"""What a receipt's and a venue's signature cover, from docs/reference/formats.md and the venue's SDK."""

from functools import lru_cache
from hashlib import sha256

from coincurve import PublicKey
from hyperliquid.utils.signing import action_hash
from sha3 import keccak_256


def keccak(*parts):
    return keccak_256(b"".join(parts)).digest()


_EXCHANGE = keccak(
    keccak(b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"),
    keccak(b"Exchange"),
    keccak(b"1"),
    (1337).to_bytes(32, "big"),
    bytes(32),
)
_AGENT = keccak(b"Agent(string source,bytes32 connectionId)")
_public_key = lru_cache(PublicKey)


def receipt_hash(receipt):
    return sha256(b"pakt/receipt/1\0" + receipt).digest()


def is_signed_by(deployment_key, signed):
    node = receipt_hash(signed.receipt)
    for start in range(0, len(signed.path), 32):
        pair = sorted([node, signed.path[start : start + 32]])
        node = sha256(b"pakt/receipt-node/1\0" + b"".join(pair)).digest()
    return _public_key(deployment_key).verify(signed.signature, b"pakt/receipt-root/1\0" + node)


def venue_digest(payload, testnet):
    connection = action_hash(
        payload["action"], payload["vaultAddress"], payload["nonce"], payload["expiresAfter"]
    )
    return keccak(b"\x19\x01", _EXCHANGE, keccak(_AGENT, keccak(b"b" if testnet else b"a"), connection))


def signer(digest, signature):
    recoverable = signature[:64] + bytes([signature[64] - 27])
    key = PublicKey.from_signature_and_message(recoverable, digest, hasher=None)
    return keccak(key.format(compressed=False)[1:])[12:]
