"""The order of a deployment's decisions: one numbered row for each batch, which names its receipts.

A batch draws its position while it holds its accounts' locks, so each account's decisions are in order.
Batches do not wait for each other, so on PostgreSQL a lower position may become visible after a higher one.
Readers make up for that, in `settled`, and commits pay for nothing but the row.
"""

import struct
import time
from collections.abc import Iterable
from typing import NamedTuple

from pakt_attestor.witness.store import Scope, Store
from pakt_proto.faults import Code, retry_later

# An account's number, and a receipt's sequence number.
ENTRY = struct.Struct(">QQ")
_PATIENCE_SECS, _PAUSE_SECS = 1, 0.003
_DELETE_CHUNK = 10_000


class Settled(NamedTuple):
    """In this epoch, no row of the deployment can still appear at or below this position."""

    epoch: int
    position: int


def append(scope: Scope, entries: Iterable[tuple[int, int]], earliest_ms: int) -> None:
    scope.sql.run(
        "INSERT INTO feed (deployment, earliest_ms, entries) VALUES (?, ?, ?)",
        scope.deployment,
        earliest_ms,
        b"".join(ENTRY.pack(*entry) for entry in entries),
    )


def latest(scope: Scope) -> int:
    """Of any deployment."""
    position: int = scope.sql.run("SELECT COALESCE(MAX(position), 0) FROM feed")[0][0]
    return position


def settled(store: Store, deployment: bytes, known: Settled | None) -> Settled:
    """The latest position, once every writer that may have drawn a lower one has ended.

    Only a snapshot taken after this returns is sure to hold their rows.
    """
    with store.read(deployment) as scope:
        now = Settled(scope.epoch, latest(scope))
        writers = set() if now == known else scope.sql.writers_of(deployment)
    deadline = time.monotonic() + _PATIENCE_SECS
    while writers:
        if time.monotonic() > deadline:
            raise retry_later(Code.OVERLOADED, "the feed waits for an earlier commit to end", 1000)
        time.sleep(_PAUSE_SECS)
        with store.database.transaction() as sql:
            writers &= sql.writers_of(deployment)
    return now


def archived_through(scope: Scope) -> int:
    rows = scope.sql.run("SELECT position FROM feed_floors WHERE deployment = ?", scope.deployment)
    return rows[0][0] if rows else 0


def drop_before(store: Store, deployment: bytes, before_ms: int) -> None:
    """Every row up to the last that names an older receipt. Call it before those receipts are dropped."""
    with store.read(deployment) as scope:
        [(floor,)] = scope.sql.run(
            "SELECT MAX(position) FROM feed WHERE deployment = ? AND earliest_ms < ?", deployment, before_ms
        )
    if floor is None:
        return
    with store.write(deployment) as scope:
        scope.sql.run(
            """INSERT INTO feed_floors VALUES (?, ?) ON CONFLICT (deployment)
            DO UPDATE SET position = excluded.position WHERE feed_floors.position < excluded.position""",
            deployment,
            floor,
        )
    # The floor's own row stays, or an emptied table could hand out its positions again.
    delete = """DELETE FROM feed WHERE position IN
        (SELECT position FROM feed WHERE deployment = ? AND position < ? LIMIT ?) RETURNING 1"""
    while True:
        with store.write(deployment) as scope:
            if len(scope.sql.run(delete, deployment, floor, _DELETE_CHUNK)) < _DELETE_CHUNK:
                return
