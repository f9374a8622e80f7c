"""Waking the polls whose accounts have new decisions. One thread asks the witness for all of them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pakt_proto.faults import Fault
from pakt_proto.filters import Filter
from pakt_proto.v1.witness_service_pb2 import ReadFeedRequest, ReadFeedResponse, StoredDecision

_INTERVAL_SECS = 0.1

_log = logging.getLogger(__name__)


class Arrivals:
    """Only a hint of when to read. Each poll reads from its own cursor, so a missed hint loses nothing."""

    def __init__(self, read: Callable[[ReadFeedRequest], ReadFeedResponse]) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._waiting: dict[Filter, set[threading.Event]] = {}
        self._is_watching = False

    @contextmanager
    def watching(self, accounts: Filter) -> Iterator[threading.Event]:
        """The event is set whenever those accounts may have a decision newer than this call."""
        event = threading.Event()
        with self._lock:
            self._waiting.setdefault(accounts, set()).add(event)
            if not self._is_watching:
                threading.Thread(target=self._watch, name="arrivals", daemon=True).start()
                self._is_watching = True
        try:
            yield event
        finally:
            with self._lock:
                self._waiting[accounts].remove(event)
                if not self._waiting[accounts]:
                    del self._waiting[accounts]

    def wake_all(self) -> None:
        self._wake(lambda _: True)

    def _watch(self) -> None:
        cursor = ""
        while self._is_wanted():
            try:
                cursor, caught_up = self._look(cursor)
            except Exception as error:
                if not isinstance(error, Fault):
                    _log.exception("watching the feed failed")
                # Each poll then meets the fault itself, and reports it.
                self.wake_all()
                cursor, caught_up = "", True
            if caught_up:
                time.sleep(_INTERVAL_SECS)

    def _look(self, cursor: str) -> tuple[str, bool]:
        everybody = Filter(all_accounts=True).to_message()
        news = self._read(ReadFeedRequest(filter=everybody, cursor=cursor, from_now=True, names_only=True))
        if not cursor or news.restored:
            self.wake_all()
        elif entries := list(news.entries):
            ids = {entry.account_id for entry in entries}
            self._wake(lambda accounts: _covers_any(accounts, ids, entries))
        return news.next_cursor, news.caught_up

    def _is_wanted(self) -> bool:
        with self._lock:
            self._is_watching = bool(self._waiting)
            return self._is_watching

    def _wake(self, has_news: Callable[[Filter], bool]) -> None:
        with self._lock:
            for accounts, events in self._waiting.items():
                if has_news(accounts):
                    for event in events:
                        event.set()


def _covers_any(accounts: Filter, ids: set[bytes], entries: Sequence[StoredDecision]) -> bool:
    if accounts.is_only_ids:
        return not ids.isdisjoint(accounts.ids)
    return any(accounts.covers(each.account_id, each.account.owner, each.account.label) for each in entries)
