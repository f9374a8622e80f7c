"""What a client can check of an execution context: the Pakt, and the addresses, that the owner signed."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from pakt_enclave.artifact import ssz
from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.constraints.base import Policy
from pakt_proto import typed_data
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import recover_address
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_WALLET
from pakt_proto.v1.pakt_service_pb2 import GetExecutionContextResponse

if TYPE_CHECKING:
    from pakt.account import Account


class Decoded(NamedTuple):
    pakt: Pakt
    root: bytes
    policy: Policy


@lru_cache(maxsize=256)
def decoded(canonical_ssz: bytes) -> Decoded:
    pakt, root = ssz.decode(canonical_ssz)
    return Decoded(pakt, root, pakt.policy())


def require_owners(account: "Account", response: GetExecutionContextResponse) -> None:
    """Whether that Pakt is still in force is for the witness to say."""
    activation, context, connection = response.activation, response.context, account.connection
    owner, key = account.name.owner, activation.key_address
    message = typed_data.activation(
        connection.deployment_id, connection.enclave.environment, account.id, activation
    )
    if (
        recover_address(message.digest(), activation.owner_signature) != owner
        or decoded(activation.canonical_ssz).root != activation.pakt_root
    ):
        raise Fault(Code.VERIFICATION_FAILED, "the host shows a Pakt that the owner did not sign")
    signed = {
        "pakt_root": activation.pakt_root,
        "chain": decoded(activation.canonical_ssz).policy.chain,
        "key_address": key,
        "venue_account": key if account.name.kind == ACCOUNT_KIND_WALLET else owner,
        "proposer": activation.proposer if any(activation.proposer) else b"",
    }
    for name, value in signed.items():
        if getattr(context, name) != value:
            raise Fault(Code.VERIFICATION_FAILED, f"the host shows another {name} than the owner signed")
