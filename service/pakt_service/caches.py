"""Bounded maps that threads may share."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import lru_cache
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Forgets what was written longest ago. Reading changes nothing, and so takes no lock."""

    def __init__(self, capacity: int) -> None:
        self._values: OrderedDict[K, V] = OrderedDict()
        self._capacity = capacity
        self._lock = Lock()

    def get(self, key: K) -> V | None:
        return self._values.get(key)

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._values[key] = value
            self._values.move_to_end(key)
            if len(self._values) > self._capacity:
                self._values.popitem(last=False)

    def pop(self, key: K) -> V | None:
        with self._lock:
            return self._values.pop(key, None)


class Recent(Generic[K, V]):
    """Makes a value for each key, and keeps those used last."""

    def __init__(self, capacity: int, make: Callable[[K], V]) -> None:
        self._get = lru_cache(capacity)(make)
        self._lock = Lock()

    def __getitem__(self, key: K) -> V:
        # Without it, two threads that miss together would each get a value of their own.
        with self._lock:
            return self._get(key)
