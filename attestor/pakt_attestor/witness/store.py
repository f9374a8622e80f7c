"""Opening a store, and the check with which every transaction starts."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from pakt_attestor.witness import schema
from pakt_attestor.witness.database import WHOLE_STORE, Connection, Database, Lock
from pakt_attestor.witness.epochs import begin_epoch
from pakt_attestor.witness.sqlite import Access, Sqlite
from pakt_attestor.witness.writes import Write, WriteLog, missing
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault, invalid, require_length

# Both databases have signed integers.
MAX_INTEGER = 2**63 - 1
# The lock that a commit takes, on a deployment that does not exist.
_AS_A_COMMIT = Lock(bytes(32), exclusive=False)

_log = logging.getLogger(__name__)
# The writes that this thread's caller has proof of.
_shown: ContextVar[Sequence[Write]] = ContextVar("shown", default=())


class Role(StrEnum):
    SERVING = "serving"
    BACKUP = "backup"
    INCOMING = "incoming"
    MOVED = "moved"


_NOT_SERVING = {
    Role.BACKUP: "is a backup: serving it would undo later decisions, so use `pakt store restore`",
    Role.INCOMING: "is the target of an unfinished move: run the same `pakt store move` again",
    Role.MOVED: "has been moved, and can never serve again",
}


class Scope(NamedTuple):
    """A transaction on one registered deployment of a store that is serving."""

    sql: Connection
    deployment: bytes
    epoch: int
    # Spares most batches a look at the upgrades.
    has_upgrades: bool


class Store:
    def __init__(self, database: Database, clock: Clock = wall_clock_ms) -> None:
        self.database = database
        self.log = WriteLog(clock)
        self._clock = clock

    @contextmanager
    def expecting(self, writes: Sequence[Write]) -> Iterator[None]:
        """Each transaction within first makes sure that the store holds these writes, or starts an epoch."""
        before = _shown.set(writes)
        try:
            yield
        finally:
            _shown.reset(before)

    def read(self, deployment: bytes) -> AbstractContextManager[Scope]:
        """One snapshot, which waits for no writer."""
        return self._scope(deployment, None)

    def write(self, deployment: bytes, *, exclusive: bool = False) -> AbstractContextManager[Scope]:
        """Durable on leaving. Unless exclusive, writers run side by side and must lock their accounts."""
        return self._scope(deployment, Lock(deployment, exclusive))

    def register(self, deployment: bytes, encoded: bytes) -> int:
        """Returns the epoch."""
        with self._checked(Lock(deployment, exclusive=False)) as (sql, epoch):
            sql.run("INSERT INTO deployments VALUES (?, ?) ON CONFLICT DO NOTHING", deployment, encoded)
        return epoch

    def epoch(self) -> int:
        with self.database.transaction() as sql:
            epoch: int = sql.run("SELECT epoch FROM pakt_store")[0][0]
        return epoch

    def check(self) -> None:
        """Raises unless it can serve, as far as a read can tell."""
        with self._checked(None) as (sql, _):
            self.database.check_commits(sql)
        self.database.require_room()

    def touch(self) -> None:
        """A write of nothing. It shows that commits work, and follows those of every other witness."""
        with self._checked(_AS_A_COMMIT):
            pass

    def deployments(self) -> list[bytes]:
        """Each one encoded."""
        with self.database.transaction() as sql:
            return [encoded for (encoded,) in sql.run("SELECT deployment FROM deployments")]

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def _scope(self, deployment: bytes, lock: Lock | None) -> Iterator[Scope]:
        require_length(deployment, 32, "deployment_id")
        with self._checked(lock) as (sql, epoch):
            [(registered, has_upgrades)] = sql.run(
                """SELECT EXISTS (SELECT 1 FROM deployments WHERE id = ?),
                EXISTS (SELECT 1 FROM upgrades WHERE deployment = ?)""",
                deployment,
                deployment,
            )
            if not registered:
                raise Fault(
                    Code.NOT_FOUND, f"deployment 0x{deployment.hex()} is not registered with this witness"
                )
            yield Scope(sql, deployment, epoch, bool(has_upgrades))

    @contextmanager
    def _checked(self, lock: Lock | None) -> Iterator[tuple[Connection, int]]:
        """A transaction and its epoch, on a store that is serving and lacks no write that is known."""
        while True:
            # Before the transaction begins, so that its snapshot is later than all of them.
            expected = {*self.log.latest, *_shown.get()}
            with self.database.transaction(lock) as sql:
                epoch = _usable_epoch(sql)
                if not (lost := missing(sql, epoch, expected)):
                    yield sql, epoch
                    write = self.log.record(sql, epoch) if lock else None
                    break
            self._recover(lost)
        if write:
            self.log.committed(write, follows=expected)

    def _recover(self, lost: Sequence[Write]) -> None:
        """Treats a rollback as the restore that it is."""
        # Should the new epoch fail to commit, no other caller may go on in the old one.
        self.log.remember(lost)
        with self.database.transaction(WHOLE_STORE) as sql:
            old_epoch = _usable_epoch(sql)
            if not missing(sql, old_epoch, lost):
                return  # another thread or witness was quicker
            epoch = begin_epoch(sql, max(self._clock(), *(write.epoch + 1 for write in lost)))
            write = self.log.record(sql, epoch)
        self.log.committed(write, follows=lost)
        _log.error(
            "the store was rolled back: it lacks a write that was durable. Epoch %d ends and %d begins, "
            "so every owner must activate again. See docs/witness.md for what it may have forgotten",
            old_epoch,
            epoch,
        )


def _usable_epoch(sql: Connection) -> int:
    # Read each time: another process may have moved or migrated the store.
    [(version, role, epoch)] = sql.run("SELECT version, role, epoch FROM pakt_store")
    if role != Role.SERVING:
        raise Fault(Code.UNAVAILABLE, f"the witness's store {_NOT_SERVING[role]}")
    if version != len(schema.MIGRATIONS):
        raise Fault(Code.UNAVAILABLE, "the witness's store was migrated by a newer pakt")
    return int(epoch)


def connect(location: str | Path, access: Access) -> Database:
    location = str(location)
    if location.startswith(("postgresql://", "postgres://")):
        if not find_spec("psycopg"):
            raise invalid("a postgresql:// store needs the postgres extra: pip install 'pakt[postgres]'")
        from pakt_attestor.witness.postgres import Postgres

        return Postgres(location)
    if "://" in location:
        raise invalid("a store is a SQLite file's path or a postgresql:// URL")
    return Sqlite(location, access)


def require_store(sql: Connection, name: str) -> None:
    if not schema.version_of(sql):
        raise invalid(f"{name} holds no witness store")


def require_serving(sql: Connection, name: str) -> None:
    [(role,)] = sql.run("SELECT role FROM pakt_store")
    if role != Role.SERVING:
        raise invalid(f"{name} {_NOT_SERVING[role]}")


def require_empty(sql: Connection, name: str) -> None:
    if sql.tables():
        raise invalid(f"{name} already holds data, which is never overwritten: name a new file or database")


def open_store(location: str | Path, clock: Clock = wall_clock_ms, *, create: bool = True) -> Store:
    """Takes a SQLite path, ":memory:" or a postgresql:// URL. A new store's epoch is the time now."""
    database = connect(location, "create" if create else "write")
    try:
        with database.transaction() as sql:
            version = schema.version_of(sql)
            if version or not create:
                require_store(sql, database.name)
                require_serving(sql, database.name)
            else:
                require_empty(sql, database.name)
        database.prepare_to_serve()
        if version < len(schema.MIGRATIONS):
            with database.transaction(WHOLE_STORE) as sql:
                is_new = not schema.version_of(sql)  # another witness may have been quicker
                schema.migrate(sql)
                if is_new:
                    sql.run("UPDATE pakt_store SET role = ?", Role.SERVING.value)
                    begin_epoch(sql, clock())
    except BaseException:
        database.close()
        raise
    return Store(database, clock)


def holds_store(location: str | Path) -> bool:
    if "://" not in str(location) and not Path(location).exists():
        return False
    with closing(connect(location, "write")) as database, database.transaction() as sql:
        return bool(schema.version_of(sql))


def init_store(location: str | Path, clock: Clock = wall_clock_ms) -> Store:
    """Like `open_store`, but only ever a new one."""
    with closing(connect(location, "create")) as database, database.transaction() as sql:
        require_empty(sql, database.name)
    return open_store(location, clock)
