"""From a proposal to a signature or a refusal. The steps are those of docs/concepts.md."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pakt_enclave.consent import ActivePakt
from pakt_enclave.constraints.coverage import judge
from pakt_enclave.model.proposed import Basis, Breach, Proposed
from pakt_enclave.venues.base import Inputs, Request, Venue
from pakt_enclave.venues.evidence import EvidenceNeeded
from pakt_enclave.venues.registry import VENUES, parse_intent
from pakt_enclave.venues.usage import Usage
from pakt_proto.faults import Code, retry_later
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.receipt_pb2 import (
    ALLOWED_NOT_SIGNED,
    REFUSED_NOT_SIGNED,
    SIGNED_NOT_SUBMITTED,
    Outcome,
    Violation,
)


class Refresh(NamedTuple):
    """What the host says it has done to get newer evidence. It can only turn a refusal into a fault."""

    done: bool = True
    # The account's facts could not be read again, and can be after this long.
    wait_ms: int = 0


class Decision(NamedTuple):
    outcome: Outcome
    usage: Usage
    # When the signature stops working; zero without one.
    expires_ms: int = 0


def decide(
    deployment_id: bytes,
    proposal: Proposal,
    pakt: ActivePakt,
    inputs: Inputs,
    sign: Callable[[bytes], bytes],
    refresh: Refresh,
) -> Decision:
    """Changes nothing. Raises Fault or EvidenceNeeded where there is no decision. Verifiers run it too."""
    venue = VENUES[inputs.policy.chain]
    # 1. Authenticate: the Pakt's proposer asked for this, under the Pakt in force, a moment ago.
    pakt.require_proposer(deployment_id, proposal, inputs.now_ms)
    # 2. Parse: the action is one that may be signed. Its digest is built here, from the same fields.
    request = parse_intent(proposal.intent, inputs.policy)
    # 3. Check evidence: each fact is the attestor's, about this account, and fresh. What a cancel or a
    #    leverage change can do depends on the Pakt and the facts, so its type is settled here too.
    facts = venue.read_facts(request, inputs)
    # 4. Project: the account at its worst, with this action and every live signature.
    proposed = venue.project(request, facts, inputs)
    # 5. Judge: by each constraint in the action's row of the table, and by the rules of every Pakt.
    if breaches := _breaches(venue, request, proposed, inputs):
        _require_final(breaches, refresh, lambda: venue.refresh_needs(request, facts, inputs))
        return Decision(
            _refusal(breaches, venue, request, proposed, inputs), venue.usage_if_refused(proposed, inputs)
        )
    # 6. Sign: the digest of step 2.
    outcome = signed_outcome(request, sign(request.digest))
    # 7. Commit: `commits.py` seals the outcome with the new usage, and only the witness can open it.
    return Decision(outcome, venue.usage_if_signed(request, proposed, inputs), proposed.expires_ms)


def dry_run(intent: bytes, inputs: Inputs, refresh: Refresh) -> Outcome:
    """Steps 2 to 5 alone."""
    venue = VENUES[inputs.policy.chain]
    request = parse_intent(intent, inputs.policy)
    facts = venue.read_facts(request, inputs)
    proposed = venue.project(request, facts, inputs)
    if breaches := _breaches(venue, request, proposed, inputs):
        _require_final(breaches, refresh, lambda: venue.refresh_needs(request, facts, inputs))
        return _refusal(breaches, venue, request, proposed, inputs)
    return Outcome(status=ALLOWED_NOT_SIGNED, digest=request.digest)


def signed_outcome(request: Request, signature: bytes) -> Outcome:
    return Outcome(
        status=SIGNED_NOT_SUBMITTED,
        submission_type=request.submission_type,
        submission=request.submission(signature),
        digest=request.digest,
        signature=signature,
    )


def _breaches(
    venue: Venue[Any, Any, Any], request: Request, proposed: Proposed, inputs: Inputs
) -> list[Breach]:
    return [*judge(proposed, inputs.policy), *venue.check_rules(request, proposed, inputs)]


def _require_final(breaches: list[Breach], refresh: Refresh, needs: Callable[[], list[Any]]) -> None:
    """A refusal that newer evidence could lift waits for one refresh, so that a cache never causes it."""
    firmest = min(breach.basis for breach in breaches)
    if firmest is Basis.REQUEST:
        return
    if not refresh.done:
        raise EvidenceNeeded(needs())
    if refresh.wait_ms and firmest is Basis.ACCOUNT:
        kinds = ", ".join(dict.fromkeys(breach.kind for breach in breaches))
        message = (
            f"{kinds} would refuse this on cached facts of the account, which may be out of date,"
            " and the attestor's budget is too low to read them again"
        )
        raise retry_later(Code.EVIDENCE_UNAVAILABLE, message, refresh.wait_ms)


def _refusal(
    breaches: list[Breach], venue: Venue[Any, Any, Any], request: Request, proposed: Proposed, inputs: Inputs
) -> Outcome:
    """Says why, and how long until windows or reservations would let the action through."""
    reason = "; ".join(dict.fromkeys(breach.message for breach in breaches))
    reason = reason[0].upper() + reason[1:] + "."
    waits_ms = [_wait_for_windows_ms(breaches)]
    if reserved_until_ms := proposed.reserved_until_ms():
        remaining = _breaches(venue, request, proposed.without_reservations(), inputs)
        if not remaining or _wait_for_windows_ms(remaining):
            waits_ms.append(max(1, reserved_until_ms - inputs.now_ms, _wait_for_windows_ms(remaining)))
        if {breach.kind for breach in breaches} - {breach.kind for breach in remaining}:
            reason += f" Reservations cause this: {proposed.describe_reservations()}."
    violations = [
        Violation(
            kind=breach.kind, limit=str(breach.limit), actual=str(breach.actual), message=breach.message
        )
        for breach in breaches
    ]
    retry_after_ms = min(filter(None, waits_ms), default=0)
    return Outcome(
        status=REFUSED_NOT_SIGNED, reason=reason, violations=violations, retry_after_ms=retry_after_ms
    )


def _wait_for_windows_ms(breaches: list[Breach]) -> int:
    """Zero unless time alone lifts every breach."""
    waits_ms = [breach.wait_ms for breach in breaches]
    return max(waits_ms, default=0) if all(waits_ms) else 0
