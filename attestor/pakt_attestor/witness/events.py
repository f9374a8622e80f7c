"""An account's key exports and disables, kept beside its chain of receipts. Archiving leaves them."""

from pakt_attestor.witness.accounts import Account, lock_account
from pakt_attestor.witness.store import Scope
from pakt_proto.commits import Export
from pakt_proto.faults import require_length
from pakt_proto.v1.consent_pb2 import Disable
from pakt_proto.v1.deployment_pb2 import KeyExport
from pakt_proto.v1.events_pb2 import AccountEvent

_MAX_HEAD_EVENTS = 1000
_OF_ACCOUNT = "FROM events WHERE account_id = ? AND deployment = ?"


def record_disable(scope: Scope, account_id: bytes, account: Account, disable: Disable, now: int) -> None:
    """The caller holds the account's lock."""
    _append(scope, account_id, account, AccountEvent(disable=disable, time_ms=now))


def release_export(scope: Scope, export: Export, now: int) -> bytes:
    """The key statement, which nobody may see before this transaction is durable."""
    account_id = require_length(export.account_id, 32, "export.account_id")
    request = KeyExport(
        recipient_key=require_length(export.recipient_key, 32, "export.recipient_key"),
        owner_signature=require_length(export.owner_signature, 65, "export.owner_signature"),
    )
    account = lock_account(scope, account_id)
    # A repeat gives the key to nobody new, and a host must not be able to bury an event under repeats.
    sql = f"SELECT 1 {_OF_ACCOUNT} AND recipient_key = ?"
    if not scope.sql.run(sql, account_id, scope.deployment, request.recipient_key):
        _append(scope, account_id, account, AccountEvent(key_export=request, time_ms=now))
    return export.key_statement


def newest(scope: Scope, account_id: bytes, limit: int) -> list[AccountEvent]:
    sql = f"SELECT event {_OF_ACCOUNT} ORDER BY number DESC LIMIT ?"
    rows = scope.sql.run(sql, account_id, scope.deployment, min(limit, _MAX_HEAD_EVENTS))
    return [AccountEvent.FromString(event) for (event,) in rows]


def _append(scope: Scope, account_id: bytes, account: Account, event: AccountEvent) -> None:
    [(last,)] = scope.sql.run(f"SELECT COALESCE(MAX(number), 0) {_OF_ACCOUNT}", account_id, scope.deployment)
    event.number = last + 1
    event.epoch = scope.epoch
    event.after_sequence = account.sequence
    # Whatever a relay padded the request with is not worth storing for ever.
    event.DiscardUnknownFields()
    scope.sql.run(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?)",
        scope.deployment,
        account_id,
        event.number,
        event.key_export.recipient_key,
        event.SerializeToString(),
    )
