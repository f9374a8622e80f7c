"""Backup, restore and move. None ever leaves two stores that can serve one epoch."""

import os
from contextlib import closing
from pathlib import Path

from pakt_attestor.witness import schema
from pakt_attestor.witness.database import WHOLE_STORE, Connection, Database
from pakt_attestor.witness.epochs import begin_epoch
from pakt_attestor.witness.sqlite import MEMORY, Sqlite
from pakt_attestor.witness.staging import staged
from pakt_attestor.witness.store import Role, Store, connect, require_empty, require_serving, require_store
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import invalid


def backup(store: Store, path: Path) -> int:
    """Copies one snapshot, while the store goes on serving. Returns its epoch."""
    with (
        staged(path) as temporary,
        closing(Sqlite(str(temporary), "write")) as file,
        file.transaction(WHOLE_STORE) as target,
        store.database.transaction() as source,
    ):
        require_store(source, store.database.name)
        return _copy(source, target, Role.BACKUP)


def restore(path: Path, location: str | Path, clock: Clock = wall_clock_ms) -> Store:
    """Fills a new store from a backup, in a new epoch: every activation signed so far is void."""
    with closing(Sqlite(str(path), "read")) as file, file.transaction() as source:
        require_store(source, file.name)
        if _header(source)[0] != Role.BACKUP:
            raise invalid(f"{path} is a store, not a backup: make one with `pakt store backup`")
        if source.run("PRAGMA integrity_check(1)") != [("ok",)]:
            raise invalid(f"{path} is damaged")
        database = connect(location, "create")
        try:
            with database.transaction(WHOLE_STORE) as target:
                require_empty(target, database.name)
                _copy(source, target, Role.SERVING)
                schema.migrate(target)
                begin_epoch(target, clock())
            database.prepare_to_serve()
        except BaseException:
            database.close()
            raise
    return Store(database, clock)


def move(origin: str | Path, destination: str | Path) -> int:
    """Keeps the epoch, which it returns. The origin stops serving for good before the destination starts.

    If it is interrupted, the same call again finishes it or says what to do.
    """
    if str(destination) == MEMORY:
        raise invalid(f"{MEMORY} would be lost when this command ends: name a file or a database")
    with closing(connect(origin, "write")) as old:
        with old.transaction() as source:
            require_store(source, old.name)
            role, epoch, move_id = _header(source)
            if role != Role.MOVED:
                require_serving(source, old.name)
        with closing(connect(destination, "write" if role == Role.MOVED else "create")) as new:
            if role != Role.MOVED:
                move_id = os.urandom(16)
                with old.transaction(WHOLE_STORE) as source:
                    # Only under this lock is a copy known to be stale: another run may be about to finish.
                    require_serving(source, old.name)
                    _require_unused(new)
                    new.prepare_to_serve()
                    with new.transaction(WHOLE_STORE) as target:
                        require_empty(target, new.name)
                        _copy(source, target, Role.INCOMING)
                        target.run("UPDATE pakt_store SET move_id = ?", move_id)
                    source.run("UPDATE pakt_store SET role = ?, move_id = ?", Role.MOVED.value, move_id)
            with new.transaction(WHOLE_STORE) as target:
                arrived = ((Role.INCOMING, epoch, move_id), (Role.SERVING, epoch, move_id))
                if not schema.version_of(target) or _header(target) not in arrived:
                    raise invalid(f"{old.name} has already been moved, and {new.name} is not where it serves")
                target.run("UPDATE pakt_store SET role = ?", Role.SERVING.value)
    return epoch


def _require_unused(database: Database) -> None:
    with database.transaction() as sql:
        if schema.version_of(sql) and _header(sql)[0] == Role.INCOMING:
            raise invalid(f"{database.name} is an unfinished move's stale copy: delete it and move again")
        require_empty(sql, database.name)


def _header(sql: Connection) -> tuple[Role, int, bytes | None]:
    [(role, epoch, move_id)] = sql.run("SELECT role, epoch, move_id FROM pakt_store")
    return Role(role), epoch, move_id


def _copy(source: Connection, target: Connection, role: Role) -> int:
    """Into an empty target, at the source's schema version. Returns the epoch."""
    schema.migrate(target, schema.version_of(source))
    for table in sorted(target.tables() - {"pakt_store"}):
        with closing(source.dump(table)) as rows:
            target.load(table, rows)
    epoch = _header(source)[1]
    target.run("UPDATE pakt_store SET role = ?, epoch = ?", role.value, epoch)
    return epoch
