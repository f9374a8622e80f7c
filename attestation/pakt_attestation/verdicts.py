"""One receipt's outcome against the enclave's own evaluator, which knows today's rules only."""

from collections.abc import Iterable
from typing import Any, NoReturn

from msgspec import Struct, msgpack, structs, to_builtins

from pakt_enclave.consent import ActivePakt
from pakt_enclave.constraints.base import Policy
from pakt_enclave.decide import Decision, Refresh, decide, signed_outcome
from pakt_enclave.model.windows import Window
from pakt_enclave.venues.base import Inputs
from pakt_enclave.venues.evidence import EvidenceNeeded
from pakt_enclave.venues.registry import parse_intent
from pakt_enclave.venues.usage import Usage
from pakt_proto.certificates import open_evidence
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import recover_address
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.receipt_pb2 import REFUSED_NOT_SIGNED, Outcome, Status
from pakt_proto.wire import decode


def fail(message: str) -> NoReturn:
    raise Fault(Code.VERIFICATION_FAILED, message)


def recomputed(
    deployment_id: bytes, proposal: Proposal, pakt: ActivePakt, inputs: Inputs, recorded: Outcome
) -> Usage:
    """Returns the usage that the decision leaves."""
    try:
        decision = _decide(deployment_id, proposal, pakt, inputs, recorded)
    except EvidenceNeeded as needed:
        fail(f"the recorded evidence does not support a decision: {needed}")
    if decision.outcome.status != REFUSED_NOT_SIGNED:
        if not recorded.signature:
            fail("the receipt holds no signature, but the Pakt allows the action")
        _require_signer(decision.outcome.digest, recorded, inputs)
    require_same(recorded, decision.outcome)
    return decision.usage


def recomputed_from_older(
    deployment_id: bytes, proposal: Proposal, pakt: ActivePakt, inputs: Inputs, recorded: Outcome
) -> Usage | None:
    """None unless today's rules give the same verdict. Consent and what was signed must be right under any."""
    pakt.require_proposer(deployment_id, proposal, inputs.now_ms)
    if recorded.status != REFUSED_NOT_SIGNED:
        request = parse_intent(proposal.intent, inputs.policy)
        _require_signer(request.digest, recorded, inputs)
        require_same(recorded, signed_outcome(request, recorded.signature))
    elif recorded.signature or recorded.submission or recorded.digest:
        fail("the receipt is a refusal, and holds a signed action")
    try:
        decision = _decide(deployment_id, proposal, pakt, inputs, recorded)
    except (EvidenceNeeded, Fault):
        return None
    return decision.usage if _without_wording(decision.outcome) == _without_wording(recorded) else None


def _decide(
    deployment_id: bytes, proposal: Proposal, pakt: ActivePakt, inputs: Inputs, recorded: Outcome
) -> Decision:
    """The enclave's own function, with the recorded signature in place of the key."""
    signature = recorded.signature.ljust(65, b"\0")
    return decide(deployment_id, proposal, pakt, inputs, lambda _: signature, Refresh())


def require_attested(pieces: Iterable[bytes], policy: Policy, now_ms: int) -> None:
    """Today's rules may give up on an older decision before they have read all of its evidence."""
    for piece in pieces:
        is_market = decode(Evidence, decode(Signed, piece).payload).HasField("hyperliquid_market")
        evidence, valid_ms = open_evidence(policy.oracle_key if is_market else policy.state_source_key, piece)
        if now_ms not in valid_ms:
            fail("evidence is signed under a certificate that was not in force")
        if not is_market and evidence.state_source_id != policy.state_source_id:
            fail(f"evidence is from state source {evidence.state_source_id}, which the Pakt does not name")


def is_older_form_of(encoded: bytes, usage: Usage) -> bool:
    """Whether the two agree on every field that older rules kept. Newer fields come last."""
    return _agrees(msgpack.decode(encoded) if encoded else to_builtins(Usage()), usage)


def _agrees(older: Any, newer: Any) -> bool:
    if isinstance(newer, Window):
        # Releases differ in when they drop what has left a window, so either may hold more of the oldest.
        pairs = zip(_newest_first(newer.times_ms, newer.amounts), _newest_first(*older), strict=False)
        return all(ours == theirs for ours, theirs in pairs)
    if isinstance(newer, Struct):
        return isinstance(older, list | tuple) and all(map(_agrees, older, structs.astuple(newer)))
    if isinstance(newer, dict):
        return older.keys() == newer.keys() and all(_agrees(older[key], newer[key]) for key in newer)
    if isinstance(newer, list | tuple):
        return len(older) == len(newer) and all(map(_agrees, older, newer))
    return bool(older == newer)


def _newest_first(times_ms: list[int], amounts: list[int]) -> Iterable[tuple[int, int]]:
    return zip(reversed(times_ms), reversed(amounts), strict=False)


def _require_signer(digest: bytes, recorded: Outcome, inputs: Inputs) -> None:
    if recover_address(digest, recorded.signature) != inputs.key_address:
        fail("the signature is not the account key's, over the digest of the proposed action")


def require_same(recorded: Outcome, recomputed: Outcome) -> None:
    if recorded == recomputed:
        return
    if recorded.status != recomputed.status:
        fail(f"the verdict should have been {Status.Name(recomputed.status)}. {recomputed.reason}".strip())
    ours, theirs = _without_wording(recomputed), _without_wording(recorded)
    for name in Outcome.DESCRIPTOR.fields_by_name:
        if getattr(ours, name) != getattr(theirs, name):
            fail(f"the recomputed verdict differs from the receipt's in its {name}")


def _without_wording(outcome: Outcome) -> Outcome:
    """A later release may word a refusal otherwise, and must still verify this one's receipts."""
    facts = Outcome()
    facts.CopyFrom(outcome)
    facts.reason = ""
    for violation in facts.violations:
        violation.message = ""
    return facts
