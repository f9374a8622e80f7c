"""What the witness signs of an account: where its chain ends and, when challenged, what is in force."""

from pakt_attestor.witness import events
from pakt_attestor.witness.accounts import Account
from pakt_attestor.witness.records import latest_activation
from pakt_attestor.witness.store import Scope
from pakt_proto.v1.receipt_pb2 import ChainHead, ReceiptSelection


def head_of(scope: Scope, account: Account, selection: ReceiptSelection, now: int) -> ChainHead:
    head = ChainHead(
        deployment_id=scope.deployment,
        account_id=selection.account_id,
        sequence=account.sequence,
        receipt_hash=account.receipt_hash or b"",
        time_ms=now,
        epoch=scope.epoch,
        active=account.is_active(scope.epoch),
    )
    if not selection.challenge:
        return head
    head.challenge = selection.challenge
    head.archived_through = account.archived_through
    if activation := latest_activation(scope, account):
        head.pakt_root = activation.pakt_root
        head.activation_signature = activation.owner_signature
    if selection.event_limit:
        head.events.extend(events.newest(scope, selection.account_id, selection.event_limit))
    return head
