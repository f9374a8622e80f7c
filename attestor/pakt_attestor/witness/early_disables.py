"""Disables of accounts that were never activated.

They matter, because a host may be withholding the first activation. But anyone can sign one for an
account made up for the purpose, and none may be refused, so they share a fixed number of slots. The first
account in a slot gets a row of its own. Later ones only raise the slot's count and time, which voids the
first activation of every account in it: at worst, an owner signs again.
"""

import hmac
from collections.abc import Mapping

from pakt_attestor.witness.accounts import Account
from pakt_attestor.witness.store import Scope

SLOTS = 2**18


class EarlyDisables:
    def __init__(self, secret: bytes) -> None:
        # Keyed, so that nobody can aim at another owner's slot.
        self._key = hmac.digest(secret, b"pakt/early-disables/1", "sha256")

    def claim(self, scope: Scope, account_id: bytes) -> bool:
        """Whether the account is the first in its slot."""
        sql = """INSERT INTO early_disables (deployment, slot, void_through_ms) VALUES (?, ?, 0)
            ON CONFLICT DO NOTHING RETURNING slot"""
        return bool(scope.sql.run(sql, scope.deployment, self._slot(account_id)))

    def share(self, scope: Scope, account_id: bytes, account: Account) -> None:
        """Moves the account's disable to its slot, and drops its blank row, whose lock the caller holds."""
        scope.sql.run(
            """UPDATE early_disables SET disable_count = disable_count + 1,
            void_through_ms = CASE WHEN void_through_ms < ? THEN ? ELSE void_through_ms END
            WHERE deployment = ? AND slot = ?""",
            account.void_through_ms,
            account.void_through_ms,
            scope.deployment,
            self._slot(account_id),
        )
        scope.sql.run("DELETE FROM accounts WHERE number = ?", account.number)

    def apply(self, scope: Scope, accounts: Mapping[bytes, Account]) -> None:
        """It is not saved: once one is activated, no earlier activation can follow."""
        fresh = [(self._slot(key), account) for key, account in accounts.items() if not account.sequence]
        if fresh:
            sql = """SELECT slot, disable_count, void_through_ms FROM early_disables
                WHERE deployment = ? AND slot IN (?*)"""
            rows = scope.sql.run(sql, scope.deployment, [slot for slot, _ in fresh])
            shared = {row[0]: row[1:] for row in rows}
            for slot, account in fresh:
                disable_count, void_through_ms = shared.get(slot, (0, 0))
                account.disable_count += disable_count
                account.void_through_ms = max(account.void_through_ms, void_through_ms)

    def _slot(self, account_id: bytes) -> int:
        return int.from_bytes(hmac.digest(self._key, account_id, "sha256")[:8], "big") % SLOTS
