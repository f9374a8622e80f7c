"""What an agent does with one account."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from coincurve import PrivateKey

from pakt.link import Link
from pakt.marks import state_directory
from pakt.profile import funds_address
from pakt.results import Result
from pakt_proto import domains, identity, typed_data
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret
from pakt_proto.receipts import receipt_id
from pakt_proto.signing import open_statement, parse_public_key, sign_digest
from pakt_proto.v1 import common_pb2
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.context_pb2 import ContextSelection
from pakt_proto.v1.proposal_pb2 import Intent, Proposal
from pakt_proto.v1.receipt_pb2 import (
    Annotation,
    ChainHead,
    Receipt,
    ReceiptPage,
    ReceiptRecord,
    ReceiptSelection,
    SignedReceipt,
)
from pakt_proto.wire import decode

# A reservation lasts as long as its signature, so a short life frees headroom sooner.
DEFAULT_LIFETIME_MS = 15_000
_DEADLINE_MS = 60_000
# An honest host and the witness disagree when an activation or a disable comes between their answers.
_CONTEXT_ATTEMPTS = 3
# Selects no receipt, and so only the head.
_PAST_THE_END = 2**63
# For a context that is not about prices. Naming none would have the attestor read every allowed market's dex.
ANY_MARKET = (0,)

IntentLike = Intent | Mapping[str, Any]


class Entry(NamedTuple):
    """A receipt whose signature has been checked, and the witness's record of it."""

    receipt: Receipt
    result: Result
    record: ReceiptRecord


class Account:
    """Get one from `Connection.account`. An intent is a dict, as in `pakt propose`, or an Intent message."""

    def __init__(self, connection: Link, name: common_pb2.Account, proposer_key: bytes | None) -> None:
        self.connection, self.name = connection, name
        self.id = identity.account_id(connection.deployment_id, name)
        try:
            self._proposer = PrivateKey(proposer_key) if proposer_key else None
        except ValueError:
            raise invalid("proposer_key is not a secp256k1 private key") from None
        self._last_nonce = 0
        # The latest that `context` has checked.
        self._last_context: rpc.GetExecutionContextResponse | None = None
        self._nonce_lock = threading.Lock()

    def next_nonce(self) -> int:
        """The time in milliseconds, never the same twice."""
        with self._nonce_lock:
            self._last_nonce = max(self._last_nonce + 1, self.connection.clock())
            return self._last_nonce

    def context(
        self, assets: Iterable[int] = (), *, marks_only: bool = False
    ) -> rpc.GetExecutionContextResponse:
        """Its Pakt and addresses are ones that the owner signed, and the witness says that they are in force.

        The fault pakt_not_active has the witness's word too. Marks, headroom and facts are only the host's.
        """
        from pakt.signed_pakt import require_owners  # SSZ is slow to import, and a proposal needs none.

        selection = ContextSelection(assets=assets, marks_only=marks_only)
        request = rpc.GetExecutionContextRequest(account_id=self.id, selection=selection)
        for _ in range(_CONTEXT_ATTEMPTS):
            try:
                response = self.connection.host.GetExecutionContext(request)
            except Fault as fault:
                if fault.code != Code.PAKT_NOT_ACTIVE or not (head := self.head()).active:
                    raise
                shown = "no Pakt"
            else:
                require_owners(self.connection.enclave, self.name, response)
                head = self.head()
                if head.active and head.activation_signature == response.activation.owner_signature:
                    self._remember(response)
                    return response
                shown = f"an activation of {response.activation.pakt_root.hex()}"
        in_force = f"the latest activation of {head.pakt_root.hex()}" if head.active else "none"
        raise Fault(
            Code.VERIFICATION_FAILED,
            f"the host says that {shown} is in force, and the witness that {in_force} is",
        )

    def active_pakt(self) -> rpc.GetExecutionContextResponse:
        """A context whose Pakt and addresses are in force. Its marks may be old, so it seldom needs evidence."""
        if last := self._last_context:
            head = self.head()
            if head.active and head.activation_signature == last.activation.owner_signature:
                return last
        return self.context(ANY_MARKET, marks_only=True)

    def funds_address(self) -> bytes:
        """The one that the active Pakt trades, which may be a sub-account's.

        With no Pakt active, or the host down, it is the last Pakt's that was seen from this computer, or else
        the profile's.
        """
        try:
            return self.active_pakt().context.venue_account
        except Fault as fault:
            if self._last_context:
                return self._last_context.context.venue_account
            if fault.code != Code.PAKT_NOT_ACTIVE:
                raise
        kept = self._sub_account_file(self.head().pakt_root)
        if kept.exists():
            return kept.read_bytes()
        return (self._is_the_profiles() and self.connection.profile.sub_account) or self.own_address()

    def _is_the_profiles(self) -> bool:
        profile = self.connection.profile
        return profile.owner is not None and profile.account == self.name

    def _remember(self, response: rpc.GetExecutionContextResponse) -> None:
        """The host shows no Pakt once it is disabled, but its sub-account may still hold positions."""
        context, last = response.context, self._last_context
        self._last_context = response
        is_new = last is None or last.context.pakt_root != context.pakt_root
        if is_new and context.venue_account != funds_address(self.name, context.key_address):
            path = self._sub_account_file(context.pakt_root)
            with suppress(OSError):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_secret(path, context.venue_account)

    def _sub_account_file(self, pakt_root: bytes) -> Path:
        return state_directory() / self.id.hex() / f"{pakt_root.hex()}.sub-account"

    def own_address(self) -> bytes:
        """Never a sub-account's. Asks the host only if the address is a key's that the profile does not name."""
        key_address = self.connection.profile.key_address if self._is_the_profiles() else None
        known = funds_address(self.name, key_address or b"")
        return known or self.active_pakt().context.key_address

    def head(self, event_limit: int = 0) -> ChainHead:
        """The witness's word on this account as of this call, with that many of its newest events.

        The host carries it, but cannot replay an older one: the witness signs a challenge that is drawn here.
        """
        connection = self.connection
        selection = ReceiptSelection(
            account_id=self.id,
            start=_PAST_THE_END,
            limit=1,
            challenge=os.urandom(32),
            event_limit=event_limit,
        )
        try:
            signed = connection.host.ListReceipts(rpc.ListReceiptsRequest(selection=selection)).page.head
        except Fault as fault:
            # A caller would take these for the witness's word that there is no Pakt.
            if fault.code in (Code.NOT_FOUND, Code.PAKT_NOT_ACTIVE):
                raise Fault(
                    Code.VERIFICATION_FAILED, f"the host gave no signed head: {fault.message}"
                ) from None
            raise
        witness_key = parse_public_key(connection.profile.witness_key, "witness_key")
        head = open_statement(ChainHead, witness_key, domains.CHAIN_HEAD, signed)
        asked = (connection.deployment_id, self.id, selection.challenge)
        if (head.deployment_id, head.account_id, head.challenge) != asked:
            raise Fault(
                Code.VERIFICATION_FAILED,
                "the witness's head is replayed, for another account, or from a witness older than release 0.2.0",
            )
        return head

    def proposal(self, pakt_root: bytes, intent: IntentLike) -> Proposal:
        """Signed by the proposer key, and good for a minute."""
        proposal = Proposal(
            account_id=self.id,
            pakt_root=pakt_root,
            intent=intent_message(intent).SerializeToString(),
            deadline_ms=self.connection.clock() + _DEADLINE_MS,
        )
        if self._proposer:
            digest = typed_data.proposal(self.connection.deployment_id, proposal).digest()
            proposal.proposer_signature = sign_digest(self._proposer, digest)
        return proposal

    def propose(self, pakt_root: bytes, intent: IntentLike) -> Result:
        """Submits nothing. The same root and intent always get the same answer."""
        connection, proposal = self.connection, self.proposal(pakt_root, intent)
        request = rpc.ProposeExecutionRequest(proposal=proposal)
        return connection.open_answer(
            proposal,
            connection.call_until_known(connection.host.ProposeExecution, request, [proposal]).decision,
        )

    def sign_digest(self, pakt_root: bytes, digest: bytes, intent: IntentLike) -> Result:
        """Like `propose`, but a fault unless the enclave derives the same digest from the intent."""
        claimed = Intent()
        claimed.CopyFrom(intent_message(intent))
        claimed.digest = digest
        connection, proposal = self.connection, self.proposal(pakt_root, claimed)
        request = rpc.SignDigestRequest(proposal=proposal)
        return connection.open_answer(
            proposal, connection.call_until_known(connection.host.SignDigest, request, [proposal]).decision
        )

    def check(self, pakt_root: bytes, intent: IntentLike) -> Result:
        """A dry run. It carries no proposer signature, so a host cannot turn it into a real request."""
        proposal = Proposal(
            account_id=self.id, pakt_root=pakt_root, intent=intent_message(intent).SerializeToString()
        )
        outcome = self.connection.host.CheckExecution(rpc.CheckExecutionRequest(proposal=proposal)).outcome
        if outcome.signature or outcome.submission:
            raise Fault(Code.VERIFICATION_FAILED, "the host answered a dry run with a signature")
        return Result(outcome)

    def receipt(self, identifier: str) -> Entry:
        request = rpc.GetReceiptRequest(account_id=self.id, receipt_id=identifier)
        entry = self._entry(self.connection.host.GetReceipt(request).record)
        if entry.result.receipt_id != identifier:
            raise Fault(Code.VERIFICATION_FAILED, "the host returned another receipt")
        return entry

    def receipt_at(self, sequence: int, *, with_evidence: bool = False) -> tuple[Entry, list[bytes]]:
        """With the evidence that the host says it cites."""
        selection = ReceiptSelection(account_id=self.id, start=sequence, limit=1, with_evidence=with_evidence)
        page = self.connection.host.ListReceipts(rpc.ListReceiptsRequest(selection=selection)).page
        entries = [self._entry(record) for record in page.records]
        if [entry.receipt.sequence for entry in entries] != [sequence]:
            raise Fault(Code.VERIFICATION_FAILED, f"the host left out receipt {sequence}")
        return entries[0], list(page.evidence)

    def receipts(self, *, newest_first: bool = False) -> Iterator[Entry]:
        for page in self.receipt_pages(newest_first=newest_first):
            yield from map(self._entry, page.records)

    def receipt_pages(
        self, *, newest_first: bool = False, with_evidence: bool = False, page_size: int = 200
    ) -> Iterator[ReceiptPage]:
        selection = ReceiptSelection(
            account_id=self.id, newest_first=newest_first, with_evidence=with_evidence, limit=page_size
        )
        while True:
            page = self.connection.host.ListReceipts(rpc.ListReceiptsRequest(selection=selection)).page
            yield page
            if not page.next:
                return
            selection.start = page.next

    def record_completion(self, identifier: str, *, event: str, reason: str = "", result: str = "") -> None:
        """Notes what became of a signature. It releases nothing: only evidence does."""
        annotation = Annotation(event=event, reason=reason, result=result)
        self.connection.host.RecordCompletion(
            rpc.RecordCompletionRequest(account_id=self.id, receipt_id=identifier, annotation=annotation)
        )

    def _entry(self, record: ReceiptRecord) -> Entry:
        receipt, hashed = self.connection.receipt_opener.open(decode(SignedReceipt, record.answer))
        if receipt.account_id != self.id:
            raise Fault(Code.VERIFICATION_FAILED, "the host returned another account's receipt")
        return Entry(receipt, Result(receipt.outcome, receipt_id(receipt.sequence, hashed)), record)


def intent_message(intent: IntentLike) -> Intent:
    if isinstance(intent, Intent):
        return intent
    # Commands that only read need none of its models.
    from pakt.intents import parse_intent

    return parse_intent(intent)
