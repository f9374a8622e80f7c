"""Transactions, over whichever database holds the store.

Statements are written once, in the SQL that SQLite and PostgreSQL share. `?` is a parameter,
`IN (?*)` takes a list as the last parameter, and each database fills in the few {words} that differ.
"""

import logging
import queue
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from pakt_proto.faults import Code, Fault

Row = tuple[Any, ...]
WAIT_SECS = 10
# A small write can still fit where a commit did not, so one success does not show that there is room.
_FULL_DISK_SECS = 10

_log = logging.getLogger(__name__)


class Lock(NamedTuple):
    """What a writer locks before its first statement: one deployment, or with None the whole store."""

    deployment: bytes | None
    exclusive: bool


WHOLE_STORE = Lock(None, exclusive=True)


class Connection(ABC):
    @abstractmethod
    def begin(self, lock: Lock | None) -> None:
        """Without a lock, starts a read of one snapshot."""

    @abstractmethod
    def run(self, sql: str, *parameters: Any) -> list[Row]: ...

    @abstractmethod
    def run_many(self, sql: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def writers_of(self, deployment: bytes) -> set[str]:
        """The transactions now under way that may commit to that deployment after others which began later."""

    @abstractmethod
    def tables(self) -> set[str]: ...

    @abstractmethod
    def dump(self, table: str) -> Generator[Row, None, None]: ...

    @abstractmethod
    def load(self, table: str, rows: Iterable[Row]) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Pool:
    """Connections made on demand, so that service resumes as soon as the database does."""

    def __init__(self, connect: Callable[[], Connection], size: int) -> None:
        self.connect = connect
        self._idle: queue.LifoQueue[Connection | None] = queue.LifoQueue()
        for _ in range(size):
            self._idle.put(None)

    def take(self) -> Connection | None:
        try:
            return self._idle.get(timeout=WAIT_SECS)
        except queue.Empty:
            raise Fault(Code.OVERLOADED, "the witness's store is busy") from None

    def give_back(self, connection: Connection | None) -> None:
        self._idle.put(connection)

    def close(self) -> None:
        while not self._idle.empty():
            if connection := self._idle.get():
                connection.close()


class Database(ABC):
    #: For messages: never holds a password.
    name: str
    error: type[Exception]
    # Apart, so that no read waits for a writer's fsync.
    readers: Pool
    writers: Pool
    _full_until = 0.0

    @abstractmethod
    def prepare_to_serve(self) -> None:
        """Makes sure that commits will be durable."""

    @abstractmethod
    def check_commits(self, sql: Connection) -> None:
        """Raises if it can tell, without writing, that commits would fail or hang."""

    @abstractmethod
    def is_full(self, error: Exception) -> bool:
        """Whether this error means a full disk."""

    @abstractmethod
    def describe(self, error: Exception) -> str:
        """The cause, without the values of any row: those may belong to a commit that was not stored."""

    @abstractmethod
    def is_spoiled(self, error: Exception) -> bool:
        """Whether the connection that raised this should be replaced."""

    @contextmanager
    def transaction(self, lock: Lock | None = None) -> Iterator[Connection]:
        """Commits on leaving. Every failure of the database becomes a Fault."""
        pool = self.writers if lock else self.readers
        connection = pool.take()
        committing = False
        try:
            if connection:
                try:
                    connection.begin(lock)
                except self.error as error:
                    if not self.is_spoiled(error):
                        raise
                    # It may have died while idle, in a restart that is already over.
                    connection.close()
                    connection = None
            if not connection:
                connection = pool.connect()
                connection.begin(lock)
            yield connection
            committing = True
            connection.run("COMMIT")
        except BaseException as error:
            if connection:
                with suppress(self.error):
                    connection.run("ROLLBACK")
            if not isinstance(error, self.error):
                raise
            if connection and self.is_spoiled(error):
                connection.close()
                connection = None
            raise self._fault(error, fate_unknown=committing and lock is not None) from None
        finally:
            pool.give_back(connection)

    def require_room(self) -> None:
        if time.monotonic() < self._full_until:
            raise Fault(Code.UNAVAILABLE, "the disk of the witness's store is full")

    def close(self) -> None:
        self.readers.close()
        self.writers.close()

    def _fault(self, error: Exception, *, fate_unknown: bool) -> Fault:
        if self.is_full(error):
            self._full_until = time.monotonic() + _FULL_DISK_SECS
        cause = self.describe(error)
        if fate_unknown:
            fault = Fault(Code.RECOVERY_REQUIRED, f"the witness's store failed while committing: {cause}")
        else:
            fault = Fault(Code.UNAVAILABLE, f"the witness's store failed: {cause}")
        _log.info("%s", fault)
        return fault
