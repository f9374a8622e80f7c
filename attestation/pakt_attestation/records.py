"""What a file of receipts holds, whatever its format. Readers yield these, and verify none of them."""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import IO, NamedTuple

from pakt_proto.archive import read_archive
from pakt_proto.faults import Code, Fault
from pakt_proto.receipts import receipt_hash, receipt_id, sequence_of, split_hashes
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.deployment_pb2 import Deployment
from pakt_proto.v1.receipt_pb2 import ReceiptInputs, ReceiptPage, SignedReceipt
from pakt_proto.wire import decode


class Start(NamedTuple):
    deployment: Deployment
    # An archive holds every account of its deployment, and an export one.
    is_archive: bool


class Record(NamedTuple):
    signed: SignedReceipt
    inputs: bytes
    # By id.
    evidence: Mapping[bytes, bytes]


class Head(NamedTuple):
    signed: Signed


class Damage(NamedTuple):
    """Readers go on after it where they can, since a later receipt may prove a fork."""

    problem: str


Item = Start | Record | Head | Damage
# Each item comes with its place, such as "line 3".
Items = Iterator[tuple[str, Item]]


def evidence_by_id(page: ReceiptPage) -> dict[bytes, bytes]:
    return {sha256(piece).digest(): piece for piece in page.evidence}


def archive_items(stream: IO[bytes]) -> Items:
    place, count = "header", 0
    try:
        deployment, pages = read_archive(stream)
        yield place, Start(deployment, is_archive=True)
        for page in pages:
            evidence = evidence_by_id(page)
            for record in page.records:
                count += 1
                place = f"record {count}"
                signed = decode(SignedReceipt, record.answer)
                yield place, Record(signed, record.inputs, evidence)
                if record.receipt_id != receipt_id(
                    sequence_of(record.receipt_id), receipt_hash(signed.receipt)
                ):
                    yield place, Damage("receipt_id is not that of the signed receipt")
            place = f"after record {count}"
    except Fault as fault:
        yield place, Damage(fault.message)


def cited_evidence(inputs: ReceiptInputs, available: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    try:
        return {key: available[key] for key in split_hashes(inputs.evidence_ids)}
    except KeyError:
        message = "evidence that the receipt cites is missing or has been edited"
        raise Fault(Code.VERIFICATION_FAILED, message) from None
