"""Every account that a credential covers, and their decisions as they are made."""

import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from pakt.link import Link
from pakt.results import Result
from pakt_proto import identity
from pakt_proto.faults import Code, Fault
from pakt_proto.receipts import receipt_id
from pakt_proto.rpc.services import Reply, Request
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.common_pb2 import Account
from pakt_proto.v1.fleet_pb2 import AccountSummary
from pakt_proto.v1.receipt_pb2 import Receipt

_PAGE_SIZE = 1000
_WAIT_MS = 20_000
_FIRST_PAUSE_SECS, _LONGEST_PAUSE_SECS = 0.1, 5
# A follower outlasts an outage of any length. Other readers give up after this many tries in a row.
_TRIES = 6


class Decision(NamedTuple):
    """One whose receipt has been checked."""

    account: Account
    receipt: Receipt
    result: Result
    # Resumes just after this decision.
    cursor: str


class Page(NamedTuple):
    decisions: list[Decision]
    # It advances on an empty page too, which keeps it from growing too old.
    cursor: str
    caught_up: bool
    # The witness's store was restored since the last page: every Pakt is void, and sequence numbers may repeat.
    restored: bool


def accounts(connection: Link) -> Iterator[AccountSummary]:
    request = rpc.ListAccountsRequest(limit=_PAGE_SIZE)
    while True:
        page = _patiently(connection.host.ListAccounts, request, for_ever=False)
        yield from page.accounts
        if not page.next_cursor:
            return
        request.cursor = page.next_cursor


def decision_pages(
    connection: Link, cursor: str, *, follow: bool, from_now: bool, account_id: bytes
) -> Iterator[Page]:
    request = rpc.ListDecisionsRequest(
        cursor=cursor, limit=_PAGE_SIZE, account_id=account_id, from_now=from_now
    )
    while True:
        page = _patiently(connection.host.ListDecisions, request, for_ever=follow)
        decisions = [_checked(connection, entry, account_id) for entry in page.entries]
        yield Page(decisions, page.next_cursor, page.caught_up, page.restored)
        if page.caught_up and not follow:
            return
        request.cursor = page.next_cursor
        # Not at first: a wait from "now" that broke would start again from a later now.
        request.wait_ms = _WAIT_MS if follow else 0


def _checked(connection: Link, entry: rpc.FeedEntry, wanted_id: bytes) -> Decision:
    receipt, hashed = connection.receipt_opener.open(entry.decision.receipt)
    account_id = identity.account_id(connection.deployment_id, entry.account)
    if receipt.account_id != account_id or wanted_id not in (b"", account_id):
        raise Fault(Code.VERIFICATION_FAILED, "the host returned another account's receipt")
    result = Result(receipt.outcome, receipt_id(receipt.sequence, hashed))
    return Decision(entry.account, receipt, result, entry.cursor)


def _patiently(method: Callable[[Request], Reply], request: Request, *, for_ever: bool) -> Reply:
    pause_secs = _FIRST_PAUSE_SECS
    for tries in count(1):
        try:
            return method(request)
        except Fault as fault:
            if fault.code not in (Code.UNAVAILABLE, Code.OVERLOADED) or (tries == _TRIES and not for_ever):
                raise
        time.sleep(pause_secs)
        pause_secs = min(2 * pause_secs, _LONGEST_PAUSE_SECS)
    raise AssertionError
