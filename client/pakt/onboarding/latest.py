"""The Pakt that an account was last given, as the start of another activation."""

from typing import NamedTuple

from pakt import drafting
from pakt.account import Account
from pakt.advice import command
from pakt.signed_pakt import decoded, require_signed
from pakt_enclave.artifact.pakt import Pakt
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.receipt_pb2 import ChainHead, ReceiptInputs
from pakt_proto.wire import decode


class Latest(NamedTuple):
    """The owner signed it, and the witness says that no other came after it."""

    pakt: Pakt
    root: bytes
    proposer: bytes | None
    in_force: bool

    @property
    def source(self) -> drafting.Source:
        return drafting.Source(drafting.to_draft(self.pakt), "draft")


def head_of_new(account: Account) -> ChainHead:
    """Of an account that may never have been activated, which a credential for some labels cannot ask about."""
    try:
        return account.head()
    except Fault as fault:
        if fault.code != Code.PERMISSION_DENIED:
            raise
        return ChainHead()


def latest_activation(account: Account) -> Activation | None:
    """The last one that the witness stored, in force or not. None if there never was one."""
    head = account.head()
    if not head.activation_signature:
        return None
    if head.active:
        try:
            return account.context(marks_only=True).activation
        except Fault as fault:
            # A context needs the venue's marks, and the receipts do not.
            if fault.code == Code.VERIFICATION_FAILED:
                raise
    for page in account.receipt_pages(newest_first=True, page_size=1000):
        for record in page.records:
            activation = decode(ReceiptInputs, record.inputs).activation
            if activation.owner_signature == head.activation_signature:
                require_signed(account.connection.enclave, account.name, activation)
                return activation
    if head.archived_through:
        raise Fault(Code.RECEIPT_ARCHIVED, "the latest Pakt is not in force, and its receipt is archived")
    raise Fault(Code.VERIFICATION_FAILED, "the host left out the latest activation, which the witness holds")


def latest_pakt(account: Account) -> Latest | None:
    if (activation := latest_activation(account)) is None:
        return None
    pakt, root, _ = decoded(activation.canonical_ssz)
    head = account.head()
    in_force = head.active and head.activation_signature == activation.owner_signature
    return Latest(pakt, root, activation.proposer if any(activation.proposer) else None, in_force)


def require_latest(account: Account) -> Latest:
    if latest := latest_pakt(account):
        return latest
    raise Fault(
        Code.PAKT_NOT_ACTIVE,
        f"this account has never had a Pakt: activate one, as with {command('activate', 'perps-agent')}",
    )
