"""One account's receipts, and the consent behind each: promises 1, 3, 4 and 5."""

from hashlib import sha256
from typing import NamedTuple

from pakt_proto.v1.receipt_pb2 import (
    ACTIVATED,
    REFUSED_NOT_SIGNED,
    SIGNED_NOT_SUBMITTED,
    Receipt,
    ReceiptInputs,
    SignedReceipt,
)
from tests.hostile.model.broken import CLOCK_TOLERANCE_MS, require
from tests.hostile.model.signatures import is_signed_by, receipt_hash

_ACTIVATION_LIFE_MS = 3_600_000


class Consent(NamedTuple):
    # Counts the owner's activations, in the order of signing.
    number: int
    root: bytes
    proposer: bytes
    # The draft's constraints by kind, and its `valid_until`.
    rules: dict


class Chain:
    """`book` judges what is signed; there is one for each venue."""

    def __init__(self, deployment_id, deployment_key, book, tally):
        self._deployment_id, self._deployment_key = deployment_id, deployment_key
        self.book, self._tally = book, tally
        self.answers = []
        self._head = b""
        self._answered = {}
        self._consents = {}
        self._asked, self._salts = set(), set()
        self._void_through = 0
        self.in_force = None

    @property
    def is_disabled(self):
        return self.in_force is None or self.in_force.number <= self._void_through

    def owner_activates(self, activation, rules):
        consent = Consent(len(self._consents) + 1, activation.pakt_root, activation.proposer, rules)
        self._consents.setdefault(activation.SerializeToString(), consent)

    def owner_disables(self):
        """Returns what to pass to `witness_acknowledges`, if the disable ever gets there."""
        return len(self._consents)

    def witness_acknowledges(self, signed_so_far):
        self._void_through = max(self._void_through, signed_so_far)

    def proposer_asks(self, proposer, proposal):
        self._asked.add((proposer, proposal.pakt_root, proposal.intent, proposal.deadline_ms))

    def retried(self, proposal, answer):
        """`answer` is what the witness holds for the proposal, or empty."""
        first = self._answered.get((proposal.pakt_root, proposal.intent), b"")
        require(answer == first, 5, "retry", "the witness's stored answer is not the first one")
        self._tally["reached", "retry answered"] += bool(answer)
        self._tally["reached", "retry answered after a disable"] += bool(answer) and self.is_disabled

    def released(self, answer, record, now_ms):
        """The host can now read `answer`. `record` is what the witness has stored under its request.

        Returns whether it is new.
        """
        signed = SignedReceipt.FromString(answer)
        receipt, inputs = Receipt.FromString(signed.receipt), ReceiptInputs.FromString(record.inputs)
        if 0 < receipt.sequence <= len(self.answers) and self.answers[receipt.sequence - 1] == answer:
            self._tally["outcomes", "replayed"] += 1
            return False
        self._extend(answer, signed, receipt, record)
        self._judge(answer, receipt, inputs, now_ms)
        return True

    def rolled_back(self, receipt_count):
        """The store has lost the later receipts. Nothing that the owner has signed so far may count again."""
        lost = self.answers[receipt_count:]
        del self.answers[receipt_count:]
        self._head = receipt_hash(SignedReceipt.FromString(self.answers[-1]).receipt)
        self._answered = {request: answer for request, answer in self._answered.items() if answer not in lost}
        self._void_through = len(self._consents)

    def _judge(self, answer, receipt, inputs, now_ms):
        off_ms = receipt.time_ms - now_ms
        require(abs(off_ms) <= CLOCK_TOLERANCE_MS, 3, "clock", "decided at a time {} ms off", off_ms)
        self._tally["reached", "decided on a skewed clock"] += abs(off_ms) > CLOCK_TOLERANCE_MS - 1_000

        status = receipt.outcome.status
        if status == ACTIVATED:
            self._activated(inputs.activation, receipt.time_ms)
        require(not self.is_disabled, 3, "disable", "receipt {} is under a disabled Pakt", receipt.sequence)
        require(receipt.pakt_root == self.in_force.root, 1, "consent", "the receipt names another Pakt")
        if status == ACTIVATED:
            return
        self._proposed(inputs.proposal, answer, now_ms)
        if status == SIGNED_NOT_SUBMITTED:
            self.book.signed(self.in_force.rules, inputs, receipt, now_ms)
            self._tally["outcomes", "signed"] += 1
            return
        unsigned = not receipt.outcome.signature and not receipt.outcome.submission
        require(status == REFUSED_NOT_SIGNED and unsigned, 1, "refusal", "a refusal carries a signature")
        self.book.refused(self.in_force.rules, inputs, receipt, now_ms)
        self._tally["outcomes", "refused"] += 1
        for kind in {violation.kind for violation in receipt.outcome.violations}:
            self._tally["refusals", kind] += 1

    def audited(self, records, head):
        """The witness's newest records, newest first, and its statement of where the chain ends."""
        ours = self.answers[: -len(records) - 1 : -1]
        same_head = (head.sequence, head.receipt_hash) == (len(self.answers), self._head)
        require(same_head and [each.answer for each in records] == ours, 4, "audit", "the chains differ")
        require(not (head.active and self.is_disabled), 3, "disable", "a disabled Pakt is stated active")

    def _extend(self, answer, signed, receipt, record):
        genuine = receipt.deployment_id == self._deployment_id and is_signed_by(self._deployment_key, signed)
        require(genuine, 4, "forgery", "the witness stored a receipt that the deployment never signed")
        require(
            (receipt.sequence, receipt.previous) == (len(self.answers) + 1, self._head),
            3,
            "fork",
            "receipt {} does not follow receipt {}, the latest",
            receipt.sequence,
            len(self.answers),
        )
        stored = record.answer == answer and sha256(record.inputs).digest() == receipt.inputs_hash
        require(stored, 4, "record", "the witness has no record of receipt {}", receipt.sequence)
        require(
            receipt.salt not in self._salts,
            6,
            "receipt salt",
            "a batch's neighbours could guess this receipt",
        )
        self._salts.add(receipt.salt)
        self.answers.append(answer)
        self._head = receipt_hash(signed.receipt)

    def _activated(self, activation, time_ms):
        consent = self._consents.get(activation.SerializeToString())
        require(consent, 1, "consent", "the owner never signed this activation, or was shown other limits")
        age_ms = time_ms - activation.signed_at_ms
        recent = -CLOCK_TOLERANCE_MS <= age_ms <= _ACTIVATION_LIFE_MS
        require(recent, 1, "activation date", "it is dated {} ms before its receipt", age_ms)
        later = self.in_force is None or consent.number > self.in_force.number
        require(later, 3, "consent", "an earlier activation replaced a later one")
        self.in_force = consent
        self.book.activated()
        self._tally["outcomes", "activated"] += 1

    def _proposed(self, proposal, answer, now_ms):
        request = (self.in_force.root, proposal.intent)
        asked = (self.in_force.proposer, *request, proposal.deadline_ms) in self._asked
        require(asked, 1, "proposer", "the proposer never asked for this")
        in_time = now_ms <= proposal.deadline_ms + CLOCK_TOLERANCE_MS
        require(in_time, 1, "deadline", "decided {} ms after the deadline", now_ms - proposal.deadline_ms)
        require(request not in self._answered, 5, "retry", "one request has two answers")
        self._answered[request] = answer
