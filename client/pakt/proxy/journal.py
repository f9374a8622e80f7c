"""Each request under its nonce, so that a resend is the same proposal and gets the same reply.

A row need not survive a power cut. The enclave signs with the bot's own nonce, which the venue takes only once.
"""

import sqlite3
import threading
from pathlib import Path
from typing import Any

from msgspec import json

from pakt.forwarding.forwarder import Prepared
from pakt_proto.faults import invalid

_VERSION = 1
# The venue takes no nonce below a signer's 100 highest.
_KEPT_REQUESTS = 10_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS requests (
    nonce INTEGER NOT NULL UNIQUE, identity BLOB NOT NULL, root BLOB NOT NULL, intent BLOB NOT NULL, reply BLOB
)"""


class Journal:
    """Threads may share it."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(0o600)
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            [(version,)] = self.run("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            raise invalid(f"{path} is damaged ({error}): move it away") from None
        if version not in (0, _VERSION):
            raise invalid(f"{path} is version {version}, and this release reads {_VERSION}")
        self._database.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_SCHEMA}; PRAGMA user_version = {_VERSION}"
        )

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()

    def trim(self) -> None:
        self.run("DELETE FROM requests WHERE rowid <= (SELECT max(rowid) FROM requests) - ?", _KEPT_REQUESTS)

    def close(self) -> None:
        self._database.close()


class Entry:
    """What is known of one request. Raises a Fault if its nonce belongs to another."""

    def __init__(self, journal: Journal, nonce: int, identity: bytes) -> None:
        self._journal, self._nonce, self._identity = journal, nonce, identity
        self.prepared: Prepared | None = None
        self.reply: Any = None
        for known, root, intent, reply in journal.run(
            "SELECT identity, root, intent, reply FROM requests WHERE nonce = ?", nonce
        ):
            if known != identity:
                raise invalid(f"Invalid nonce: duplicate nonce {nonce}")
            self.prepared = Prepared(root, json.decode(intent))
            self.reply = reply and json.decode(reply)

    def keep(self, prepared: Prepared) -> None:
        self._journal.run(
            "INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?, NULL)",
            self._nonce,
            self._identity,
            prepared.root,
            json.encode(prepared.intent),
        )

    def keep_reply(self, reply: Any) -> None:
        self._journal.run("UPDATE requests SET reply = ? WHERE nonce = ?", json.encode(reply), self._nonce)
