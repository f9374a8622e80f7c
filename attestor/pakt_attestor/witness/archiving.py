"""Moving old receipts out of a store that goes on serving. Request hashes stay for ever."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pakt_attestor.witness import feed_log
from pakt_attestor.witness.accounts import lock_accounts, read_accounts
from pakt_attestor.witness.records import MAX_PAGE_RECORDS, cited_evidence, read_page
from pakt_attestor.witness.staging import staged
from pakt_attestor.witness.store import Scope, Store
from pakt_proto.archive import write_archive
from pakt_proto.faults import Code, Fault
from pakt_proto.files import sync_directory
from pakt_proto.v1.deployment_pb2 import Deployment
from pakt_proto.v1.receipt_pb2 import ReceiptPage

# Rows per transaction, so that commits never wait long.
_SCAN_CHUNK = 5_000
_DELETE_CHUNK = 10_000


class Archived(NamedTuple):
    path: Path
    written: int
    # Fewer where a receipt was annotated meanwhile: the next archive takes those again.
    dropped: int


class _Span(NamedTuple):
    """One page that was written out."""

    account_id: bytes
    sequences: range
    annotations: int


def archive(store: Store, directory: Path, before_ms: int) -> list[Archived]:
    """Writes one file per deployment that has older receipts, and drops them once it is durable."""
    directory.mkdir(mode=0o700, exist_ok=True)
    sync_directory(directory.absolute().parent)
    with store.database.transaction() as sql:
        deployments = sql.run(
            """SELECT id, deployment FROM deployments
            WHERE id IN (SELECT deployment FROM accounts WHERE sequence > 0) ORDER BY id"""
        )
    files = []
    for deployment, encoded in deployments:
        spans: list[_Span] = []
        pages = _old_pages(store, deployment, before_ms, spans)
        if first := next(pages, None):
            path = directory / f"{deployment.hex()}-{before_ms}.pakt-archive"
            with staged(path) as temporary, temporary.open("wb") as stream:
                write_archive(stream, Deployment.FromString(encoded), chain([first], pages))
            feed_log.drop_before(store, deployment, before_ms)
            dropped = sum(_drop(store, deployment, span) for span in spans)
            files.append(Archived(path, sum(len(span.sequences) for span in spans), dropped))
        # Even with nothing new, since the last run may have been interrupted just here.
        _drop_uncited_evidence(store, deployment)
    return files


def _old_pages(store: Store, deployment: bytes, before_ms: int, spans: list[_Span]) -> Iterator[ReceiptPage]:
    with store.read(deployment) as scope:
        ranges = scope.sql.run(
            """SELECT id, archived_through + 1, COALESCE(
                (SELECT r.sequence FROM receipts r WHERE r.account = a.number
                AND r.sequence > a.archived_through AND r.time_ms >= ? ORDER BY r.sequence LIMIT 1),
                a.sequence + 1)
            FROM accounts a WHERE deployment = ? ORDER BY id""",
            before_ms,
            deployment,
        )
    for account_id, start, stop in ranges:
        left = range(start, stop)
        while left:
            with store.read(deployment) as scope:
                account = read_accounts(scope, [account_id])[account_id]
                if account.archived_through >= left.start:
                    raise Fault(Code.UNAVAILABLE, "another archive of this store is under way")
                page = read_page(scope, account, left, MAX_PAGE_RECORDS, with_evidence=True)
            count = len(page.records)
            spans.append(
                _Span(account_id, left[:count], sum(len(record.annotations) for record in page.records))
            )
            left = left[count:]
            yield page


def _drop(store: Store, deployment: bytes, span: _Span) -> int:
    with store.write(deployment) as scope:
        account = lock_accounts(scope, [span.account_id])[span.account_id]
        first, last = span.sequences[0], span.sequences[-1]
        annotations = "FROM annotations WHERE account = ? AND sequence BETWEEN ? AND ?"
        counted = scope.sql.run(f"SELECT COUNT(*) {annotations}", account.number, first, last)
        if account.archived_through != first - 1 or counted != [(span.annotations,)]:
            return 0
        # From the very start, to take an activation that an earlier archive kept.
        for table in ("annotations", "receipts"):
            scope.sql.run(
                f"DELETE FROM {table} WHERE account = ? AND sequence <= ? AND sequence <> ?",
                account.number,
                last,
                account.activation_sequence,
            )
        scope.sql.run("UPDATE accounts SET archived_through = ? WHERE number = ?", last, account.number)
    return len(span.sequences)


def _drop_uncited_evidence(store: Store, deployment: bytes) -> None:
    scanned: dict[int, int] = {}
    with store.read(deployment) as scope:
        if not scope.sql.run(
            "SELECT 1 FROM accounts WHERE deployment = ? AND archived_through > 0 LIMIT 1", deployment
        ):
            return
        uncited = {
            row[0] for row in scope.sql.run("SELECT id FROM evidence WHERE deployment = ?", deployment)
        }
        uncited.difference_update(_citations_since(scope, scanned))
    while uncited:
        # A commit may cite a stored piece at any moment, so the last look is taken with commits held back.
        with store.write(deployment, exclusive=True) as scope:
            uncited.difference_update(_citations_since(scope, scanned))
            chunk = [uncited.pop() for _ in range(min(len(uncited), _DELETE_CHUNK))]
            scope.sql.run("DELETE FROM evidence WHERE deployment = ? AND id IN (?*)", deployment, chunk)


def _citations_since(scope: Scope, scanned: dict[int, int]) -> Iterator[bytes]:
    """Of the receipts after each account's entry in `scanned`, which it advances."""
    for number, head, activation, archived_through in scope.sql.run(
        "SELECT number, sequence, activation_sequence, archived_through FROM accounts WHERE deployment = ?",
        scope.deployment,
    ):
        oldest = min(activation, archived_through + 1)
        for start in range(scanned.get(number, oldest - 1), head, _SCAN_CHUNK):
            for (inputs,) in scope.sql.run(
                "SELECT inputs FROM receipts WHERE account = ? AND sequence > ? AND sequence <= ?",
                number,
                start,
                start + _SCAN_CHUNK,
            ):
                yield from cited_evidence(inputs)
        scanned[number] = head
