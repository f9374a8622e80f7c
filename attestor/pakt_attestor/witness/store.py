"""Opening a store, and the check with which every transaction starts."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from pakt_attestor.witness import schema
from pakt_attestor.witness.database import WHOLE_STORE, Connection, Database, Lock
from pakt_attestor.witness.sqlite import Access, Sqlite
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault, invalid, require_length

# Both databases have signed integers.
MAX_INTEGER = 2**63 - 1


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
    def __init__(self, database: Database) -> None:
        self.database = database

    def read(self, deployment: bytes) -> AbstractContextManager[Scope]:
        """One snapshot, which waits for no writer."""
        return self._scope(deployment, None)

    def write(self, deployment: bytes, *, exclusive: bool = False) -> AbstractContextManager[Scope]:
        """Durable on leaving. Unless exclusive, writers run side by side and must lock their accounts."""
        return self._scope(deployment, Lock(deployment, exclusive))

    def register(self, deployment: bytes, encoded: bytes) -> int:
        """Returns the epoch."""
        with self.database.transaction(Lock(deployment, exclusive=False)) as sql:
            sql.run("INSERT INTO deployments VALUES (?, ?) ON CONFLICT DO NOTHING", deployment, encoded)
            return _enter(sql, deployment).epoch

    def epoch(self) -> int:
        with self.database.transaction() as sql:
            epoch: int = sql.run("SELECT epoch FROM pakt_store")[0][0]
        return epoch

    def check(self) -> None:
        """Raises unless it can serve."""
        with self.database.transaction() as sql:
            _require_usable(*sql.run("SELECT version, role FROM pakt_store")[0])

    def has_deployments(self) -> bool:
        with self.database.transaction() as sql:
            return bool(sql.run("SELECT 1 FROM deployments LIMIT 1"))

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def _scope(self, deployment: bytes, lock: Lock | None) -> Iterator[Scope]:
        require_length(deployment, 32, "deployment_id")
        with self.database.transaction(lock) as sql:
            yield _enter(sql, deployment)


def _enter(sql: Connection, deployment: bytes) -> Scope:
    # Read each time: another process may have moved or migrated the store.
    [(version, role, epoch, registered, has_upgrades)] = sql.run(
        """SELECT version, role, epoch, EXISTS (SELECT 1 FROM deployments WHERE id = ?),
        EXISTS (SELECT 1 FROM upgrades WHERE deployment = ?) FROM pakt_store""",
        deployment,
        deployment,
    )
    _require_usable(version, role)
    if not registered:
        raise Fault(Code.NOT_FOUND, f"deployment 0x{deployment.hex()} is not registered with this witness")
    return Scope(sql, deployment, epoch, bool(has_upgrades))


def _require_usable(version: int, role: Role) -> None:
    if role != Role.SERVING:
        raise Fault(Code.UNAVAILABLE, f"the witness's store {_NOT_SERVING[role]}")
    if version != len(schema.MIGRATIONS):
        raise Fault(Code.UNAVAILABLE, "the witness's store was migrated by a newer pakt")


def connect(location: str | Path, access: Access) -> Database:
    location = str(location)
    if location.startswith(("postgresql://", "postgres://")):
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
                    sql.run("UPDATE pakt_store SET role = ?, epoch = ?", Role.SERVING.value, clock())
    except BaseException:
        database.close()
        raise
    return Store(database)
