"""One receipt's outcome against the enclave's own evaluator, which knows today's rules only."""

from collections.abc import Iterable
from typing import Any, NoReturn

from coincurve import PublicKey
from msgspec import Struct, msgpack, structs, to_builtins

from pakt_enclave.case import Signable, Situation
from pakt_enclave.evaluator import evaluate, parse, signed_outcome
from pakt_enclave.evidence import EvidenceNeeded
from pakt_enclave.policy import Policy
from pakt_enclave.usage import Usage
from pakt_proto import domains
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import is_signed, recover_address
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.receipt_pb2 import REFUSED_NOT_SIGNED, Outcome, Status
from pakt_proto.wire import decode


def fail(message: str) -> NoReturn:
    raise Fault(Code.VERIFICATION_FAILED, message)


def require_recomputed(intent: bytes, situation: Situation, recorded: Outcome) -> None:
    try:
        case, refusal = evaluate(intent, situation)
    except EvidenceNeeded as needed:
        fail(f"the recorded evidence does not support a decision: {needed}")
    if refusal:
        require_same(recorded, refusal)
    elif recorded.signature:
        _require_signed(recorded, case.request, situation.key_address)
    else:
        fail("the receipt holds no signature, but the Pakt allows the action")


def recompute_older(intent: bytes, situation: Situation, recorded: Outcome) -> bool:
    """Whether today's rules give the same verdict. What was signed must be right under any rules."""
    is_refusal = recorded.status == REFUSED_NOT_SIGNED
    if not is_refusal:
        _require_signed(recorded, parse(intent, situation.policy), situation.key_address)
    elif recorded.signature or recorded.submission or recorded.digest:
        fail("the receipt is a refusal, and holds a signed action")
    try:
        refusal = evaluate(intent, situation).refusal
    except (EvidenceNeeded, Fault):
        return False
    if refusal is None:
        return not is_refusal
    return _without_wording(refusal) == _without_wording(recorded)


def require_attested(pieces: Iterable[bytes], policy: Policy) -> None:
    """Today's rules may give up on an older decision before they have read all of its evidence."""
    for piece in pieces:
        signed = decode(Signed, piece)
        evidence = decode(Evidence, signed.payload)
        is_market = evidence.HasField("hyperliquid_market")
        key = policy.oracle_key if is_market else policy.state_source.pubkey
        if not is_signed(PublicKey(key), domains.EVIDENCE, signed.payload, signed.signature):
            fail(f"evidence is not signed by the Pakt's key 0x{key.hex()}")
        if not is_market and evidence.state_source_id != policy.state_source.state_source_id:
            fail(f"evidence is from state source {evidence.state_source_id}, which the Pakt does not name")


def is_older_form_of(encoded: bytes, usage: Usage) -> bool:
    """Whether the two agree on every field that older rules kept. Newer fields come last."""
    return _agrees(msgpack.decode(encoded) if encoded else to_builtins(Usage()), usage)


def _agrees(older: Any, newer: Any) -> bool:
    if isinstance(newer, Struct):
        return isinstance(older, list | tuple) and all(map(_agrees, older, structs.astuple(newer)))
    if isinstance(newer, dict):
        return older.keys() == newer.keys() and all(_agrees(older[key], newer[key]) for key in newer)
    if isinstance(newer, list | tuple):
        return len(older) == len(newer) and all(map(_agrees, older, newer))
    return bool(older == newer)


def _require_signed(recorded: Outcome, request: Signable, key_address: bytes) -> None:
    if recover_address(request.digest, recorded.signature) != key_address:
        fail("the signature is not the account key's, over the digest of the proposed action")
    require_same(recorded, signed_outcome(request, recorded.signature))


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
