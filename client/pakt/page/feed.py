"""One thing that the page reads in the background, so that Disable never waits for it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from pakt.page.wording import problem_of
from pakt_proto.clock import Clock

T = TypeVar("T")
# How late a reading may be before the last one counts as old. A call that hangs raises nothing for a minute.
_GRACE_MS = 7_000


@dataclass(frozen=True)
class Reading(Generic[T]):
    data: T | None = None
    # When the read began, since the answer may be that old.
    time_ms: int = 0
    # Why the latest attempt failed, and when it began.
    error: str | None = None
    error_ms: int = 0


class Feed(Generic[T]):
    """Reads only while someone looks. After a failure it keeps the last data, and says how old that is."""

    def __init__(self, read: Callable[[], T], clock: Clock, every_ms: int) -> None:
        self._read, self._clock, self._every_ms = read, clock, every_ms
        self._busy = threading.Lock()
        self._began_ms = 0
        self._is_due = True
        self.fresh_for_ms = every_ms + _GRACE_MS
        self.latest: Reading[T] = Reading()

    def look(self) -> None:
        # The wall clock, unlike a monotonic one, counts the night for which a laptop slept.
        is_due = self._is_due or abs(self._clock() - self._began_ms) >= self._every_ms
        if is_due and self._busy.acquire(blocking=False):
            self._is_due, self._began_ms = False, self._clock()
            threading.Thread(target=self._refresh, args=(self._began_ms,), daemon=True).start()

    def expire(self) -> None:
        self._is_due = True

    def wait(self) -> None:
        """Until no read is under way."""
        with self._busy:
            pass

    @property
    def problem(self) -> str | None:
        """Why there is no newer reading."""
        is_stuck = self._busy.locked() and self._clock() - self._began_ms > _GRACE_MS
        return "No answer has come." if is_stuck and not self.latest.error else self.latest.error

    @property
    def fresh(self) -> T | None:
        reading = self.latest
        is_old = reading.error or self._clock() - reading.time_ms > self.fresh_for_ms
        return None if is_old else reading.data

    def view(self, shown: Callable[[T], Any] = lambda data: data) -> dict[str, Any]:
        reading = self.latest
        return {
            "data": None if reading.data is None else shown(reading.data),
            "time_ms": reading.time_ms,
            "fresh_for_ms": self.fresh_for_ms,
            "error": self.problem,
        }

    def _refresh(self, began_ms: int) -> None:
        try:
            self.latest = Reading(self._read(), began_ms)
        except Exception as error:
            self.latest = replace(self.latest, error=problem_of(error), error_ms=began_ms)
        finally:
            self._busy.release()
