"""Limits on how fast, and how many at once. Neither ever makes a caller wait."""

import time
from collections.abc import Hashable
from threading import Lock


class Bucket:
    __slots__ = ("_filled_at", "_level", "_lock", "burst", "rate")

    def __init__(self, rate: float, burst: float) -> None:
        self.rate, self.burst = rate, burst
        self._level, self._filled_at = burst, time.monotonic()
        self._lock = Lock()

    def take(self, cost: float = 1, paid: float = 0) -> bool:
        """A cost above the burst needs a full bucket, less what was just `paid`, and leaves a debt."""
        with self._lock:
            now = time.monotonic()
            self._level = min(self.burst, self._level + (now - self._filled_at) * self.rate)
            self._filled_at = now
            if self._level < cost and self._level + paid < self.burst:
                return False
            self._level -= cost
            return True


class PartOfBucket(Bucket):
    """Draws on the whole, but at no more than its own rate."""

    __slots__ = ("_whole",)

    def __init__(self, whole: Bucket, part: float) -> None:
        super().__init__(whole.rate * part, whole.burst * part)
        self._whole = whole

    def take(self, cost: float = 1, paid: float = 0) -> bool:
        return super().take(cost, paid) and self._whole.take(cost, paid)


class Slots:
    """Calls under way: in all, and for each key.

    A key also holds no more than is left for the others, so that a few busy keys cannot shut the rest out.
    """

    def __init__(self, total: int, each: int) -> None:
        self._free, self._each = total, each
        self._held: dict[Hashable, int] = {}
        self._lock = Lock()

    def enter(self, key: Hashable) -> bool:
        with self._lock:
            held = self._held.get(key, 0)
            if held >= min(self._each, self._free):
                return False
            self._held[key] = held + 1
            self._free -= 1
            return True

    def leave(self, key: Hashable) -> None:
        with self._lock:
            self._free += 1
            if held := self._held.pop(key) - 1:
                self._held[key] = held
