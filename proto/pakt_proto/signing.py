"""secp256k1: Ethereum-style signatures by address, and statements by public key."""

from hashlib import sha256

from coincurve import PrivateKey, PublicKey
from sha3 import keccak_256

from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.wire import M, decode

_WALLET_V = (b"\x1b", b"\x1c")
_RECOVERY_ID = {b"\x00": b"\x00", b"\x01": b"\x01", b"\x1b": b"\x00", b"\x1c": b"\x01"}


def keccak(data: bytes) -> bytes:
    digest: bytes = keccak_256(data).digest()
    return digest


def address_of(key: PublicKey) -> bytes:
    return keccak(key.format(compressed=False)[1:])[12:]


def parse_public_key(data: bytes, field: str) -> PublicKey:
    try:
        return PublicKey(require_length(data, 33, field))
    except ValueError:
        raise invalid(f"{field} is not a secp256k1 public key") from None


def sign_digest(key: PrivateKey, digest: bytes) -> bytes:
    """r || s || v, where v is 27 or 28."""
    signature = key.sign_recoverable(digest, hasher=None)
    return signature[:64] + _WALLET_V[signature[64]]


def recover_address(digest: bytes, signature: bytes) -> bytes | None:
    """Takes v as 27 or 28, or as the 0 or 1 that some hardware wallets give."""
    recovery_id = _RECOVERY_ID.get(signature[64:])
    if recovery_id is None:
        return None
    try:
        key = PublicKey.from_signature_and_message(signature[:64] + recovery_id, digest, hasher=None)
    except ValueError:
        return None
    return address_of(key)


def require_signer(digest: bytes, signature: bytes, address: bytes, role: str) -> None:
    if recover_address(digest, signature) != address:
        raise Fault(Code.INVALID_SIGNATURE, f"the request is not signed by the {role} 0x{address.hex()}")


def sign_payload(key: PrivateKey, domain: bytes, payload: bytes) -> bytes:
    return key.sign(sha256(domain + payload).digest(), hasher=None)


def is_signed(key: PublicKey, domain: bytes, payload: bytes, signature: bytes) -> bool:
    try:
        return key.verify(signature, sha256(domain + payload).digest(), hasher=None)
    except ValueError:
        return False


def sign_statement(key: PrivateKey, domain: bytes, statement: M) -> Signed:
    payload = statement.SerializeToString()
    return Signed(payload=payload, signature=sign_payload(key, domain, payload))


def open_statement(kind: type[M], key: PublicKey, domain: bytes, signed: Signed) -> M:
    if not is_signed(key, domain, signed.payload, signed.signature):
        raise Fault(
            Code.VERIFICATION_FAILED, f"the {kind.DESCRIPTOR.name} is not signed by 0x{key.format().hex()}"
        )
    return decode(kind, signed.payload)
