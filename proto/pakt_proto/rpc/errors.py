"""Faults as gRPC errors, and back."""

from contextlib import suppress
from typing import Any, NoReturn

import grpc

from pakt_proto.faults import Code, Fault
from pakt_proto.v1 import common_pb2

_Status = grpc.StatusCode
_STATUS = {
    Code.INVALID_REQUEST: _Status.INVALID_ARGUMENT,
    Code.INVALID_SIGNATURE: _Status.PERMISSION_DENIED,
    Code.PERMISSION_DENIED: _Status.PERMISSION_DENIED,
    Code.UNAUTHENTICATED: _Status.UNAUTHENTICATED,
    Code.NOT_FOUND: _Status.NOT_FOUND,
    Code.RECEIPT_ARCHIVED: _Status.ALREADY_EXISTS,
    Code.ACCOUNT_PROOF_IN_PROGRESS: _Status.ABORTED,
    Code.STATE_CONFLICT: _Status.ABORTED,
    Code.EVIDENCE_UNAVAILABLE: _Status.UNAVAILABLE,
    Code.RECOVERY_REQUIRED: _Status.UNAVAILABLE,
    Code.CLOCK_SKEW: _Status.UNAVAILABLE,
    Code.UNAVAILABLE: _Status.UNAVAILABLE,
    Code.OVERLOADED: _Status.RESOURCE_EXHAUSTED,
    Code.INTERNAL: _Status.INTERNAL,
}


def abort(context: grpc.ServicerContext, fault: Fault) -> NoReturn:
    trailers = [("pakt-fault", fault.code.value), ("pakt-retry", fault.retry)]
    if fault.retry_after_ms:
        trailers.append(("pakt-retry-after-ms", str(fault.retry_after_ms)))
    context.set_trailing_metadata(tuple(trailers))
    context.abort(_STATUS.get(fault.code, _Status.FAILED_PRECONDITION), str(fault))


def fault_of(error: grpc.RpcError, peer: str, unreachable: Code) -> Fault:
    """The fault that the peer raised; `unreachable` if the call broke before it said."""
    trailers: dict[str, Any] = dict(error.trailing_metadata() or ())  # type: ignore[arg-type]
    details = error.details() or ""
    if "pakt-fault" in trailers:
        code = trailers["pakt-fault"]
        fault = common_pb2.Fault(code=code, message=details.removeprefix(f"{code}: "))
        with suppress(ValueError):
            fault.retry_after_ms = int(trailers.get("pakt-retry-after-ms", 0))
        return Fault.from_message(fault)
    if error.code() == _Status.RESOURCE_EXHAUSTED:
        if "larger than max" in details:
            return Fault(Code.INVALID_REQUEST, f"the message is too large for the {peer}: {details}")
        return Fault(Code.OVERLOADED, f"the {peer} is overloaded")
    return Fault(unreachable, f"no answer from the {peer}: {details or error.code().name}")
