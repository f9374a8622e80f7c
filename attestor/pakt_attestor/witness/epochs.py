"""Starting an epoch: what follows whenever the store may have forgotten something."""

import os
from typing import NamedTuple

from pakt_attestor.witness.database import Connection


class Epoch(NamedTuple):
    number: int
    # The start of its salt, which tells it from an epoch of that number in a store that is gone.
    salt: int


def begin_epoch(sql: Connection, earliest_ms: int) -> int:
    """Voids every activation signed so far, and returns the epoch. The caller holds the whole store's lock."""
    [(current,)] = sql.run("SELECT epoch FROM pakt_store")
    epoch: int = max(earliest_ms, current + 1)
    sql.run("UPDATE pakt_store SET epoch = ?", epoch)
    sql.run(
        "INSERT INTO epoch_salts VALUES (?, ?, (SELECT COALESCE(MAX(position), 0) FROM feed))",
        epoch,
        os.urandom(32),
    )
    # The epoch alone would spare a tokenless activation from a clock that ran ahead.
    sql.run(
        """UPDATE accounts SET void_through_ms = activation_ms
        WHERE activation_ms > ? AND activation_ms > void_through_ms""",
        epoch,
    )
    return epoch


def salt_of(sql: Connection, number: int) -> bytes:
    # An epoch that release 0.1.0 began has none.
    rows = sql.run("SELECT salt FROM epoch_salts WHERE epoch = ?", number)
    return rows[0][0] if rows else bytes(32)


def current(sql: Connection, number: int) -> Epoch:
    return _epoch(number, salt_of(sql, number))


def feed_kept_from(sql: Connection, earlier: Epoch) -> int:
    """The last position of the feed that this store shares with the store as it was in that epoch."""
    rows = sql.run("SELECT epoch, salt, feed_position FROM epoch_salts ORDER BY epoch")
    for number, salt, position in rows:
        if number >= earlier.number and _epoch(number, salt) != earlier:
            return int(position)
    # A restore under a clock that was behind.
    return rows[-1][2] if rows else 0


def _epoch(number: int, salt: bytes) -> Epoch:
    return Epoch(number, int.from_bytes(salt[:8], "big"))
