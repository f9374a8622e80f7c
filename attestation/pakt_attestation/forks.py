"""Remembering every signed receipt, to notice two in one place."""

import sqlite3

from pakt_proto.faults import Code, Fault
from pakt_proto.receipts import receipt_id
from pakt_proto.v1.receipt_pb2 import Receipt


class Fork(Fault):
    """The deployment signed two receipts with one account, epoch and sequence number."""

    def __init__(self, receipt: Receipt, ids: tuple[str, str], places: tuple[str, str]) -> None:
        super().__init__(
            Code.VERIFICATION_FAILED,
            f"proof of a fork: {ids[0]} and {ids[1]} are both validly signed as receipt {receipt.sequence} "
            f"of epoch {receipt.epoch} ({places[0]}; {places[1]})",
        )
        self.account_id, self.epoch, self.sequence = receipt.account_id, receipt.epoch, receipt.sequence
        self.receipt_ids, self.places = ids, places


class SeenReceipts:
    def __init__(self) -> None:
        # A database without a name lives in a small cache, and spills to a file that SQLite deletes.
        self._database = sqlite3.connect("")
        self._database.execute(
            "CREATE TABLE seen (slot BLOB PRIMARY KEY, hash BLOB, file INTEGER, place TEXT) WITHOUT ROWID"
        )
        self._files: dict[str, int] = {}

    def add(self, receipt: Receipt, hashed: bytes, file: str, place: str) -> bool:
        """Whether the receipt is new. Raises Fork if another has its slot."""
        slot = receipt.account_id + receipt.epoch.to_bytes(8) + receipt.sequence.to_bytes(8)
        row = (slot, hashed, self._files.setdefault(file, len(self._files)), place)
        if self._database.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)", row).rowcount:
            return True
        [(other, number, other_place)] = self._database.execute(
            "SELECT hash, file, place FROM seen WHERE slot = ?", (slot,)
        )
        if other != hashed:
            raise Fork(
                receipt,
                (receipt_id(receipt.sequence, other), receipt_id(receipt.sequence, hashed)),
                (f"{list(self._files)[number]}, {other_place}", f"{file}, {place}"),
            )
        return False

    def close(self) -> None:
        self._database.close()
