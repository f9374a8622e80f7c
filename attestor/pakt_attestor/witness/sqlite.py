"""The store in one SQLite file. It has a single writer, so every lock is the whole store's."""

import shutil
import sqlite3
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from pakt_attestor.witness.database import WAIT_SECS, Connection, Database, Lock, Pool, Row
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret

MEMORY = ":memory:"
Access = Literal["create", "write", "read"]

_READERS = 8
# The log is reused, so commits go on for a while on a full disk. This is what one checkpoint may need.
_SPARE_BYTES = 4 << 20
_WORDS = {"bytes": "BLOB", "serial": "INTEGER PRIMARY KEY", "compact": "WITHOUT ROWID", "for_update": ""}


@cache
def _adapt(sql: str) -> str:
    return sql.format_map(_WORDS)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class _Connection(Connection):
    def __init__(self, uri: str, cache_mib: int) -> None:
        self._raw = sqlite3.connect(
            uri,
            timeout=WAIT_SECS,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        self._raw.execute("PRAGMA synchronous = FULL")
        self._raw.execute("PRAGMA fullfsync = ON")  # on macOS, plain fsync does not reach the disk
        self._raw.execute(f"PRAGMA cache_size = -{cache_mib * 1024}")
        self._raw.execute(f"PRAGMA journal_size_limit = {64 << 20}")

    def begin(self, lock: Lock | None) -> None:
        self._raw.execute("BEGIN IMMEDIATE" if lock else "BEGIN")

    def run(self, sql: str, *parameters: Any) -> list[Row]:
        sql = _adapt(sql)
        if "?*" in sql:
            sql = sql.replace("?*", ",".join("?" * len(parameters[-1])))
            parameters = (*parameters[:-1], *parameters[-1])
        return self._raw.execute(sql, parameters).fetchall()

    def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            self._raw.executemany(_adapt(sql), rows)

    def writers_of(self, deployment: bytes) -> set[str]:
        return set()

    def tables(self) -> set[str]:
        return {name for (name,) in self.run("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def dump(self, table: str) -> Generator[Row, None, None]:
        yield from self._raw.execute(f"SELECT * FROM {table}")

    def load(self, table: str, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        if first := next(rows, None):
            marks = ",".join("?" * len(first))
            self._raw.executemany(f"INSERT INTO {table} VALUES ({marks})", chain([first], rows))

    def close(self) -> None:
        self._raw.close()


def _switch_to_wal(connection: Connection) -> bool:
    deadline = time.monotonic() + WAIT_SECS
    while True:
        try:
            return connection.run("PRAGMA journal_mode = WAL") == [("wal",)]
        except sqlite3.OperationalError as error:
            # When two witnesses start together, this statement fails instead of waiting for the lock.
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class Sqlite(Database):
    error = sqlite3.Error

    def __init__(self, location: str, access: Access) -> None:
        self.name = location
        if location == MEMORY:
            self.readers = self.writers = Pool(lambda: _Connection("file::memory:", 64), 1)
            return
        path = Path(location).absolute()
        self._directory = path.parent
        if access == "create" and not path.exists():
            if not path.parent.is_dir():
                raise invalid(f"{path.parent} is not a directory")
            # SQLite gives its log the mode of this file.
            with suppress(FileExistsError):
                write_secret(path, b"")
        if not path.is_file():
            raise invalid(f"{location}: no such file")
        uri = f"{path.as_uri()}?mode={'ro' if access == 'read' else 'rw'}"
        try:
            with closing(sqlite3.connect(uri, timeout=WAIT_SECS, uri=True)) as probe:
                probe.execute("SELECT 1 FROM sqlite_master LIMIT 0")
        except sqlite3.Error as error:
            damaged = _code(error) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)
            raise Fault(
                Code.INVALID_REQUEST if damaged else Code.UNAVAILABLE, f"{location}: {error}"
            ) from None
        self.readers = Pool(lambda: _Connection(uri, 8), _READERS)
        self.writers = Pool(lambda: _Connection(uri, 64), 1)

    def prepare_to_serve(self) -> None:
        if self.name == MEMORY:
            return
        with self.transaction() as connection:
            # Neither pragma runs inside a transaction.
            connection.run("COMMIT")
            if not _switch_to_wal(connection):
                raise invalid(f"{self.name} is on a file system where SQLite cannot keep a write-ahead log")
            # A witness killed before its fsync leaves a commit that can be read but is not yet durable.
            connection.run("PRAGMA wal_checkpoint(PASSIVE)")
            connection.begin(None)

    def check_commits(self, sql: Connection) -> None:
        if self.name != MEMORY and (free := shutil.disk_usage(self._directory).free) < _SPARE_BYTES:
            raise Fault(
                Code.UNAVAILABLE, f"the disk of the witness's store is full: {free >> 20} MiB are left"
            )

    def is_full(self, error: Exception) -> bool:
        return _code(error) == sqlite3.SQLITE_FULL

    def describe(self, error: Exception) -> str:
        return str(error)

    def is_spoiled(self, error: Exception) -> bool:
        return self.name != MEMORY and _code(error) != sqlite3.SQLITE_BUSY
