"""A batch of steps, from request to decision.

The enclave assumes the state and the time that the host gives it. Every answer leaves sealed to the
witness, which opens it only if both were true.
"""

from collections.abc import Iterator

from pakt_enclave.cache import Cache
from pakt_enclave.case import Basis, Situation
from pakt_enclave.commits import Decided, seal_commits
from pakt_enclave.consent import Authority, activation_time, grant_of
from pakt_enclave.context import execution_context
from pakt_enclave.evaluator import Verdict, evaluate, signed_outcome
from pakt_enclave.evidence import EvidenceNeeded, EvidenceReader
from pakt_enclave.keys import Keys
from pakt_enclave.state import State, open_state
from pakt_enclave.usage import decode_usage, encode_usage
from pakt_proto import identity
from pakt_proto.faults import Code, Fault, invalid, require_length, retry_later
from pakt_proto.limits import MAX_BATCH
from pakt_proto.signing import sign_digest
from pakt_proto.v1.enclave_pb2 import Batch, BatchResult, Step, StepResult
from pakt_proto.v1.receipt_pb2 import ACTIVATED, ALLOWED_NOT_SIGNED, Outcome, ReceiptInputs

_authorities = Cache(Authority, generation_bytes=1024 * 1024)
# Leaves room for any lifetime or window to be added within 64 bits.
_LAST_TIME_MS = 2**53
# Yields None after each stage of its work, and then what came of it.
_Stages = Iterator[Decided | StepResult | None]


def unexpected(error: Exception) -> Fault:
    """Only the type leaves the enclave: an exception's text could hold anything."""
    return Fault(Code.INTERNAL, f"the enclave hit an unexpected {type(error).__name__} and signed nothing")


def run_batch(keys: Keys, measurement: bytes, batch: Batch, result: BatchResult) -> None:
    steps, queries, evidence = batch.steps[:], batch.queries[:], batch.evidence[:]
    if len(steps) > MAX_BATCH or len(queries) != len(evidence):
        raise invalid(f"a batch holds at most {MAX_BATCH} steps, and one query for each piece of evidence")
    at_hand, time_ms = dict(zip(queries, evidence, strict=True)), batch.time_ms
    if time_ms > _LAST_TIME_MS:
        raise invalid("time_ms is not a time in milliseconds")
    decided = []
    for index, end in enumerate(_in_lockstep([_take(keys, step, at_hand, time_ms) for step in steps])):
        if isinstance(end, Decided):
            decided.append(end)
        elif end is not None:
            result.results[index].CopyFrom(end)
    # An empty batch still commits, which shows the witness that this measurement holds the seed.
    if decided or not steps:
        result.sealed_commits = seal_commits(keys, measurement, batch.epoch, decided)


def _in_lockstep(steps: list[_Stages]) -> list[Decided | StepResult | None]:
    """Steps share nothing, and running one stage of them all keeps that stage's code in the CPU's caches."""
    ends: list[Decided | StepResult | None] = [None] * len(steps)
    unfinished = len(steps)
    while unfinished:
        for index, stages in enumerate(steps):
            if ends[index] is None:
                try:
                    ends[index] = next(stages)
                except EvidenceNeeded as needed:
                    ends[index] = StepResult(needs=needed.needs)
                except Fault as fault:
                    ends[index] = StepResult(fault=fault.to_message())
                except Exception as error:
                    ends[index] = StepResult(fault=unexpected(error).to_message())
                unfinished -= ends[index] is not None
    return ends


def _take(keys: Keys, step: Step, at_hand: dict[bytes, bytes], time_ms: int) -> _Stages:
    account_id, sealed_state = require_length(step.account_id, 32, "account_id"), step.sealed_state
    state = open_state(keys, account_id, sealed_state)
    now_ms, kind = max(time_ms, state.time_ms), step.WhichOneof("request")
    if kind == "activation":
        yield _activate(keys, step, state, activation_time(time_ms, state.time_ms))
        return
    if not sealed_state:
        raise Fault(Code.PAKT_NOT_ACTIVE, "this account has no active Pakt")
    authority, starting_usage = _authorities[state.grant], state.usage
    usage, evidence = decode_usage(starting_usage), EvidenceReader(at_hand)
    situation = Situation(
        authority.policy, authority.key_address, authority.venue_account, usage, evidence, now_ms
    )
    if kind != "proposal":
        yield _inspect(step, authority, situation)
        return

    # Authenticate, evaluate, and sign what was evaluated.
    proposal = step.proposal
    if proposal.account_id != account_id:
        raise invalid("the proposal is for another account")
    yield None
    authority.admit(keys.id, proposal, now_ms)
    yield None
    intent = proposal.intent
    case, refusal = _final_verdict(step, intent, situation)
    yield None
    signature = b"" if refusal else sign_digest(keys.account_key(account_id), case.request.digest)
    yield None
    state.usage, state.time_ms = encode_usage(usage), now_ms
    yield Decided(
        account_id,
        sealed_state,
        state,
        authority,
        identity.request_hash(keys.id, account_id, authority.pakt_root, intent),
        ReceiptInputs(proposal=proposal, evidence_ids=b"".join(evidence.used), usage=starting_usage),
        evidence.used,
        refusal or signed_outcome(case.request, signature),
        0 if refusal else case.expires_ms,
    )


def _activate(keys: Keys, step: Step, state: State, now_ms: int) -> Decided:
    activation, account_id, environment = step.activation, step.account_id, keys.config.environment
    if identity.account_id(keys.id, activation.account) != account_id:
        raise invalid("the activation is for another account")
    if activation.key_address != keys.account_address(account_id):
        raise invalid("activation.key_address is not this account's key")
    grant = grant_of(keys.id, environment, activation, now_ms)
    state.grant, state.time_ms = grant.SerializeToString(), now_ms
    starting_usage, usage = state.usage, decode_usage(state.usage)
    usage.restart_peaks()
    state.usage = encode_usage(usage)
    return Decided(
        account_id,
        step.sealed_state,
        state,
        _authorities[state.grant],
        identity.activation_request_hash(keys.id, environment, account_id, activation),
        ReceiptInputs(activation=activation, usage=starting_usage),
        {},
        Outcome(status=ACTIVATED),
        0,
    )


def _inspect(step: Step, authority: Authority, situation: Situation) -> StepResult:
    """Signs and commits nothing."""
    if step.HasField("dry_run"):
        authority.require_root(step.dry_run.pakt_root)
        case, refusal = _final_verdict(step, step.dry_run.intent, situation)
        return StepResult(dry_run=refusal or Outcome(status=ALLOWED_NOT_SIGNED, digest=case.request.digest))
    if step.HasField("context"):
        return StepResult(context=execution_context(authority, step.context, situation))
    raise invalid("the step has no request")


def _final_verdict(step: Step, intent: bytes, situation: Situation) -> Verdict:
    """A refusal that newer evidence could lift waits for one refresh, so that a cache never causes it."""
    verdict = evaluate(intent, situation)
    if verdict.refusal is None or verdict.basis is Basis.REQUEST:
        return verdict
    if not step.refreshed:
        raise EvidenceNeeded(verdict.case.refresh_needs())
    if step.refresh_wait_ms and verdict.basis is Basis.ACCOUNT:
        kinds = ", ".join(dict.fromkeys(violation.kind for violation in verdict.refusal.violations))
        message = (
            f"{kinds} would refuse this on cached facts of the account, which may be out of date,"
            " and the attestor's budget is too low to read them again"
        )
        raise retry_later(Code.EVIDENCE_UNAVAILABLE, message, step.refresh_wait_ms)
    return verdict
