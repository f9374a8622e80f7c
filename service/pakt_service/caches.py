"""Bounded maps that threads may share."""

from collections.abc import Callable
from threading import Lock
from typing import Generic, TypeVar

from cachetools import FIFOCache, LRUCache, cached

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Forgets what was written longest ago. Reading changes nothing, and so takes no lock."""

    def __init__(self, capacity: int) -> None:
        self._values: FIFOCache[K, V] = FIFOCache(capacity)
        self._lock = Lock()

    def get(self, key: K) -> V | None:
        # Not the library's get, which raises if another thread drops the key between its two looks.
        try:
            return self._values[key]
        except KeyError:
            return None

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._values[key] = value

    def pop(self, key: K) -> V | None:
        with self._lock:
            return self._values.pop(key, None)


class Recent(Generic[K, V]):
    """Makes a value for each key, and keeps those used last. Threads that race get the same value."""

    def __init__(self, capacity: int, make: Callable[[K], V]) -> None:
        self._get = cached(LRUCache(capacity), lock=Lock())(make)

    def __getitem__(self, key: K) -> V:
        return self._get(key)
