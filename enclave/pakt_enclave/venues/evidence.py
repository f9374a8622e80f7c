"""Attestor-signed evidence: verified once, and only when a decision reads it."""

from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any, TypeVar

from pakt_enclave.cache import Cache
from pakt_proto.certificates import open_evidence
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import WINDOW_GRACE_MS
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed

T = TypeVar("T")
MAX_EVIDENCE_BYTES = 512 * 1024


class EvidenceNeeded(Exception):
    """The host should fetch these and ask again."""

    def __init__(self, needs: list[EvidenceNeed]) -> None:
        super().__init__("; ".join(need.problem or "evidence is missing" for need in needs))
        for need in needs:
            need.takes_certificate = True
        self.needs = needs


class _Document:
    __slots__ = ("facts", "id", "query", "signed", "signer", "source_id", "valid_ms")

    def __init__(self, signed: bytes) -> None:
        if len(signed) > MAX_EVIDENCE_BYTES:
            raise Fault(
                Code.EVIDENCE_UNAVAILABLE, f"evidence is over the limit of {MAX_EVIDENCE_BYTES} bytes"
            )
        self.signed = signed
        self.id = sha256(signed).digest()
        self.signer = b""
        self.query = b""
        self.source_id = 0
        self.valid_ms = range(0)
        self.facts: Any = None


_documents = Cache(_Document, generation_bytes=512 * 1024)


class EvidenceReader:
    """One decision's view of the evidence at hand, which is keyed by encoded query."""

    __slots__ = ("_at_hand", "_now_ms", "needs", "used")

    def __init__(self, at_hand: Mapping[bytes, bytes], now_ms: int) -> None:
        self._at_hand = at_hand
        self._now_ms = now_ms
        # Signed evidence by id, in the order of first use.
        self.used: dict[bytes, bytes] = {}
        self.needs: list[EvidenceNeed] = []

    def read(
        self, query: bytes, signer: bytes, parse: Callable[[Evidence], T], source_id: int | None = None
    ) -> T | None:
        """The facts, or None if the host sent none. Their age is the caller's to check."""
        signed = self._at_hand.get(query)
        if signed is None:
            return None
        document = _documents[signed]
        if document.signer != signer or document.query != query:
            _verify(document, query, signer, parse)
        if self._now_ms not in document.valid_ms:
            problem = "evidence is signed under a certificate that has expired, or is not yet in force"
            raise EvidenceNeeded([EvidenceNeed(query=query, problem=problem)])
        if source_id is not None and document.source_id != source_id:
            raise Fault(
                Code.EVIDENCE_UNAVAILABLE,
                f"evidence is from state source {document.source_id}, but the Pakt names {source_id}",
            )
        self.used[document.id] = signed
        facts: T = document.facts
        return facts

    def require_all(self) -> None:
        if self.needs:
            raise EvidenceNeeded(self.needs)


def _verify(document: _Document, query: bytes, signer: bytes, parse: Callable[[Evidence], Any]) -> None:
    try:
        evidence, valid_ms = open_evidence(signer, document.signed)
    except Fault as fault:
        raise Fault(Code.EVIDENCE_UNAVAILABLE, fault.message) from None
    if evidence.query != query:
        raise Fault(Code.EVIDENCE_UNAVAILABLE, "evidence is for another account, asset or network")
    document.facts, document.valid_ms = parse(evidence), valid_ms
    document.signer, document.query, document.source_id = signer, query, evidence.state_source_id


def age_problem(fact: str, time_ms: int, last_used_ms: int, max_age_ms: int, now_ms: int) -> str:
    """Why a fact read at `time_ms` cannot be used; empty if it can."""
    if now_ms - time_ms > max_age_ms:
        return (
            f"evidence of {fact} is stale: {(now_ms - time_ms) / 1000:g} s old, limit {max_age_ms // 1000} s"
        )
    if time_ms < last_used_ms:
        return f"evidence of {fact} is older than what this account last used"
    if time_ms > now_ms + WINDOW_GRACE_MS:
        return f"evidence of {fact} is {(time_ms - now_ms) // 1000} s ahead of the host's clock"
    return ""
