"""The owner's kill switch."""

from pakt_attestor.witness import events
from pakt_attestor.witness.accounts import Account, lock_account
from pakt_attestor.witness.early_disables import EarlyDisables
from pakt_attestor.witness.store import MAX_INTEGER, Scope
from pakt_proto.clock import Clock, iso_time
from pakt_proto.limits import NEVER
from pakt_proto.v1.consent_pb2 import Disable, DisableAcknowledgement

# An owner's clock that runs fast is believed this far, so that one far ahead cannot lock them out.
_MAX_LEAD_MS = 60_000
# Each activation makes room for at least one more. A disable beyond that works, but is not remembered.
_SPARE_DISABLES = 16


def disable(
    scope: Scope, account_id: bytes, digest: bytes, request: Disable, clock: Clock, early: EarlyDisables
) -> DisableAcknowledgement:
    """The caller has checked that the owner signed the digest."""
    account = lock_account(scope, account_id)
    signed_at_ms = request.signed_at_ms
    now = clock()
    seen, has_room = history(scope, account, digest)
    # Only its first arrival counts, or a host could keep an old disable to void later activations.
    if not seen:
        has_row = account.sequence or account.void_through_ms or early.claim(scope, account_id)
        # One that is not remembered can be replayed without end, so it is an event only if it stops a Pakt.
        if has_row and (has_room or account.is_active(scope.epoch)):
            events.record_disable(scope, account_id, account, request, now)
        account.active_epoch = 0
        account.void_through_ms = max(
            account.void_through_ms, now, min(signed_at_ms, now + _MAX_LEAD_MS), account.activation_ms
        )
        if has_row:
            sql = """UPDATE accounts SET active_epoch = 0, disable_count = disable_count + 1, void_through_ms = ?
                WHERE number = ?"""
            scope.sql.run(sql, account.void_through_ms, account.number)
            if has_room:
                scope.sql.run("INSERT INTO disables VALUES (?, ?)", account.number, digest)
        else:
            early.share(scope, account_id, account)
    return DisableAcknowledgement(
        deployment_id=scope.deployment,
        account_id=account_id,
        signed_at_ms=signed_at_ms,
        void_through_ms=account.void_through_ms,
        signatures_live_until_ms=NEVER if account.live_until_ms == MAX_INTEGER else account.live_until_ms,
        notice=f"{_effect(account, scope.epoch)} {_released(account.live_until_ms, now)}",
        later_activation_in_force=account.is_active(scope.epoch),
    )


def history(scope: Scope, account: Account, digest: bytes) -> tuple[bool, bool]:
    """Whether this disable was used before, and whether there is room to remember it."""
    [(seen, count)] = scope.sql.run(
        """SELECT EXISTS (SELECT 1 FROM disables WHERE account = ? AND digest = ?),
        (SELECT count(*) FROM disables WHERE account = ?)""",
        account.number,
        digest,
        account.number,
    )
    return bool(seen), count < _SPARE_DISABLES + account.activation_sequence


def _effect(account: Account, epoch: int) -> str:
    if account.is_active(epoch):
        return (
            "NOT disabled: this disable was used before, and a later activation is in force. "
            "Sign a new disable to stop it."
        )
    if account.activation_ms:
        # The account may be on release 0.1.0's enclave, where only dates count.
        return f"Disabled: every activation signed up to {iso_time(account.void_through_ms)} is void."
    return "Disabled: every activation signed before this disable is void."


def _released(live_until_ms: int, now: int) -> str:
    rule = "Signatures already released live until they expire"
    if live_until_ms == MAX_INTEGER:
        return f"{rule}, and Ethereum ones never expire: each stays valid until its nonce is used."
    if not live_until_ms:
        return f"{rule}; the witness has none on record."
    return (
        f"{rule}; the last {'expires' if live_until_ms >= now else 'expired'} at {iso_time(live_until_ms)}."
    )
