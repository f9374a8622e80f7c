"""PreparationService: unsigned messages and their typed data, from the request alone."""

from typing import Any

from pakt_api.messages import read_message, write_message
from pakt_proto import identity, typed_data
from pakt_proto.faults import invalid, require_length
from pakt_proto.v1 import preparation_service_pb2 as rpc
from pakt_proto.v1.consent_pb2 import Activation, Disable
from pakt_proto.v1.proposal_pb2 import Proposal

SERVICE = rpc.DESCRIPTOR.services_by_name["PreparationService"]
_DEADLINE_MS = 60_000


def answer(method: str, now_ms: int, body: bytes) -> bytes:
    request = read_message(SERVICE.methods_by_name[method].input_type.full_name, body)
    require_length(request.deployment_id, 32, "deployment_id")
    response, to_sign = _METHODS[method](request, now_ms)
    # Not through the Struct, which would write whole numbers as floats, and signers refuse those.
    return write_message(response, typed_data=to_sign.to_json())


def _activation(request: rpc.PrepareActivationRequest, now_ms: int) -> tuple[Any, typed_data.TypedData]:
    # Slow to import, and only the drafting worker needs them.
    from pakt_enclave.artifact import ssz
    from pakt_enclave.artifact.text import limits_text

    if not request.HasField("proposer"):
        raise invalid('proposer: required; "" lets anyone who reaches the enclave trade, the host included')
    if request.proposer:
        require_length(request.proposer, 20, "proposer")
    account_id = identity.account_id(request.deployment_id, request.account)
    pakt, root = ssz.decode(request.canonical_ssz)
    activation = Activation(
        account=request.account,
        canonical_ssz=request.canonical_ssz,
        pakt_root=root,
        key_address=pakt.identity.agent_key,
        proposer=request.proposer,
        signed_at_ms=now_ms,
        limits=limits_text(pakt, request.proposer),
        token=require_length(request.token, 32, "token"),
    )
    to_sign = typed_data.activation(request.deployment_id, _environment(request), account_id, activation)
    return rpc.PrepareActivationResponse(activation=activation), to_sign


def _disable(request: rpc.PrepareDisableRequest, now_ms: int) -> tuple[Any, typed_data.TypedData]:
    account_id = identity.account_id(request.deployment_id, request.account)
    disable = Disable(deployment_id=request.deployment_id, account=request.account, signed_at_ms=now_ms)
    to_sign = typed_data.disable(request.deployment_id, _environment(request), account_id, now_ms)
    return rpc.PrepareDisableResponse(disable=disable), to_sign


def _proposal(request: rpc.PrepareProposalRequest, now_ms: int) -> tuple[Any, typed_data.TypedData]:
    if not request.intent.WhichOneof("kind"):
        raise invalid("intent: required, with one kind of action")
    proposal = Proposal(
        account_id=require_length(request.account_id, 32, "account_id"),
        pakt_root=require_length(request.pakt_root, 32, "pakt_root"),
        intent=request.intent.SerializeToString(),
        deadline_ms=request.deadline_ms or now_ms + _DEADLINE_MS,
    )
    return rpc.PrepareProposalResponse(proposal=proposal), typed_data.proposal(
        request.deployment_id, proposal
    )


def _environment(request: rpc.PrepareActivationRequest | rpc.PrepareDisableRequest) -> str:
    if request.environment not in ("", "sgx", "simulated"):
        raise invalid('environment: must be "sgx" or "simulated"')
    return request.environment or "sgx"


_METHODS: dict[str, Any] = {
    "PrepareActivation": _activation,
    "PrepareDisable": _disable,
    "PrepareProposal": _proposal,
}
