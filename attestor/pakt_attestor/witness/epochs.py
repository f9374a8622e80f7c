"""Starting an epoch: what follows whenever the store may have forgotten something."""

import os

from pakt_attestor.witness.database import Connection


def begin_epoch(sql: Connection, earliest_ms: int) -> int:
    """Voids every activation signed so far, and returns the epoch. The caller holds the whole store's lock."""
    [(current,)] = sql.run("SELECT epoch FROM pakt_store")
    epoch: int = max(earliest_ms, current + 1)
    sql.run("UPDATE pakt_store SET epoch = ?", epoch)
    sql.run("INSERT INTO epoch_salts VALUES (?, ?)", epoch, os.urandom(32))
    # The epoch alone would spare a tokenless activation from a clock that ran ahead.
    sql.run(
        """UPDATE accounts SET void_through_ms = activation_ms
        WHERE activation_ms > ? AND activation_ms > void_through_ms""",
        epoch,
    )
    return epoch
