"""The export file: JSON Lines, one to a receipt. docs/reference/formats.md specifies it.

A line follows wholly from signed bytes, so the reader writes it again and compares.
"""

import json
from binascii import a2b_base64, b2a_base64
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import chain
from typing import Any

from coincurve import PublicKey

from pakt_attestation.records import Damage, Head, Item, Items, Record, Start, evidence_by_id
from pakt_proto import domains
from pakt_proto.clock import iso_time
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.limits import CLOCK_TOLERANCE_MS
from pakt_proto.nesting import DuplicateKey, load_json
from pakt_proto.receipts import receipt_hash, receipt_id, split_hashes
from pakt_proto.signing import open_statement
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.deployment_pb2 import Deployment
from pakt_proto.v1.receipt_pb2 import ChainHead, Receipt, ReceiptInputs, ReceiptPage, SignedReceipt, Status
from pakt_proto.wire import M, decode

VERSION = 1
EVIDENCE_WINDOW = 256

Line = dict[str, Any]


def export_lines(
    deployment: Deployment,
    witness_key: PublicKey,
    account_id: bytes,
    pages: Iterable[ReceiptPage],
    witness_time_ms: int,
) -> Iterator[str]:
    """Takes pages oldest first, with evidence. Ends at the first page's head, however the chain grows.

    `witness_time_ms` is from a status over the caller's challenge, taken before the first page.
    """
    pages = iter(pages)
    first = next(pages)
    head = open_statement(ChainHead, witness_key, domains.CHAIN_HEAD, first.head)
    if head.account_id != account_id:
        raise Fault(Code.VERIFICATION_FAILED, "the host returned another account's receipts")
    # An old head is validly signed too, and would hide every receipt since.
    if head.time_ms < witness_time_ms - CLOCK_TOLERANCE_MS:
        raise Fault(
            Code.VERIFICATION_FAILED,
            f"the host replayed the chain as of {iso_time(head.time_ms)}, which may hide later receipts",
        )
    writer = _Writer()
    opening: Line = {"deployment": _members(deployment)}
    closing = {"head": _members(first.head)}
    if not first.records:
        yield json.dumps({"version": VERSION, **opening, **closing})
        return
    expected = 0
    for page in chain([first], pages):
        evidence = evidence_by_id(page)
        for record in page.records:
            signed = decode(SignedReceipt, record.answer)
            line = writer.line(Record(signed, record.inputs, evidence)) | opening
            if expected not in (0, line["sequence"]):
                raise Fault(
                    Code.UNAVAILABLE, f"receipt {expected} was archived meanwhile, or withheld; export again"
                )
            if receipt_hash(signed.receipt) == head.receipt_hash:
                yield json.dumps(line | closing)
                return
            yield json.dumps(line)
            opening, expected = {}, line["sequence"] + 1
            if expected > head.sequence:
                raise Fault(Code.VERIFICATION_FAILED, "the host's receipts do not lead to the witness's head")
    raise Fault(Code.UNAVAILABLE, f"the host stopped before receipt {head.sequence}, the last; export again")


def export_items(lines: Iterable[str | bytes]) -> Items:
    writer = _Writer()
    place, is_first, ended = "", True, False
    for number, raw in enumerate(lines, 1):
        text = raw.decode(errors="surrogateescape") if isinstance(raw, bytes) else raw
        if not (text := text.removeprefix("\ufeff").strip()):
            continue
        place = f"line {number}"
        if ended:
            yield place, Damage("a line follows the signed head: it is duplicated or out of order")
        try:
            for item in _read_line(_parse(text), writer, is_first):
                ended = ended or isinstance(item, Head)
                yield place, item
        except Fault as fault:
            yield place, Damage(fault.message)
        is_first = False
    if is_first:
        yield "line 1", Damage("the file is empty")
    elif not ended:
        yield place, Damage("the file ends without the witness's signed head: its last lines are missing")


class _Writer:
    def __init__(self) -> None:
        self._window: OrderedDict[bytes, bytes] = OrderedDict()

    def line(self, record: Record) -> Line:
        signed = record.signed
        line = _readable(decode(Receipt, signed.receipt), receipt_hash(signed.receipt))
        line["signed_receipt"] = _members(signed)
        line["inputs"] = _base64(record.inputs)
        if carried := self._carry(decode(ReceiptInputs, record.inputs).evidence_ids, record.evidence):
            line["evidence"] = [_base64(piece) for piece in carried]
        return line

    def remembered(self, inputs: bytes) -> dict[bytes, bytes]:
        """The evidence that `inputs` cite and earlier lines carried."""
        cited = split_hashes(decode(ReceiptInputs, inputs).evidence_ids)
        return {key: self._window[key] for key in cited if key in self._window}

    def _carry(self, cited: bytes, evidence: Mapping[bytes, bytes]) -> list[bytes]:
        window = self._window
        try:
            new = {key: evidence[key] for key in split_hashes(cited) if key not in window}
        except KeyError:
            raise Fault(Code.VERIFICATION_FAILED, "evidence that a receipt cites is missing") from None
        window.update(new)
        while len(window) > EVIDENCE_WINDOW:
            window.popitem(last=False)
        return list(new.values())


_STATUS_NAMES = {number: name for name, number in Status.items()}


def _readable(receipt: Receipt, hashed: bytes) -> Line:
    outcome = receipt.outcome
    if outcome.status not in _STATUS_NAMES:
        raise invalid(f"the receipt's status, {outcome.status}, is unknown")
    where_set = {
        "reason": outcome.reason,
        "violations": [
            {"kind": each.kind, "limit": each.limit, "actual": each.actual, "message": each.message}
            for each in outcome.violations[:]
        ],
        "retry_after_ms": outcome.retry_after_ms,
        "submission_type": outcome.submission_type,
        "submission": outcome.submission,
        "digest": outcome.digest and "0x" + outcome.digest.hex(),
    }
    return {
        "version": VERSION,
        "sequence": receipt.sequence,
        "receipt_id": receipt_id(receipt.sequence, hashed),
        "time": iso_time(receipt.time_ms),
        "status": _STATUS_NAMES[outcome.status],
        **{name: value for name, value in where_set.items() if value},
        "pakt_root": receipt.pakt_root.hex(),
        "account_id": receipt.account_id.hex(),
        "time_ms": receipt.time_ms,
        "epoch": receipt.epoch,
    }


def _read_line(line: Line, writer: _Writer, is_first: bool) -> Iterator[Item]:
    if line.get("version") != VERSION:
        raise invalid(f"the line is not of version {VERSION}, the only one that this program reads")
    expected: Line = {"version": VERSION}
    if is_first:
        if "deployment" not in line:
            raise invalid("the file does not start with its deployment: its first lines are missing or moved")
        deployment = _message(Deployment, line, "deployment")
        expected["deployment"] = _members(deployment)
        yield Start(deployment, is_archive=False)
    # Only the export of a wholly archived chain has a line without a receipt.
    if not (is_first and line.keys() == {"version", "deployment", "head"}):
        signed, carried = _message(SignedReceipt, line, "signed_receipt"), line.get("evidence", [])
        pieces = [_bytes(each, "evidence") for each in (carried if isinstance(carried, list) else [None])]
        inputs = _bytes(line.get("inputs"), "inputs")
        evidence = writer.remembered(inputs) | {sha256(piece).digest(): piece for piece in pieces}
        record = Record(signed, inputs, evidence)
        yield record
        expected |= writer.line(record)
    if "head" in line:
        head = _message(Signed, line, "head")
        expected["head"] = _members(head)
        yield Head(head)
    for name, value in expected.items():
        # To Python, true and 1.0 both equal 1.
        if (found := line.get(name)) != value or type(found) is not type(value):
            raise invalid(f"{name} has been edited: it is not what the signed bytes say")
    if len(line) != len(expected):
        raise invalid(f"the field {min(line.keys() - expected.keys())[:40]!r} does not belong on this line")


def _parse(text: str) -> Line:
    try:
        line = load_json(text, strict=True)
    except DuplicateKey:
        raise invalid("the line has a key twice") from None
    except json.JSONDecodeError as error:
        raise invalid(f"not valid JSON in UTF-8: {error.msg}, column {error.colno}") from None
    except ValueError as error:
        raise invalid(f"not valid JSON: {error}") from None
    if not isinstance(line, dict):
        raise invalid("not a JSON object")
    return line


# An envelope is written member by member: its own encoding is unsigned, and could be padded unnoticed.
_MEMBERS: dict[type, tuple[str, ...]] = {
    Deployment: ("config", "public_key"),
    SignedReceipt: ("receipt", "path", "signature"),
    Signed: ("payload", "signature"),
}


def _members(envelope: Deployment | SignedReceipt | Signed) -> dict[str, str]:
    return {name: _base64(getattr(envelope, name)) for name in _MEMBERS[type(envelope)]}


def _message(kind: type[M], line: Line, key: str) -> M:
    members = line.get(key)
    if not isinstance(members, dict):
        raise invalid(f"{key} is missing, or is not an object")
    return kind(**{name: _bytes(members.get(name), f"{key}.{name}") for name in _MEMBERS[kind]})


def _base64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()


def _bytes(text: Any, field: str) -> bytes:
    try:
        return a2b_base64(text)
    except (ValueError, TypeError):
        raise invalid(f"{field} is missing, or is not base64") from None
