"""A cache of what was built from some bytes, bounded by the size of those bytes."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Keeps two generations, and drops the older when the newer is full."""

    def __init__(self, build: Callable[[bytes], T], generation_bytes: int) -> None:
        self._build = build
        self._capacity = generation_bytes
        self._room = generation_bytes
        self._newer: dict[bytes, T] = {}
        self._older: dict[bytes, T] = {}

    def get(self, source: bytes) -> T:
        value = self._newer.get(source)
        if value is None:
            value = self._older.pop(source, None) or self._build(source)
            if self._room < len(source):
                self._older, self._newer, self._room = self._newer, {}, self._capacity
            self._room -= len(source)
            self._newer[source] = value
        return value
