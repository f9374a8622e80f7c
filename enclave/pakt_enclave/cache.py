"""A cache of what was built from some bytes, bounded by the size of those bytes."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Cache(dict[bytes, T]):
    """Index it by the bytes. It keeps two generations, and drops the older when the newer is full."""

    def __init__(self, build: Callable[[bytes], T], generation_bytes: int) -> None:
        super().__init__()
        self._build = build
        self._capacity = self._room = generation_bytes
        self._older: dict[bytes, T] = {}

    def __missing__(self, source: bytes) -> T:
        value = self._older.pop(source, None) or self._build(source)
        if self._room < len(source):
            self._older, self._room = self.copy(), self._capacity
            self.clear()
        self._room -= len(source)
        self[source] = value
        return value
