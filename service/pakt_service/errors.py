"""A fault as a gRPC error."""

from typing import NoReturn

import grpc

from pakt_proto.faults import Code, Fault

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
