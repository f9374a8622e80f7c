"""An account's row, always found by deployment and id together."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

from pakt_attestor.witness.store import Scope


@dataclass(slots=True)
class Account:
    number: int = 0
    sequence: int = 0
    receipt_hash: bytes | None = None
    # The date of the latest activation, if it has no token. Otherwise zero.
    activation_ms: int = 0
    activation_sequence: int = 0
    # The epoch in which an activation with a token is in force. Zero if there is none, or it was disabled.
    active_epoch: int = 0
    disable_count: int = 0
    # Activations without a token are void up to this date.
    void_through_ms: int = 0
    # When the last released signature expires; MAX_INTEGER if one never does.
    live_until_ms: int = 0
    archived_through: int = 0
    sealed_state: bytes | None = None

    def is_active(self, epoch: int) -> bool:
        return self.active_epoch == epoch or self.activation_ms > max(self.void_through_ms, epoch)

    def request_id(self, request_hash: bytes) -> bytes:
        return self.number.to_bytes(8, "big") + request_hash


_COLUMNS = ", ".join(field.name for field in fields(Account))
_SELECT = f"SELECT id, {_COLUMNS} FROM accounts WHERE deployment = ? AND id IN (?*)"
_LOCK = _SELECT + " ORDER BY id {for_update}"


def read_accounts(scope: Scope, ids: Iterable[bytes]) -> dict[bytes, Account]:
    return {row[0]: Account(*row[1:]) for row in scope.sql.run(_SELECT, scope.deployment, list(ids))}


def lock_accounts(
    scope: Scope, ids: Iterable[bytes], *, create: Iterable[bytes] = ()
) -> dict[bytes, Account]:
    """Only a row can be locked, so an account that may be new gets a blank one first."""
    scope.sql.run_many(
        "INSERT INTO accounts (deployment, id) VALUES (?, ?) ON CONFLICT DO NOTHING",
        [(scope.deployment, account_id) for account_id in sorted(create)],
    )
    return {row[0]: Account(*row[1:]) for row in scope.sql.run(_LOCK, scope.deployment, list(ids))}


def lock_account(scope: Scope, account_id: bytes) -> Account:
    """One that may be new."""
    # A disable may drop a blank row between our finding it and locking it.
    while not (account := lock_accounts(scope, [account_id], create=[account_id]).get(account_id)):
        pass
    return account
