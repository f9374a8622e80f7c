"""Reading stored receipts, and annotating them."""

from collections.abc import Iterator, Sequence

from pakt_attestor.witness.accounts import Account, lock_accounts, read_accounts
from pakt_attestor.witness.early_disables import EarlyDisables
from pakt_attestor.witness.store import Scope
from pakt_attestor.witness.tokens import Tokens
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.receipts import receipt_id, sequence_of, split_hashes
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.receipt_pb2 import Annotation, ReceiptInputs, ReceiptPage, ReceiptRecord, ReceiptSelection
from pakt_proto.v1.witness_service_pb2 import AccountLookup, ReadAccountsResponse
from pakt_proto.wire import decode

MAX_ANNOTATIONS = 16
MAX_PAGE_RECORDS = 1000
_DEFAULT_PAGE_RECORDS = 100
PAGE_BYTES = 2_000_000
# Fetched at a time, so that large receipts are not read far past a page's end.
_CHUNK = 100
_ANNOTATION_BYTES = {"event": 64, "reason": 2000, "result": 8000}


def cited_evidence(inputs: bytes) -> list[bytes]:
    return split_hashes(decode(ReceiptInputs, inputs).evidence_ids)


def page_size(limit: int) -> int:
    return min(limit or _DEFAULT_PAGE_RECORDS, MAX_PAGE_RECORDS)


def look_up(
    scope: Scope, lookups: Sequence[AccountLookup], early: EarlyDisables, tokens: Tokens
) -> ReadAccountsResponse:
    found = read_accounts(scope, {lookup.account_id for lookup in lookups})
    wanting_tokens = {lookup.account_id for lookup in lookups if lookup.with_token}
    early.apply(scope, {key: found.setdefault(key, Account()) for key in wanting_tokens})
    pairs = [(found.get(lookup.account_id) or Account(), lookup) for lookup in lookups]
    asked = [account.request_id(lookup.request_hash) for account, lookup in pairs if lookup.request_hash]
    answered: dict[bytes, int] = (
        dict(scope.sql.run("SELECT id, sequence FROM requests WHERE id IN (?*)", asked)) if asked else {}
    )
    response = ReadAccountsResponse(epoch=scope.epoch)
    for account, lookup in pairs:
        stored = response.accounts.add(
            sealed_state=account.sealed_state, active=account.is_active(scope.epoch)
        )
        if sequence := answered.get(account.request_id(lookup.request_hash)):
            if record := _record(scope, account, sequence):
                stored.record.CopyFrom(record)
            else:
                stored.archived = True
        if lookup.with_activation and (activation := latest_activation(scope, account)):
            stored.activation.CopyFrom(activation)
        if lookup.with_token:
            stored.token = tokens.current(scope, lookup.account_id, account)
    return response


def latest_activation(scope: Scope, account: Account) -> Activation | None:
    sql = "SELECT inputs FROM receipts WHERE account = ? AND sequence = ?"
    for (inputs,) in scope.sql.run(sql, account.number, account.activation_sequence):
        return decode(ReceiptInputs, inputs).activation
    return None


def select(account: Account, selection: ReceiptSelection) -> range:
    """The sequence numbers that the selection runs through, of those still held."""
    if selection.newest_first:
        return range(min(selection.start or account.sequence, account.sequence), account.archived_through, -1)
    return range(max(selection.start, account.archived_through + 1), account.sequence + 1)


def read_page(
    scope: Scope, account: Account, sequences: range, limit: int, *, with_evidence: bool
) -> ReceiptPage:
    """The start of those sequence numbers, without a head."""
    page = ReceiptPage()
    seen: set[bytes] = set()
    size = 0
    for record in _records(scope, account, sequences[: page_size(limit)]):
        page.records.append(record)
        size += record.ByteSize()
        if with_evidence and (wanted := set(cited_evidence(record.inputs)) - seen):
            seen |= wanted
            for (body,) in scope.sql.run(
                "SELECT body FROM evidence WHERE deployment = ? AND id IN (?*) ORDER BY id",
                scope.deployment,
                list(wanted),
            ):
                page.evidence.append(body)
                size += len(body)
        if size >= PAGE_BYTES:
            break
    if rest := sequences[len(page.records) :]:
        page.next = rest[0]
    return page


def annotate(scope: Scope, account_id: bytes, identifier: str, given: Annotation, now: int) -> None:
    annotation = Annotation(event=given.event, reason=given.reason, result=given.result)
    for field, limit in _ANNOTATION_BYTES.items():
        if (size := len(getattr(annotation, field).encode())) > limit:
            raise invalid(f"annotation.{field} is {size} bytes, over the limit of {limit}")
    sequence = sequence_of(identifier)
    account = lock_accounts(scope, [account_id]).get(account_id) or Account()
    if sequence <= account.archived_through:
        raise Fault(Code.RECEIPT_ARCHIVED, f"receipt {sequence} is archived, and takes no more annotations")
    record = _record(scope, account, sequence)
    if not record or record.receipt_id != identifier:
        raise Fault(Code.NOT_FOUND, f"the account has no receipt {identifier}")
    for earlier in record.annotations:
        earlier.recorded_ms = 0
        if earlier == annotation:
            return
    if len(record.annotations) >= MAX_ANNOTATIONS:
        raise invalid(f"receipt {identifier} already has {MAX_ANNOTATIONS} annotations, which is the limit")
    annotation.recorded_ms = now
    scope.sql.run(
        "INSERT INTO annotations VALUES (?, ?, ?, ?)",
        account.number,
        sequence,
        len(record.annotations),
        annotation.SerializeToString(),
    )


def _record(scope: Scope, account: Account, sequence: int) -> ReceiptRecord | None:
    return next(_records(scope, account, range(sequence, sequence + 1)), None)


def _records(scope: Scope, account: Account, sequences: range) -> Iterator[ReceiptRecord]:
    where = "WHERE account = ? AND sequence BETWEEN ? AND ?"
    for start in range(0, len(sequences), _CHUNK):
        chunk = sequences[start : start + _CHUNK]
        bounds = (account.number, min(chunk), max(chunk))
        records = {
            sequence: ReceiptRecord(receipt_id=receipt_id(sequence, hashed), answer=answer, inputs=inputs)
            for sequence, hashed, answer, inputs in scope.sql.run(
                f"SELECT sequence, receipt_hash, answer, inputs FROM receipts {where}", *bounds
            )
        }
        for sequence, annotation in scope.sql.run(
            f"SELECT sequence, annotation FROM annotations {where} ORDER BY sequence, position", *bounds
        ):
            records[sequence].annotations.add().ParseFromString(annotation)
        yield from (records[sequence] for sequence in chunk if sequence in records)
