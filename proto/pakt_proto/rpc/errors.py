"""A gRPC error as the fault that it carries."""

from contextlib import suppress
from typing import Any

import grpc

from pakt_proto.faults import Code, Fault
from pakt_proto.v1 import common_pb2

_Status = grpc.StatusCode
_CAUSES = (
    (("connection refused",), "nothing listens there (connection refused)"),
    (("resolv", "dns", "address lookup"), "its name cannot be resolved"),
    (("peer name", "hostname verification"), "its TLS certificate is for another name"),
    (("certificate_verify_failed",), "its TLS certificate has expired, or is not from the trusted authority"),
    (("ssl", "tls", "certificate"), "the TLS handshake failed"),
    (("unreachable", "no route"), "the network cannot reach it"),
    (("timed out", "timeout"), "it timed out"),
    (("closed", "reset", "goaway"), "it closed the connection"),
)


def was_refused(error: grpc.RpcError) -> bool:
    """Whether the peer turned a stream down. If not, it broke, and a call on it may have been acted on."""
    if error.code() == _Status.UNIMPLEMENTED:
        return True
    return "pakt-fault" in _trailers(error) or fault_of(error, "", Code.UNAVAILABLE).code == Code.OVERLOADED


def _trailers(error: grpc.RpcError) -> dict[str, Any]:
    return dict(error.trailing_metadata() or ())  # type: ignore[arg-type]


def fault_of(error: grpc.RpcError, peer: str, unreachable: Code) -> Fault:
    """The fault that the peer raised; `unreachable` if the call broke before it said."""
    trailers = _trailers(error)
    details = error.details() or ""
    if "pakt-fault" in trailers:
        code = trailers["pakt-fault"]
        fault = common_pb2.Fault(code=code, message=details.removeprefix(f"{code}: "))
        with suppress(ValueError):
            fault.retry_after_ms = int(trailers.get("pakt-retry-after-ms", 0))
        return Fault.from_message(fault)
    if error.code() == _Status.RESOURCE_EXHAUSTED:
        if "larger than max" in details:
            return Fault(Code.INVALID_REQUEST, f"the message is too large for the {peer}")
        return Fault(Code.OVERLOADED, f"the {peer} is overloaded")
    return Fault(unreachable, f"no answer from the {peer}: {_cause(error.code(), details)}")


def _cause(status: grpc.StatusCode, details: str) -> str:
    """gRPC's own text is for its developers, and full of addresses and status names."""
    if status == _Status.DEADLINE_EXCEEDED:
        return "it timed out"
    if status == _Status.UNIMPLEMENTED:
        return "it does not know this call, so it is another service or an older release"
    for phrases, cause in _CAUSES:
        if any(phrase in details.lower() for phrase in phrases):
            return cause
    return "the connection failed"
