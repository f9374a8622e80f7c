"""What an enclave seals to its witness, as MessagePack arrays. A new field goes last, with a default."""

from typing import Annotated

from msgspec import DecodeError, Meta, Struct, msgpack

from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_BATCH


class Commit(Struct, array_like=True, gc=False):
    """One step of one account, which counts only if the witness stores it."""

    account_id: bytes = b""
    sequence: int = 0
    # SHA-256 of the sealed state that the enclave started from; of no bytes for a new account.
    starting_state_hash: bytes = b""
    # The date of the activation in force, if it has no token. Otherwise zero, so that a witness too old to
    # check tokens takes it as void.
    activation_ms: int = 0
    sealed_state: bytes = b""
    time_ms: int = 0
    request_hash: bytes = b""
    # An encoded SignedReceipt, and an encoded ReceiptInputs.
    answer: bytes = b""
    inputs: bytes = b""
    receipt_hash: bytes = b""
    is_activation: bool = False
    # When the signature in the answer expires; 2^64 - 1 if never, zero if there is none.
    signature_expires_ms: int = 0
    # Of the activation that this commit stores. Release 0.1.0's enclave sends none.
    token: bytes = b""


class Export(Struct, array_like=True, gc=False):
    """An account's key on its way to the owner, which the witness passes on only once it has recorded that."""

    account_id: bytes
    # The owner's KeyExport.
    recipient_key: bytes
    owner_signature: bytes
    # An encoded Signed. The key in it is encrypted to the recipient, so the witness cannot read it.
    key_statement: bytes


class CommitBatch(Struct, array_like=True, gc=False):
    measurement: bytes
    epoch: int
    commits: Annotated[list[Commit], Meta(max_length=MAX_BATCH)]
    # Each piece that the commits cite, once.
    evidence: list[bytes]
    # In a batch of its own.
    export: Export | None = None

    def account_ids(self) -> list[bytes]:
        exported = [self.export.account_id] if self.export else []
        return [commit.account_id for commit in self.commits] + exported


encode_commits = msgpack.Encoder().encode
_decode = msgpack.Decoder(CommitBatch).decode


def decode_commits(encoded: bytes) -> CommitBatch:
    try:
        return _decode(encoded)
    except (DecodeError, RecursionError):
        raise invalid(f"not a valid batch of at most {MAX_BATCH} commits") from None
