"""The token that an activation must carry.

It changes whenever the account stores an activation, is disabled or enters a new epoch, and nobody
without the witness's key can tell what it will be. So whatever an owner signed before one of those is
void after it, however it is dated.
"""

import hmac

from pakt_attestor.witness.accounts import Account
from pakt_attestor.witness.epochs import salt_of
from pakt_attestor.witness.store import Scope


class Tokens:
    def __init__(self, secret: bytes) -> None:
        self._key = hmac.digest(secret, b"pakt/activation-token/1", "sha256")

    def current(self, scope: Scope, account_id: bytes, account: Account) -> bytes:
        """The caller has applied the early disables to the account."""
        salt = salt_of(scope.sql, scope.epoch)
        counts = (scope.epoch, account.activation_sequence, account.disable_count)
        history = b"".join(count.to_bytes(8, "big") for count in counts)
        return hmac.digest(self._key, scope.deployment + salt + history + account_id, "sha256")
