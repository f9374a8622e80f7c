"""Filling a witness's store with rows of the size that real decisions leave, far faster than deciding."""

import os
from contextlib import closing
from pathlib import Path

from pakt_attestor.witness import open_store
from pakt_attestor.witness.database import WHOLE_STORE

_FIRST_NUMBER = 10**6


def age(location: str | Path, accounts: int, receipts_each: int) -> None:
    """The store must hold a signed decision, whose sizes are copied."""
    with closing(open_store(location, create=False)) as store, store.database.transaction(WHOLE_STORE) as sql:
        [(deployment, state, time_ms, answer, inputs)] = sql.run(
            """SELECT deployment, sealed_state, time_ms, answer, inputs FROM receipts r
            JOIN accounts a ON a.number = r.account ORDER BY r.sequence DESC LIMIT 1"""
        )
        [(evidence,)] = sql.run("SELECT body FROM evidence ORDER BY length(body) DESC LIMIT 1")
        numbers = range(_FIRST_NUMBER, _FIRST_NUMBER + accounts)
        # Accounts take turns, as they would have.
        decisions = [(number, sequence) for sequence in range(1, receipts_each + 1) for number in numbers]
        random = os.urandom
        sql.run_many(
            """INSERT INTO accounts (number, deployment, id, sequence, receipt_hash, sealed_state)
            VALUES (?, ?, ?, ?, ?, ?)""",
            [(n, deployment, random(32), receipts_each, random(32), state) for n in numbers],
        )
        sql.load("requests", ((n.to_bytes(8) + random(32), n, sequence) for n, sequence in decisions))
        sql.load(
            "receipts", ((n, sequence, time_ms, random(32), answer, inputs) for n, sequence in decisions)
        )
        sql.load("evidence", ((deployment, random(32), evidence) for _ in decisions))
