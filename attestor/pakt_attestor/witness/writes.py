"""Naming each write, so that a store which has lost one can be told from a store which has not.

A writer has a random id, and commits one transaction at a time. Its row counts them, so a write is named by
the writer and a number, and is in the store if the count has reached that number. The database's log is one
sequence, so a store that holds a write also holds every write that was durable before that one began.

A rolled-back store cannot catch up with a lost number. A new process has new writers, and a running one raises
a count only from the value that it last wrote.
"""

import os
import threading
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pakt_attestor.witness.database import Connection
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault

# A machine resumed from a snapshot of its memory must not go on counting where the snapshot stopped.
_MAX_IDLE_MS = 60_000


class Write(NamedTuple):
    epoch: int
    writer: bytes
    number: int


def missing(sql: Connection, epoch: int, writes: Collection[Write]) -> list[Write]:
    """Those that prove a rollback. A write of an earlier epoch proves nothing, so it cannot be replayed."""
    writers = list({write.writer for write in writes if write.epoch == epoch})
    rows = sql.run("SELECT id, writes FROM writers WHERE id IN (?*)", writers) if writers else []
    counts: dict[bytes, int] = dict(rows)
    return [
        write
        for write in writes
        if write.epoch > epoch or (write.epoch == epoch and write.number > counts.get(write.writer, 0))
    ]


class WriteLog:
    """One process's writers. Threads may share it."""

    def __init__(self, clock: Clock) -> None:
        # Durable writes, oldest first, of which none is known to follow another.
        self.latest: tuple[Write, ...] = ()
        self._clock = clock
        self._lock = threading.Lock()
        # The last write of each writer that is free, and its time.
        self._idle: list[tuple[Write, int]] = []

    def record(self, sql: Connection, epoch: int) -> Write:
        """As a transaction's last statement. Its writer is used again only once it is `committed`."""
        last = self._take_writer(epoch)
        if last is None:
            first = Write(epoch, os.urandom(16), 1)
            sql.run("INSERT INTO writers VALUES (?, ?)", first.writer, first.number)
            return first
        advance = "UPDATE writers SET writes = writes + 1 WHERE id = ? AND writes = ? RETURNING writes"
        if not sql.run(advance, last.writer, last.number):
            self.remember([last])
            raise Fault(Code.UNAVAILABLE, "the witness's store changed under this call, which stored nothing")
        return Write(epoch, last.writer, last.number + 1)

    def committed(self, write: Write, *, follows: Collection[Write]) -> None:
        with self._lock:
            self.latest = (*(each for each in self.latest if each not in follows), write)
            self._idle.append((write, self._clock()))

    def remember(self, writes: Iterable[Write]) -> None:
        """Writes that are known from elsewhere."""
        with self._lock:
            self.latest = tuple(dict.fromkeys([*self.latest, *writes]))

    def _take_writer(self, epoch: int) -> Write | None:
        with self._lock:
            while self._idle:
                last, time_ms = self._idle.pop()
                if last.epoch == epoch and self._clock() - time_ms <= _MAX_IDLE_MS:
                    return last
        return None
