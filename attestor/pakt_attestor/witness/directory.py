"""Listing a deployment's accounts, a page at a time."""

from pakt_attestor.witness import listings
from pakt_attestor.witness.accounts import Account, read_accounts
from pakt_attestor.witness.cursors import Cursors
from pakt_attestor.witness.listings import Listing
from pakt_attestor.witness.records import page_size
from pakt_attestor.witness.store import Scope
from pakt_proto.filters import Filter
from pakt_proto.v1 import fleet_pb2
from pakt_proto.v1.witness_service_pb2 import ReadDirectoryRequest, ReadDirectoryResponse

# One call looks through this many chunks at most, so that commits never wait long for the processor.
_CHUNK, _CHUNKS = 1024, 4


def read_page(
    scope: Scope, request: ReadDirectoryRequest, cursors: Cursors, now: int
) -> ReadDirectoryResponse:
    [after] = cursors.open(scope.deployment, request.cursor) if request.cursor else [0]
    limit = page_size(request.limit)
    found, scanned_through = _find(scope, Filter.from_message(request.filter), after, limit + 1)
    if len(found) > limit:
        found = found[:limit]
        scanned_through = found[-1].account
    accounts = read_accounts(scope, [listing.id for listing in found])
    return ReadDirectoryResponse(
        accounts=[_summary(listing, accounts[listing.id], scope.epoch, now) for listing in found],
        next_cursor=cursors.seal(scope.deployment, scanned_through) if scanned_through else "",
    )


def _find(scope: Scope, wanted: Filter, after: int, enough: int) -> tuple[list[Listing], int | None]:
    """Those after that number, and the last number looked at; None if the search reached the end."""
    if wanted.is_only_ids:
        named = listings.by_ids(scope.sql, scope.deployment, list(wanted.ids))
        return sorted(listing for listing in named if listing.account > after), None
    found: list[Listing] = []
    for _ in range(_CHUNKS):
        rows = scope.sql.run(
            "SELECT * FROM listings WHERE account > ? ORDER BY account LIMIT ?", after, _CHUNK
        )
        chunk = [Listing(*row) for row in rows]
        found += [each for each in chunk if each.deployment == scope.deployment and each.is_in(wanted)]
        if len(chunk) < _CHUNK:
            return found, None
        after = chunk[-1].account
        if len(found) >= enough:
            break
    return found, after


def _summary(listing: Listing, account: Account, epoch: int, now: int) -> fleet_pb2.AccountSummary:
    return fleet_pb2.AccountSummary(
        account_id=listing.id,
        account=listing.name(),
        state=_state(listing, account, epoch, now),
        pakt_root=listing.pakt_root,
        key_address=listing.key_address,
        expires_ms=listing.expires_ms,
        sequence=account.sequence,
    )


def _state(listing: Listing, account: Account, epoch: int, now: int) -> fleet_pb2.AccountState.ValueType:
    if account.is_active(epoch):
        has_ended = 0 < listing.expires_ms <= now
        return fleet_pb2.ACCOUNT_STATE_EXPIRED if has_ended else fleet_pb2.ACCOUNT_STATE_ACTIVE
    # It would be in force, had the epoch not ended.
    if account.active_epoch or account.activation_ms > account.void_through_ms:
        return fleet_pb2.ACCOUNT_STATE_VOIDED
    return fleet_pb2.ACCOUNT_STATE_DISABLED
