"""Receipt hashes and ids, and the Merkle tree that lets a batch share one signature."""

import re
from hashlib import sha256

from coincurve import PublicKey

from pakt_proto import domains
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.signing import is_signed
from pakt_proto.v1.receipt_pb2 import Receipt, SignedReceipt
from pakt_proto.wire import decode

_RECEIPT_ID = re.compile(r"([1-9][0-9]{0,17})-[0-9a-f]{32}")


def receipt_hash(receipt: bytes) -> bytes:
    return sha256(domains.RECEIPT + receipt).digest()


def receipt_id(sequence: int, hashed: bytes) -> str:
    return f"{sequence}-{hashed[:16].hex()}"


def sequence_of(identifier: str) -> int:
    match = _RECEIPT_ID.fullmatch(identifier)
    if not match:
        raise invalid("receipt_id must be a sequence number, a hyphen and 32 hex digits")
    return int(match[1])


def split_hashes(joined: bytes) -> list[bytes]:
    return [joined[start : start + 32] for start in range(0, len(joined), 32)]


def _parent(one: bytes, other: bytes) -> bytes:
    # Sorting the pair spares paths their left and right flags.
    return sha256(domains.RECEIPT_NODE + (one + other if one < other else other + one)).digest()


def merkle_tree(leaves: list[bytes]) -> tuple[bytes, list[bytes]]:
    """The root, and each leaf's path to it."""
    if len(leaves) == 1:
        return leaves[0], [b""]
    half = len(leaves) // 2
    left, left_paths = merkle_tree(leaves[:half])
    right, right_paths = merkle_tree(leaves[half:])
    return _parent(left, right), [path + right for path in left_paths] + [path + left for path in right_paths]


def merkle_root(leaf: bytes, path: bytes) -> bytes:
    for sibling in split_hashes(path):
        leaf = _parent(leaf, sibling)
    return leaf


class ReceiptOpener:
    """Checks receipts against one deployment key. Neighbours from one batch cost one verification."""

    def __init__(self, deployment_key: PublicKey) -> None:
        self._key = deployment_key
        self._last_verified = (b"", b"")

    def open(self, signed: SignedReceipt) -> tuple[Receipt, bytes]:
        """The receipt and its hash."""
        hashed = receipt_hash(signed.receipt)
        statement = (merkle_root(hashed, signed.path), signed.signature)
        if statement != self._last_verified and not is_signed(self._key, domains.RECEIPT_ROOT, *statement):
            raise Fault(Code.VERIFICATION_FAILED, "the receipt is not signed by this deployment")
        self._last_verified = statement
        return decode(Receipt, signed.receipt), hashed
