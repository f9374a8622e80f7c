"""What a client can check of an execution context: the Pakt, and the addresses, that the owner signed."""

from functools import lru_cache
from typing import NamedTuple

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
    require_signed(enclave, account, activation)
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


def require_signed(enclave: VerifiedEnclave, account: Account, activation: Activation) -> None:
    account_id = identity.account_id(enclave.deployment_id, account)
    message = typed_data.activation(enclave.deployment_id, enclave.environment, account_id, activation)
    if (
        recover_address(message.digest(), activation.owner_signature) != account.owner
        or decoded(activation.canonical_ssz).root != activation.pakt_root
    ):
        raise Fault(Code.VERIFICATION_FAILED, "the host shows a Pakt that the owner did not sign")
