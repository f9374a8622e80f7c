"""A batch of steps, each on one account: a proposal, an activation, a dry run or a request for context.

The enclave assumes the state and the time that the host gives it. Every answer leaves sealed to the
witness, which opens it only if both were true.
"""

from functools import partial

from msgspec.structs import replace

from pakt_enclave.cache import Cache
from pakt_enclave.commits import Decided, seal_commits
from pakt_enclave.consent import ActivePakt, activation_time, grant_of
from pakt_enclave.constraints.config import ExpiryConfig
from pakt_enclave.decide import Refresh, decide, dry_run
from pakt_enclave.keys import Keys
from pakt_enclave.state import State, open_state
from pakt_enclave.venues.base import Inputs
from pakt_enclave.venues.evidence import EvidenceNeeded
from pakt_enclave.venues.registry import VENUES
from pakt_enclave.venues.usage import decode_usage, encode_usage
from pakt_proto import identity
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.limits import MAX_BATCH
from pakt_proto.signing import sign_digest
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext
from pakt_proto.v1.enclave_pb2 import Batch, BatchResult, Step, StepResult
from pakt_proto.v1.receipt_pb2 import ACTIVATED, Outcome, ReceiptInputs

_active_pakts = Cache(ActivePakt, generation_bytes=1024 * 1024)
# Leaves room for any lifetime or window to be added within 64 bits.
_LAST_TIME_MS = 2**53


def unexpected(error: Exception) -> Fault:
    """Only the type leaves the enclave: an exception's text could hold anything."""
    return Fault(Code.INTERNAL, f"the enclave hit an unexpected {type(error).__name__} and signed nothing")


def run_batch(keys: Keys, measurement: bytes, batch: Batch, result: BatchResult) -> None:
    steps, queries, evidence = batch.steps[:], batch.queries[:], batch.evidence[:]
    if len(steps) > MAX_BATCH or len(queries) != len(evidence):
        raise invalid(f"a batch holds at most {MAX_BATCH} steps, and one query for each piece of evidence")
    if batch.time_ms > _LAST_TIME_MS:
        raise invalid("time_ms is not a time in milliseconds")
    at_hand = dict(zip(queries, evidence, strict=True))
    decided = []
    for index, step in enumerate(steps):
        try:
            end = _take(keys, step, at_hand, batch.time_ms)
        except EvidenceNeeded as needed:
            end = StepResult(needs=needed.needs)
        except Fault as fault:
            end = StepResult(fault=fault.to_message())
        except Exception as error:
            end = StepResult(fault=unexpected(error).to_message())
        if isinstance(end, Decided):
            decided.append(end)
        else:
            result.results[index].CopyFrom(end)
    # An empty batch still commits, which shows the witness that this measurement holds the seed.
    if decided or not steps:
        result.sealed_commits = seal_commits(keys, measurement, batch.epoch, decided)


def _take(keys: Keys, step: Step, at_hand: dict[bytes, bytes], time_ms: int) -> Decided | StepResult:
    """Only a proposal or an activation commits anything."""
    state = open_state(keys, require_length(step.account_id, 32, "account_id"), step.sealed_state)
    kind = step.WhichOneof("request")
    if kind == "activation":
        return _activate(keys, step, state, activation_time(time_ms, state.time_ms))
    if not state.grant:
        raise Fault(Code.PAKT_NOT_ACTIVE, "this account has no active Pakt")
    pakt = _active_pakts[state.grant]
    inputs = pakt.inputs(decode_usage(state.usage), at_hand, now_ms=max(time_ms, state.time_ms))
    refresh = Refresh(step.refreshed, step.refresh_wait_ms)
    if kind == "proposal":
        return _propose(keys, step, state, pakt, inputs, refresh)
    if kind == "dry_run":
        pakt.require_root(step.dry_run.pakt_root)
        return StepResult(dry_run=dry_run(step.dry_run.intent, inputs, refresh))
    if kind == "context":
        return StepResult(context=_context(pakt, step.context, inputs))
    raise invalid("the step has no request")


def _propose(
    keys: Keys, step: Step, state: State, pakt: ActivePakt, inputs: Inputs, refresh: Refresh
) -> Decided:
    proposal, account_id = step.proposal, step.account_id
    if proposal.account_id != account_id:
        raise invalid("the proposal is for another account")
    sign = partial(sign_digest, keys.account_key(account_id))
    decision = decide(keys.id, proposal, pakt, inputs, sign, refresh)
    used = inputs.evidence.used
    return Decided(
        account_id=account_id,
        starting_sealed_state=step.sealed_state,
        state=replace(state, usage=encode_usage(decision.usage), time_ms=inputs.now_ms),
        pakt=pakt,
        request_hash=identity.request_hash(keys.id, account_id, pakt.root, proposal.intent),
        inputs=ReceiptInputs(proposal=proposal, evidence_ids=b"".join(used), usage=state.usage),
        evidence=used,
        outcome=decision.outcome,
        signature_expires_ms=decision.expires_ms,
    )


def _activate(keys: Keys, step: Step, state: State, now_ms: int) -> Decided:
    activation, account_id, environment = step.activation, step.account_id, keys.config.environment
    if identity.account_id(keys.id, activation.account) != account_id:
        raise invalid("the activation is for another account")
    if activation.key_address != keys.account_address(account_id):
        raise invalid("activation.key_address is not this account's key")
    grant = grant_of(keys.id, environment, activation, now_ms).SerializeToString()
    usage = encode_usage(decode_usage(state.usage).after_activation(now_ms, state.time_ms))
    return Decided(
        account_id=account_id,
        starting_sealed_state=step.sealed_state,
        state=replace(state, grant=grant, usage=usage, time_ms=now_ms),
        pakt=_active_pakts[grant],
        request_hash=identity.activation_request_hash(keys.id, environment, account_id, activation),
        inputs=ReceiptInputs(activation=activation, usage=state.usage),
        evidence={},
        outcome=Outcome(status=ACTIVATED),
        signature_expires_ms=0,
    )


def _context(pakt: ActivePakt, selection: ContextSelection, inputs: Inputs) -> ExecutionContext:
    """What an agent needs to know before it proposes. Advisory: nothing here is signed or recorded."""
    policy = inputs.policy
    context = ExecutionContext(
        pakt_root=pakt.root,
        chain=policy.chain,  # type: ignore[arg-type]
        key_address=inputs.key_address,
        venue_account=inputs.venue_account,
        proposer=pakt.proposer,
        time_ms=inputs.now_ms,
        max_expires_after_ms=policy.require(ExpiryConfig).latest_ms(inputs.now_ms, policy),
    )
    idle = VENUES[policy.chain].describe(selection, inputs, context)
    context.headroom.extend(filter(None, (each.headroom(idle, policy) for each in policy.constraints)))
    return context
