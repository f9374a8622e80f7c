"""What the enclave answered."""

from dataclasses import dataclass
from typing import Any

from pakt_proto.nesting import load_json
from pakt_proto.v1.receipt_pb2 import REFUSED_NOT_SIGNED, SIGNED_NOT_SUBMITTED, Outcome, Status


@dataclass(frozen=True, slots=True)
class Result:
    """A signature or a refusal. Faults are raised instead."""

    outcome: Outcome
    # Empty for a dry run.
    receipt_id: str = ""

    @property
    def status(self) -> str:
        return Status.Name(self.outcome.status)

    @property
    def signed(self) -> bool:
        return self.outcome.status == SIGNED_NOT_SUBMITTED

    @property
    def refused(self) -> bool:
        return self.outcome.status == REFUSED_NOT_SIGNED

    @property
    def reason(self) -> str:
        return self.outcome.reason

    @property
    def violated(self) -> list[str]:
        """The kind of each violation."""
        return [violation.kind for violation in self.outcome.violations]

    @property
    def submission(self) -> Any:
        """The body to POST to Hyperliquid's /exchange, or a raw Ethereum transaction in hex."""
        text = self.outcome.submission
        return load_json(text) if text.startswith("{") else text

    def to_json(self) -> dict[str, Any]:
        outcome = self.outcome
        fields = {
            "status": self.status,
            "receipt_id": self.receipt_id,
            "submission_type": outcome.submission_type,
            "submission": self.submission,
            "digest": outcome.digest and "0x" + outcome.digest.hex(),
            "signature": outcome.signature and "0x" + outcome.signature.hex(),
            "reason": outcome.reason,
            "violations": [
                {"kind": each.kind, "limit": each.limit, "actual": each.actual, "message": each.message}
                for each in outcome.violations
            ],
            "retry_after_ms": outcome.retry_after_ms,
        }
        return {name: value for name, value in fields.items() if value}
