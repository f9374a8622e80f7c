"""A batch of steps, from request to commit.

The enclave assumes the state and the time that the host gives it. Every answer leaves sealed to the
witness, which opens it only if both were true.
"""

import os
from hashlib import sha256

from pakt_enclave.cache import Cache
from pakt_enclave.case import Situation
from pakt_enclave.consent import Authority, grant_of
from pakt_enclave.context import execution_context
from pakt_enclave.evaluator import Verdict, evaluate, signed_outcome
from pakt_enclave.evidence import EvidenceNeeded, EvidenceReader
from pakt_enclave.keys import Keys
from pakt_proto import domains, identity
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.limits import MAX_BATCH
from pakt_proto.receipts import merkle_tree, receipt_hash
from pakt_proto.sealing import BrokenSeal
from pakt_proto.signing import sign_digest, sign_payload
from pakt_proto.v1.commit_pb2 import CommitBatch
from pakt_proto.v1.enclave_pb2 import Batch, BatchResult, Step, StepResult
from pakt_proto.v1.receipt_pb2 import (
    ACTIVATED,
    ALLOWED_NOT_SIGNED,
    Outcome,
    Receipt,
    ReceiptInputs,
    SignedReceipt,
)
from pakt_proto.v1.state_pb2 import AccountState, Usage

_authorities = Cache(Authority, generation_bytes=4 * 1024 * 1024)


def unexpected(error: Exception) -> Fault:
    """Only the type leaves the enclave: an exception's text could hold anything."""
    return Fault(Code.INTERNAL, f"the enclave hit an unexpected {type(error).__name__} and signed nothing")


class BatchRun:
    def __init__(self, keys: Keys, measurement: bytes, batch: Batch) -> None:
        if len(batch.steps) > MAX_BATCH or len(batch.queries) != len(batch.evidence):
            raise invalid(
                f"a batch holds at most {MAX_BATCH} steps, and one query for each piece of evidence"
            )
        self._keys, self._measurement, self._batch = keys, measurement, batch
        self._at_hand = dict(zip(batch.queries, batch.evidence, strict=True))
        self._commits = CommitBatch(measurement=measurement, epoch=batch.epoch)
        self._receipts: list[bytes] = []
        self._receipt_hashes: list[bytes] = []
        self._evidence_used: dict[bytes, bytes] = {}

    def run(self, result: BatchResult) -> None:
        steps = self._batch.steps
        for index, step in enumerate(steps):
            try:
                reply = self._step(step)
            except EvidenceNeeded as needed:
                reply = StepResult(needs=needed.needs)
            except Fault as fault:
                reply = StepResult(fault=fault.to_message())
            except Exception as error:
                reply = StepResult(fault=unexpected(error).to_message())
            if reply is not None:
                result.results[index].CopyFrom(reply)
        # An empty batch still commits, which shows the witness that this measurement holds the seed.
        if self._receipts or not steps:
            result.sealed_commits = self._seal_commits()

    def _step(self, step: Step) -> StepResult | None:
        state = self._open_state(step)
        now_ms = max(self._batch.time_ms, state.time_ms)
        kind = step.WhichOneof("request")
        if kind == "activation":
            self._activate(step, state, now_ms)
            return None
        if not state.sequence:
            raise Fault(Code.PAKT_NOT_ACTIVE, "this account has no active Pakt")
        authority = _authorities.get(state.grant)
        usage, evidence = Usage.FromString(state.usage), EvidenceReader(self._at_hand)
        situation = Situation(
            authority.policy, authority.key_address, authority.venue_account, usage, evidence, now_ms
        )
        if kind == "proposal":
            self._decide(step, state, authority, situation)
            return None
        if kind == "dry_run":
            authority.require_root(step.dry_run.pakt_root)
            verdict = _final_verdict(step, step.dry_run.intent, situation)
            return StepResult(
                dry_run=verdict.refusal or Outcome(status=ALLOWED_NOT_SIGNED, digest=verdict.case.digest)
            )
        if kind == "context":
            return StepResult(context=execution_context(authority, step.context, situation))
        raise invalid("the step has no request")

    def _open_state(self, step: Step) -> AccountState:
        account_id, sealed = require_length(step.account_id, 32, "account_id"), step.sealed_state
        try:
            return AccountState.FromString(
                self._keys.state_sealer.open(sealed, account_id) if sealed else b""
            )
        except BrokenSeal:
            raise Fault(
                Code.STATE_CONFLICT, "the sealed state is damaged, or is not this account's"
            ) from None

    def _decide(self, step: Step, state: AccountState, authority: Authority, situation: Situation) -> None:
        """Authenticate, evaluate, sign what was evaluated, commit."""
        keys, proposal, account_id = self._keys, step.proposal, step.account_id
        if proposal.account_id != account_id:
            raise invalid("the proposal is for another account")
        authority.admit(keys.id, proposal, situation.now_ms)
        intent = proposal.intent
        case, outcome = _final_verdict(step, intent, situation)
        expires_ms = 0
        if outcome is None:
            outcome = signed_outcome(case, sign_digest(keys.account_key(account_id), case.digest))
            expires_ms = case.expires_ms

        used = situation.evidence.used
        inputs = ReceiptInputs(proposal=proposal, evidence_ids=b"".join(used), usage=state.usage)
        state.usage = situation.usage.SerializeToString()
        request_hash = identity.request_hash(keys.id, account_id, authority.pakt_root, intent)
        self._commit(step, state, authority, situation.now_ms, request_hash, inputs, outcome, expires_ms)
        self._evidence_used.update(used)

    def _activate(self, step: Step, state: AccountState, now_ms: int) -> None:
        keys, activation, account_id = self._keys, step.activation, step.account_id
        if identity.account_id(keys.id, activation.account) != account_id:
            raise invalid("the activation is for another account")
        if activation.key_address != keys.account_address(account_id):
            raise invalid("activation.key_address is not this account's key")
        last_signed_at_ms = _authorities.get(state.grant).signed_at_ms if state.sequence else 0
        environment = keys.config.environment
        state.grant = grant_of(
            keys.id, environment, activation, last_signed_at_ms, now_ms
        ).SerializeToString()
        request_hash = identity.activation_request_hash(keys.id, environment, account_id, activation)
        inputs = ReceiptInputs(activation=activation, usage=state.usage)
        authority = _authorities.get(state.grant)
        self._commit(step, state, authority, now_ms, request_hash, inputs, Outcome(status=ACTIVATED), 0)

    def _commit(
        self,
        step: Step,
        state: AccountState,
        authority: Authority,
        now_ms: int,
        request_hash: bytes,
        inputs: ReceiptInputs,
        outcome: Outcome,
        signature_expires_ms: int,
    ) -> None:
        account_id, sequence = step.account_id, state.sequence + 1
        # Whatever the host padded the request with is not worth storing for ever.
        inputs.DiscardUnknownFields()
        encoded_inputs = inputs.SerializeToString()
        receipt = Receipt(
            deployment_id=self._keys.id,
            account_id=account_id,
            epoch=self._batch.epoch,
            sequence=sequence,
            previous=state.receipt_hash,
            time_ms=now_ms,
            pakt_root=authority.pakt_root,
            request_hash=request_hash,
            inputs_hash=sha256(encoded_inputs).digest(),
            outcome=outcome,
            salt=os.urandom(16),
            measurement=self._measurement,
        ).SerializeToString()
        hashed = receipt_hash(receipt)
        state.sequence, state.receipt_hash, state.time_ms = sequence, hashed, now_ms
        self._commits.commits.add(
            account_id=account_id,
            sequence=sequence,
            starting_state_hash=sha256(step.sealed_state).digest(),
            activation_ms=authority.signed_at_ms,
            sealed_state=self._keys.state_sealer.seal(state.SerializeToString(), account_id),
            time_ms=now_ms,
            request_hash=request_hash,
            inputs=encoded_inputs,
            receipt_hash=hashed,
            is_activation=outcome.status == ACTIVATED,
            signature_expires_ms=signature_expires_ms,
        )
        self._receipts.append(receipt)
        self._receipt_hashes.append(hashed)

    def _seal_commits(self) -> bytes:
        if self._receipts:
            root, paths = merkle_tree(self._receipt_hashes)
            signature = sign_payload(self._keys.signing_key, domains.RECEIPT_ROOT, root)
            for commit, receipt, path in zip(self._commits.commits, self._receipts, paths, strict=True):
                commit.answer = SignedReceipt(
                    receipt=receipt, path=path, signature=signature
                ).SerializeToString()
        self._commits.evidence.extend(self._evidence_used.values())
        return self._keys.commit_sealer.seal(self._commits.SerializeToString())


def _final_verdict(step: Step, intent: bytes, situation: Situation) -> Verdict:
    """A refusal that newer evidence could lift waits for one refresh, so that a cache never causes it."""
    verdict = evaluate(intent, situation)
    if verdict.refusal and not step.refreshed and verdict.hangs_on_evidence:
        raise EvidenceNeeded(verdict.case.refresh_needs())
    return verdict
