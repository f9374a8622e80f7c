"""Each activated account's name and latest Pakt, copied from its activation so that many are cheap to read."""

from collections.abc import Sequence
from typing import NamedTuple

from pakt_attestor.witness.database import Connection, Row
from pakt_proto.filters import Filter
from pakt_proto.limits import MAX_LABEL_BYTES, MAX_LOOKUPS
from pakt_proto.v1.common_pb2 import Account
from pakt_proto.v1.receipt_pb2 import ReceiptInputs
from pakt_proto.wire import decode

# In a Pakt's SSZ, valid_until follows a version of two bytes.
_VALID_UNTIL = slice(2, 10)
_FILL_CHUNK = 100


class Listing(NamedTuple):
    account: int
    deployment: bytes
    id: bytes
    owner: bytes
    # As bytes, since PostgreSQL's text cannot hold every label.
    label: bytes
    kind: int
    pakt_root: bytes
    key_address: bytes
    # Zero if the Pakt never ends.
    expires_ms: int

    def name(self) -> Account:
        return Account(owner=self.owner, label=self.label.decode(), kind=self.kind)  # type: ignore[arg-type]

    def is_in(self, accounts: Filter) -> bool:
        return accounts.covers(self.id, self.owner, self.label.decode())


def listing_of(number: int, deployment: bytes, account_id: bytes, inputs: bytes) -> Listing:
    """From an activation's receipt. The cuts matter only to a made-up deployment, which can seal anything."""
    activation = decode(ReceiptInputs, inputs).activation
    expires_ms = 1000 * int.from_bytes(activation.canonical_ssz[_VALID_UNTIL], "little")
    return Listing(
        account=number,
        deployment=deployment,
        id=account_id,
        owner=activation.account.owner[:20],
        label=activation.account.label[:MAX_LABEL_BYTES].encode(),
        kind=activation.account.kind,
        pakt_root=activation.pakt_root[:32],
        key_address=activation.key_address[:20],
        expires_ms=expires_ms if expires_ms < 2**63 else 0,
    )


def save(sql: Connection, listings: Sequence[Listing]) -> None:
    sql.run_many(
        """INSERT INTO listings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (account)
        DO UPDATE SET pakt_root = excluded.pakt_root, expires_ms = excluded.expires_ms""",
        listings,
    )


def by_numbers(sql: Connection, numbers: Sequence[int]) -> list[Listing]:
    return _in_chunks(sql, "SELECT * FROM listings WHERE account IN (?*)", (), numbers)


def by_ids(sql: Connection, deployment: bytes, ids: Sequence[bytes]) -> list[Listing]:
    query = """SELECT l.* FROM accounts a JOIN listings l ON l.account = a.number
        WHERE a.deployment = ? AND a.id IN (?*)"""
    return _in_chunks(sql, query, (deployment,), ids)


def _in_chunks(sql: Connection, query: str, first: Row, keys: Sequence[object]) -> list[Listing]:
    return [
        Listing(*row)
        for start in range(0, len(keys), MAX_LOOKUPS)
        for row in sql.run(query, *first, keys[start : start + MAX_LOOKUPS])
    ]


def fill(sql: Connection) -> None:
    """For a store of release 0.1.0. An archive leaves each account's latest activation in the store."""
    query = """SELECT a.number, a.deployment, a.id, r.inputs FROM accounts a
        JOIN receipts r ON r.account = a.number AND r.sequence = a.activation_sequence
        WHERE a.number > ? ORDER BY a.number LIMIT ?"""
    last = 0
    while rows := sql.run(query, last, _FILL_CHUNK):
        save(sql, [listing_of(*row) for row in rows])
        last = rows[-1][0]
