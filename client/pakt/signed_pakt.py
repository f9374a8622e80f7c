"""What a client can check of an execution context: the Pakt, and the addresses, that the owner signed."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from pakt.profile import funds_address
from pakt_attestation.enclave import VerifiedEnclave
from pakt_enclave.artifact import ssz
from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.constraints.base import Policy
from pakt_proto import identity, typed_data
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import recover_address
from pakt_proto.v1.common_pb2 import Account
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.pakt_service_pb2 import GetExecutionContextResponse
from pakt_proto.v1.receipt_pb2 import ReceiptInputs
from pakt_proto.wire import decode

if TYPE_CHECKING:
    from pakt import account as sdk


class Decoded(NamedTuple):
    pakt: Pakt
    root: bytes
    policy: Policy


@lru_cache(maxsize=256)
def decoded(canonical_ssz: bytes) -> Decoded:
    pakt, root = ssz.decode(canonical_ssz)
    return Decoded(pakt, root, pakt.policy())


def require_owners(enclave: VerifiedEnclave, account: Account, response: GetExecutionContextResponse) -> None:
    """Whether that Pakt is still in force is for the witness to say."""
    activation, context = response.activation, response.context
    _require_signed(enclave, account, activation)
    policy = decoded(activation.canonical_ssz).policy
    signed = {
        "pakt_root": activation.pakt_root,
        "chain": policy.chain,
        "key_address": activation.key_address,
        "venue_account": funds_address(account, activation.key_address, policy.sub_account),
        "proposer": activation.proposer if any(activation.proposer) else b"",
    }
    for name, value in signed.items():
        if getattr(context, name) != value:
            raise Fault(Code.VERIFICATION_FAILED, f"the host shows another {name} than the owner signed")


def latest_activation(account: "sdk.Account") -> Activation | None:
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
                _require_signed(account.connection.enclave, account.name, activation)
                return activation
    if head.archived_through:
        raise Fault(Code.RECEIPT_ARCHIVED, "the latest Pakt is not in force, and its receipt is archived")
    raise Fault(Code.VERIFICATION_FAILED, "the host left out the latest activation, which the witness holds")


def _require_signed(enclave: VerifiedEnclave, account: Account, activation: Activation) -> None:
    account_id = identity.account_id(enclave.deployment_id, account)
    message = typed_data.activation(enclave.deployment_id, enclave.environment, account_id, activation)
    if (
        recover_address(message.digest(), activation.owner_signature) != account.owner
        or decoded(activation.canonical_ssz).root != activation.pakt_root
    ):
        raise Fault(Code.VERIFICATION_FAILED, "the host shows a Pakt that the owner did not sign")
