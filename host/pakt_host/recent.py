"""A bounded map that forgets what was written longest ago."""

from collections import OrderedDict
from typing import TypeVar

V = TypeVar("V")


class Recent(OrderedDict[bytes, V]):
    """Threads may share it: a race costs at worst an entry, and every entry can be fetched again."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity = capacity

    def put(self, key: bytes, value: V) -> None:
        self.pop(key, None)
        self[key] = value
        if len(self) > self._capacity:
            self.popitem(last=False)
