"""Keeping the witness's latest marks, as hosts, owners and the witness itself do."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from pakt_proto.files import sync_directory
from pakt_proto.v1.mark_pb2 import Mark, MarkList

MAX_MARKS = 8

# A file is the header, the SHA-256 of the body, the body's length in 2 bytes, and the body. The rest is stale.
_HEADER = b"pakt/marks/1\0"
_MAX_MARK_BYTES = 128

_log = logging.getLogger(__name__)


class KeptMarks:
    """The latest mark of each of the last few writers. Without a path, only in memory. Threads may share it.

    Keeping a mark is one write in place with no fsync, which outlives a crash of the process. A file that
    cannot be read or written is logged and stops nothing, since marks are kept in other places too.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._descriptor: int | None = None
        self._is_failing = False
        # Oldest first.
        self.latest: tuple[Mark, ...] = ()
        if path:
            with self._logging_failure():
                self.latest = _read(path)

    def keep(self, marks: Iterable[Mark]) -> None:
        with self._lock:
            by_writer = {mark.writer: mark for mark in self.latest}
            is_changed = False
            for mark in marks:
                held = by_writer.get(mark.writer)
                if mark.ByteSize() <= _MAX_MARK_BYTES and (held is None or held.number < mark.number):
                    by_writer.pop(mark.writer, None)
                    # A copy, since a part of a message keeps the whole of it in memory.
                    by_writer[mark.writer] = Mark.FromString(mark.SerializeToString())
                    is_changed = True
            if is_changed:
                self.latest = tuple(by_writer.values())[-MAX_MARKS:]
                self._write()

    def make_durable(self) -> None:
        """Against a loss of power."""
        if (descriptor := self._descriptor) is not None:
            with self._logging_failure():
                os.fsync(descriptor)

    def close(self) -> None:
        self.make_durable()
        with self._lock:
            if self._descriptor is not None:
                os.close(self._descriptor)
            self._descriptor = None
            self._path = None

    def _write(self) -> None:
        if self._path is None:
            return
        body = MarkList(marks=self.latest).SerializeToString()
        with self._logging_failure():
            if self._descriptor is None:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
                sync_directory(self._path.parent)
            os.pwrite(self._descriptor, _HEADER + sha256(body).digest() + len(body).to_bytes(2) + body, 0)
            self._is_failing = False

    @contextmanager
    def _logging_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._is_failing:
                _log.warning("cannot keep the witness's marks in %s: %s", self._path, error.strerror)
            self._is_failing = True


def _read(path: Path) -> tuple[Mark, ...]:
    if not path.exists():
        return ()
    data = path.read_bytes()
    rest = data.removeprefix(_HEADER)
    digest, length = rest[:32], int.from_bytes(rest[32:34])
    body = rest[34 : 34 + length]
    if not data.startswith(_HEADER) or sha256(body).digest() != digest:
        _log.warning("%s is damaged, or not a version 1 marks file, and is ignored", path)
        return ()
    return tuple(MarkList.FromString(body).marks)
