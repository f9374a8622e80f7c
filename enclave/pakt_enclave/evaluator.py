"""From an intent to a verdict. The enclave, receipt verification and drafting all run this."""

from typing import NamedTuple

from pakt_enclave.case import Basis, Case, Signable, Situation
from pakt_enclave.policy import Policy
from pakt_enclave.venues import venue_of
from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_INTENT_BYTES
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import REFUSED_NOT_SIGNED, SIGNED_NOT_SUBMITTED, Outcome, Violation
from pakt_proto.wire import decode


class Verdict(NamedTuple):
    case: Case
    # None when the action may be signed.
    refusal: Outcome | None

    @property
    def basis(self) -> Basis:
        """Of the firmest breach. Newer evidence lifts a refusal only if it lifts them all."""
        return min(breach.basis for breach in self.case.breaches)


def evaluate(intent_bytes: bytes, situation: Situation) -> Verdict:
    """Updates `situation.usage`, adding the action if it is allowed. Raises Fault or EvidenceNeeded."""
    policy = situation.policy
    case = venue_of(policy.chain).prepare(parse(intent_bytes, policy), situation)
    if _passes(case):
        case.record()
        return Verdict(case, None)
    return Verdict(case, _refusal(case))


def parse(intent_bytes: bytes, policy: Policy) -> Signable:
    intent = _decode_intent(intent_bytes)
    request = venue_of(policy.chain).parse(intent, policy)
    claimed = intent.digest
    if claimed and claimed != request.digest:
        raise invalid(
            f"digest 0x{claimed[:32].hex()} is not that of the action, which is 0x{request.digest.hex()}"
        )
    return request


def signed_outcome(request: Signable, signature: bytes) -> Outcome:
    return Outcome(
        status=SIGNED_NOT_SUBMITTED,
        submission_type=request.submission_type,
        submission=request.submission(signature),
        digest=request.digest,
        signature=signature,
    )


def _decode_intent(data: bytes) -> Intent:
    if len(data) > MAX_INTENT_BYTES:
        raise invalid(f"intent is {len(data)} bytes, over the limit of {MAX_INTENT_BYTES}")
    intent = decode(Intent, data)
    size = intent.ByteSize()
    intent.DiscardUnknownFields()
    if intent.ByteSize() != size:
        raise invalid("intent has a field that this enclave does not know")
    if not intent.HasField("kind"):
        if intent.digest:
            raise invalid("a bare digest cannot be checked against the Pakt: send the venue action with it")
        raise invalid("intent is empty")
    return intent


def _passes(case: Case) -> bool:
    for check in case.policy.checks(case.action):
        check(case)
    case.check_venue_rules()
    return not case.breaches


def _refusal(case: Case) -> Outcome:
    reason = "; ".join(dict.fromkeys(breach.message for breach in case.breaches))
    reason = reason[0].upper() + reason[1:] + "."
    waits_ms = [_wait_for_windows_ms(case)]
    if reserved_until_ms := case.reserved_until_ms():
        alone = case.without_reservations()
        if _passes(alone) or _wait_for_windows_ms(alone):
            waits_ms.append(max(1, reserved_until_ms - case.now_ms, _wait_for_windows_ms(alone)))
        if {breach.kind for breach in case.breaches} - {breach.kind for breach in alone.breaches}:
            reason += f" Reservations cause this: {case.describe_reservations()}."
    return Outcome(
        status=REFUSED_NOT_SIGNED,
        reason=reason,
        violations=[
            Violation(
                kind=breach.kind, limit=str(breach.limit), actual=str(breach.actual), message=breach.message
            )
            for breach in case.breaches
        ],
        retry_after_ms=min(filter(None, waits_ms), default=0),
    )


def _wait_for_windows_ms(case: Case) -> int:
    """Zero unless time alone lifts every breach."""
    waits_ms = [breach.wait_ms for breach in case.breaches]
    return max(waits_ms, default=0) if all(waits_ms) else 0
