"""Lists of accounts and decisions. The witness keeps both, so the host remembers nothing of a cursor."""

import threading
import time
from collections.abc import Callable

from pakt_host.arrivals import Arrivals
from pakt_host.decisions import fill_decision
from pakt_host.witness_link import WitnessLink
from pakt_proto.faults import Code, require_length, retry_later
from pakt_proto.filters import Filter
from pakt_proto.rpc.services import Reply, Request, Witness
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.witness_service_pb2 import ReadDirectoryRequest, ReadFeedRequest, ReadFeedResponse

_MAX_WAIT_MS = 20_000
# How long one call goes on through other tenants' rows, before it returns an empty page.
_SEARCH_SECS = 2
# Calls to the witness at once. Polls queue here, and so leave the host's limits there to decisions.
_READS, _READ_WAIT_SECS = 4, 3


class Fleet:
    def __init__(self, witness: Witness, link: WitnessLink) -> None:
        self._witness = witness
        self._link = link
        self._reads = threading.Semaphore(_READS)
        self._arrivals = Arrivals(self._read_feed)
        self._is_closing = False

    def accounts(self, request: rpc.ListAccountsRequest, scope: Filter) -> rpc.ListAccountsResponse:
        asked = ReadDirectoryRequest(
            deployment_id=self._link.deployment_id,
            filter=scope.to_message(),
            cursor=request.cursor,
            limit=request.limit,
        )
        deadline = time.monotonic() + _SEARCH_SECS
        while True:
            page = self._ask(self._witness.ReadDirectory, asked)
            if page.accounts or not page.next_cursor or time.monotonic() > deadline:
                return rpc.ListAccountsResponse(accounts=page.accounts, next_cursor=page.next_cursor)
            asked.cursor = page.next_cursor

    def decisions(self, request: rpc.ListDecisionsRequest, scope: Filter) -> rpc.ListDecisionsResponse:
        """The caller has checked that the scope covers the request's account, if it names one."""
        if request.account_id:
            scope = Filter(ids=frozenset([require_length(request.account_id, 32, "account_id")]))
        asked = ReadFeedRequest(
            filter=scope.to_message(), cursor=request.cursor, limit=request.limit, from_now=request.from_now
        )
        page = self._wait(asked, scope, request.wait_ms) if request.wait_ms else self._search(asked)
        response = rpc.ListDecisionsResponse(
            next_cursor=page.next_cursor, caught_up=page.caught_up, restored=page.restored
        )
        for stored in page.entries:
            entry = response.entries.add(
                account_id=stored.account_id, account=stored.account, cursor=stored.cursor
            )
            receipt = fill_decision(entry.decision, stored.answer)
            entry.sequence = receipt.sequence
            entry.time_ms = receipt.time_ms
        return response

    def close(self) -> None:
        """Ends the waits, which would hold up a restart."""
        self._is_closing = True
        self._arrivals.wake_all()

    def _wait(self, asked: ReadFeedRequest, scope: Filter, wait_ms: int) -> ReadFeedResponse:
        deadline = time.monotonic() + min(wait_ms, _MAX_WAIT_MS) / 1000
        with self._arrivals.watching(scope) as arrival:
            while True:
                page = self._search(asked)
                if page.entries or page.restored or not page.caught_up or self._is_closing:
                    return page
                left_secs = deadline - time.monotonic()
                if left_secs <= 0 or not arrival.wait(left_secs):
                    return page
                arrival.clear()

    def _search(self, asked: ReadFeedRequest) -> ReadFeedResponse:
        """The next page with something to tell. Advances the request's cursor past it."""
        deadline = time.monotonic() + _SEARCH_SECS
        while True:
            page = self._read_feed(asked)
            asked.cursor = page.next_cursor
            if page.entries or page.restored or page.caught_up or time.monotonic() > deadline:
                return page

    def _read_feed(self, asked: ReadFeedRequest) -> ReadFeedResponse:
        asked.deployment_id = self._link.deployment_id
        return self._ask(self._witness.ReadFeed, asked)

    def _ask(self, method: Callable[[Request], Reply], request: Request) -> Reply:
        if not self._reads.acquire(timeout=_READ_WAIT_SECS):
            raise retry_later(Code.OVERLOADED, "the host is busy with other lists", 1000)
        try:
            return self._link.ask(method, request)
        finally:
            self._reads.release()
