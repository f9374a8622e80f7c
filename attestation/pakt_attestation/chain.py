"""One account's chain, followed by making each of the enclave's decisions again."""

from collections import Counter
from collections.abc import Mapping
from typing import NoReturn

from pakt_enclave.case import Situation
from pakt_enclave.consent import Authority, grant_of
from pakt_enclave.evaluator import evaluate, signed_outcome
from pakt_enclave.evidence import EvidenceNeeded, EvidenceReader
from pakt_enclave.usage import Usage, decode_usage
from pakt_proto import identity
from pakt_proto.faults import Code, Fault
from pakt_proto.receipts import receipt_id, split_hashes
from pakt_proto.signing import recover_address
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.receipt_pb2 import ACTIVATED, ChainHead, Outcome, Receipt, ReceiptInputs, Status
from pakt_proto.wire import decode


def fail(message: str) -> NoReturn:
    raise Fault(Code.VERIFICATION_FAILED, message)


def cited_evidence(inputs: ReceiptInputs, available: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    try:
        return {key: available[key] for key in split_hashes(inputs.evidence_ids)}
    except KeyError:
        fail("evidence that the receipt cites is missing or has been edited")


class Chain:
    """Its attributes describe the receipts verified so far."""

    def __init__(self, deployment_id: bytes, environment: str, account_id: bytes, key_address: bytes) -> None:
        self.account_id = account_id
        # If empty, the first activation sets it.
        self.key_address = key_address
        self.last = Receipt()
        self.last_hash = b""
        self.statuses: Counter[int] = Counter()
        self.measurements: set[bytes] = set()
        # The witness's word that the chain ended here. Archives carry none.
        self.head: ChainHead | None = None
        self._deployment_id, self._environment = deployment_id, environment
        self._authority: Authority | None = None
        self._usage = Usage()

    @property
    def last_id(self) -> str:
        return receipt_id(self.last.sequence, self.last_hash)

    def extend(
        self, receipt: Receipt, hashed: bytes, inputs: ReceiptInputs, evidence: Mapping[bytes, bytes]
    ) -> None:
        """Takes the next receipt, whose signature and inputs hash the caller has checked."""
        if receipt.previous != self.last_hash:
            fail(f"receipt {receipt.sequence} does not link to the receipt before it")
        if receipt.time_ms < self.last.time_ms:
            fail("the receipt's time is before the previous one's")
        if receipt.epoch < self.last.epoch:
            fail("the receipt's epoch is before the previous one's")
        if decode_usage(inputs.usage) != self._usage:
            fail("the receipt's starting usage is not what the previous decision left")

        if inputs.HasField("activation"):
            request_hash, outcome = self._activate(inputs.activation, receipt), Outcome(status=ACTIVATED)
        else:
            request_hash, outcome = self._decide(inputs, evidence, receipt)
        assert self._authority
        if receipt.request_hash != request_hash:
            fail("the receipt's request hash is not that of its request")
        if receipt.pakt_root != self._authority.pakt_root:
            fail("the receipt's root is not that of the Pakt in force")
        if self._authority.signed_at_ms <= receipt.epoch:
            fail("the activation in force was signed before the receipt's epoch began")
        _require_same(receipt.outcome, outcome)

        self.last, self.last_hash, self.head = receipt, hashed, None
        self.statuses[outcome.status] += 1
        self.measurements.add(receipt.measurement)

    def _activate(self, activation: Activation, receipt: Receipt) -> bytes:
        deployment_id, environment = self._deployment_id, self._environment
        if identity.account_id(deployment_id, activation.account) != self.account_id:
            fail("the activation is for another account")
        last_signed_at_ms = self._authority.signed_at_ms if self._authority else 0
        grant = grant_of(deployment_id, environment, activation, last_signed_at_ms, receipt.time_ms)
        if self.key_address not in (b"", grant.key_address):
            fail(f"the activation names the key 0x{grant.key_address.hex()}, not 0x{self.key_address.hex()}")
        self._authority, self.key_address = Authority(grant.SerializeToString()), grant.key_address
        return identity.activation_request_hash(deployment_id, environment, self.account_id, activation)

    def _decide(
        self, inputs: ReceiptInputs, evidence: Mapping[bytes, bytes], receipt: Receipt
    ) -> tuple[bytes, Outcome]:
        authority, proposal, now_ms = self._authority, inputs.proposal, receipt.time_ms
        if authority is None:
            fail("the chain does not start with the owner's activation")
        if proposal.account_id != self.account_id:
            fail("the proposal is for another account")
        authority.admit(self._deployment_id, proposal, now_ms)
        reader = EvidenceReader({_query_of(piece): piece for piece in evidence.values()})
        situation = Situation(
            authority.policy, authority.key_address, authority.venue_account, self._usage, reader, now_ms
        )
        try:
            case, outcome = evaluate(proposal.intent, situation)
        except EvidenceNeeded as needed:
            fail(f"the recorded evidence does not support a decision: {needed}")
        if outcome is None:
            signature = receipt.outcome.signature
            if not signature:
                fail("the receipt holds no signature, but the Pakt allows the action")
            if recover_address(case.digest, signature) != authority.key_address:
                fail("the signature is not the account key's, over the digest of the proposed action")
            outcome = signed_outcome(case, signature)
        request_hash = identity.request_hash(
            self._deployment_id, self.account_id, proposal.pakt_root, proposal.intent
        )
        return request_hash, outcome


def _query_of(signed: bytes) -> bytes:
    return decode(Evidence, decode(Signed, signed).payload).query


def _require_same(recorded: Outcome, recomputed: Outcome) -> None:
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
