"""Reading a deployment's decisions in order, from a cursor."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from pakt_attestor.witness import epochs, feed_log, listings
from pakt_attestor.witness.cursors import Cursors
from pakt_attestor.witness.listings import Listing
from pakt_attestor.witness.records import PAGE_BYTES, page_size
from pakt_attestor.witness.store import Scope, Store
from pakt_proto.faults import Code, Fault, invalid, retry_later
from pakt_proto.filters import Filter
from pakt_proto.v1.witness_service_pb2 import ReadFeedRequest, ReadFeedResponse

# One call looks through about this much, so that commits never wait long for the processor.
_SCAN_ROWS, _SCAN_ENTRIES = 1000, 4096
# Receipts fetched at a time.
_CHUNK = 50


class _Place(NamedTuple):
    """Where the next entry is: its row, and how many of that row's entries come before it."""

    position: int
    offset: int = 0


class _Entry(NamedTuple):
    account: int
    sequence: int
    following: _Place


class Feed:
    def __init__(self, store: Store, secret: bytes) -> None:
        self._store = store
        self._cursors = Cursors(secret, "feed")
        # By deployment. It spares a quiet feed the look at who is writing.
        self._settled: dict[bytes, feed_log.Settled] = {}

    def read(self, request: ReadFeedRequest) -> ReadFeedResponse:
        deployment = request.deployment_id
        settled = feed_log.settled(self._store, deployment, self._settled.get(deployment))
        self._settled[deployment] = settled
        with self._store.read(deployment) as scope:
            if scope.epoch != settled.epoch:
                raise retry_later(Code.OVERLOADED, "the witness has just begun a new epoch", 1)
            end = _Place(settled.position + 1)
            epoch = epochs.current(scope.sql, scope.epoch)
            start, restored = self._start(scope, request, epoch, end)
            scanned, following = _scan(scope, start, end)
            names = _covered(scope, Filter.from_message(request.filter), {entry.account for entry in scanned})
            response = ReadFeedResponse(restored=restored)
            if request.names_only:
                for listing in names.values():
                    response.entries.add(account_id=listing.id, account=listing.name())
            else:
                wanted = [entry for entry in scanned if entry.account in names]
                page = list(_with_answers(scope, wanted[: page_size(request.limit)]))
                for entry, answer in page:
                    listing = names[entry.account]
                    cursor = self._cursors.seal(deployment, *epoch, *entry.following)
                    response.entries.add(
                        account_id=listing.id, account=listing.name(), answer=answer, cursor=cursor
                    )
                if len(page) < len(wanted):
                    following = page[-1][0].following
        response.next_cursor = self._cursors.seal(deployment, *epoch, *following)
        response.caught_up = following >= end
        return response

    def _start(
        self, scope: Scope, request: ReadFeedRequest, epoch: epochs.Epoch, end: _Place
    ) -> tuple[_Place, bool]:
        """And whether the store was restored since the cursor was made."""
        oldest = _Place(feed_log.archived_through(scope) + 1)
        if not request.cursor:
            return (max(end, oldest) if request.from_now else oldest), False
        number, salt, position, offset = self._cursors.open(scope.deployment, request.cursor)
        place, its_epoch = _Place(position, offset), epochs.Epoch(number, salt)
        restored = its_epoch != epoch
        if restored:
            # Positions past this one were lost, and now name other decisions.
            place = min(place, _Place(epochs.feed_kept_from(scope.sql, its_epoch) + 1))
        if place < oldest:
            raise Fault(
                Code.RECEIPT_ARCHIVED,
                "the cursor is too old: decisions after it have been archived. Read those from the "
                "archive, and start again with no cursor",
            )
        if place.position > feed_log.latest(scope) + 1:
            raise invalid("the cursor is ahead of the witness's store, which must have been rolled back")
        return place, restored


def _scan(scope: Scope, start: _Place, end: _Place) -> tuple[list[_Entry], _Place]:
    """The first entries between the two, and where to go on from."""
    rows = scope.sql.run(
        """SELECT position, deployment, entries FROM feed
        WHERE position >= ? AND position < ? ORDER BY position LIMIT ?""",
        start.position,
        end.position,
        _SCAN_ROWS,
    )
    entries: list[_Entry] = []
    for position, deployment, packed in rows:
        if len(entries) >= _SCAN_ENTRIES:
            return entries, _Place(position)
        if deployment != scope.deployment:
            continue
        pairs = list(feed_log.ENTRY.iter_unpack(packed))
        first = start.offset if position == start.position else 0
        for count, (account, sequence) in enumerate(pairs[first:], first + 1):
            following = _Place(position, count) if count < len(pairs) else _Place(position + 1)
            entries.append(_Entry(account, sequence, following))
    return entries, _Place(rows[-1][0] + 1) if len(rows) == _SCAN_ROWS else max(start, end)


def _covered(scope: Scope, wanted: Filter, numbers: set[int]) -> dict[int, Listing]:
    if wanted.is_only_ids and len(wanted.ids) < len(numbers):
        found = listings.by_ids(scope.sql, scope.deployment, list(wanted.ids))
    else:
        found = listings.by_numbers(scope.sql, list(numbers))
    return {each.account: each for each in found if each.account in numbers and each.is_in(wanted)}


def _with_answers(scope: Scope, entries: list[_Entry]) -> Iterator[tuple[_Entry, bytes]]:
    """As many as fit a page."""
    size = 0
    for start in range(0, len(entries), _CHUNK):
        chunk = entries[start : start + _CHUNK]
        rows = scope.sql.run(
            f"""SELECT r.account, r.sequence, r.answer FROM (VALUES {", ".join(["(?, ?)"] * len(chunk))}) AS v
            JOIN receipts r ON r.account = v.column1 AND r.sequence = v.column2""",
            *chain.from_iterable((entry.account, entry.sequence) for entry in chunk),
        )
        answers = {(account, sequence): answer for account, sequence, answer in rows}
        for entry in chunk:
            answer = answers[entry.account, entry.sequence]
            yield entry, answer
            size += len(answer)
            if size >= PAGE_BYTES:
                return
