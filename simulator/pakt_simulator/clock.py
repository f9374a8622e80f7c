"""A clock that every process of one sandbox shares, and that a test can move forward."""

import mmap
import os
from pathlib import Path

from pakt_proto.clock import wall_clock_ms


class SharedClock:
    """The wall clock plus an offset, which lives in a mapped file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            os.ftruncate(descriptor, 8)
            self._offset_ms = memoryview(mmap.mmap(descriptor, 8)).cast("Q")
        finally:
            os.close(descriptor)

    def __call__(self) -> int:
        return wall_clock_ms() + self._offset_ms[0]

    @property
    def offset_ms(self) -> int:
        return self._offset_ms[0]

    def advance(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError("time only moves forward")
        self._offset_ms[0] += round(seconds * 1000)
