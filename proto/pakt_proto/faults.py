"""Faults: the ways in which a request ends without a decision."""

import math
from enum import StrEnum
from typing import Literal

from pakt_proto.v1 import common_pb2

Retry = Literal["unchanged", "wait", "fix"]


class Code(StrEnum):
    INVALID_REQUEST = "invalid_request"
    INVALID_SIGNATURE = "invalid_signature"
    PAKT_NOT_ACTIVE = "pakt_not_active"
    ACCOUNT_PROOF_IN_PROGRESS = "account_proof_in_progress"
    EVIDENCE_UNAVAILABLE = "evidence_unavailable"
    UNSUPPORTED_MARKET_METADATA = "unsupported_market_metadata"
    UNSUPPORTED_ACCOUNT_MODE = "unsupported_account_mode"
    EXECUTION_NOT_INTEGRATED = "execution_not_integrated"
    RECOVERY_REQUIRED = "recovery_required"
    STATE_CONFLICT = "state_conflict"
    CLOCK_SKEW = "clock_skew"
    MEASUREMENT_RETIRED = "measurement_retired"
    RECEIPT_ARCHIVED = "receipt_archived"
    VERIFICATION_FAILED = "verification_failed"
    NOT_FOUND = "not_found"
    UNAUTHENTICATED = "unauthenticated"
    PERMISSION_DENIED = "permission_denied"
    OVERLOADED = "overloaded"
    UNAVAILABLE = "unavailable"
    INTERNAL = "internal"


_RETRY: dict[Code, Retry] = {
    Code.RECOVERY_REQUIRED: "unchanged",
    Code.STATE_CONFLICT: "unchanged",
    Code.ACCOUNT_PROOF_IN_PROGRESS: "wait",
    Code.EVIDENCE_UNAVAILABLE: "wait",
    Code.CLOCK_SKEW: "wait",
    Code.OVERLOADED: "wait",
    Code.UNAVAILABLE: "wait",
    Code.INTERNAL: "wait",
}
_MAX_MESSAGE = 600


class Fault(Exception):
    """A stable code and one line that names the cause."""

    def __init__(self, code: Code, message: str, retry_after_ms: int = 0) -> None:
        # Messages quote their input, which must not forge log lines or drive a terminal.
        self.message = printable(message[:_MAX_MESSAGE])
        self.code = code
        # How long to wait before a retry can succeed; zero where that is not known.
        self.retry_after_ms = retry_after_ms
        super().__init__(f"{code}: {self.message}")

    @property
    def retry(self) -> Retry:
        """Whether to send the same request again at once, wait and then do so, or change it."""
        return _RETRY.get(self.code, "fix")

    def to_json(self) -> dict[str, object]:
        wait = {"retry_after_ms": self.retry_after_ms} if self.retry_after_ms else {}
        return {"code": self.code, "message": self.message, "retry": self.retry, **wait}

    def to_message(self) -> common_pb2.Fault:
        return common_pb2.Fault(code=self.code, message=self.message, retry_after_ms=self.retry_after_ms)

    @staticmethod
    def from_message(fault: common_pb2.Fault) -> "Fault":
        code = Code(fault.code) if fault.code in set(Code) else Code.INTERNAL
        return Fault(code, fault.message, fault.retry_after_ms)


def invalid(message: str) -> Fault:
    return Fault(Code.INVALID_REQUEST, message)


def retry_later(code: Code, message: str, wait_ms: int) -> Fault:
    return Fault(code, f"{message}; retry in {math.ceil(wait_ms / 1000)} s", wait_ms)


def printable(text: str) -> str:
    """The text on one line, with control characters escaped."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def require_length(value: bytes, length: int, field: str) -> bytes:
    if len(value) != length:
        raise invalid(f"{field} must be {length} bytes, not {len(value)}")
    return value
