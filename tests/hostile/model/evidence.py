"""The evidence behind a signature: the attestor's own, about this account, and fresh."""

from decimal import Decimal
from hashlib import sha256

from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceQuery
from tests.hostile.model.broken import CLOCK_TOLERANCE_MS, require


def from_e8(amount):
    return Decimal(amount).scaleb(-8)


def facts_of(signed):
    """The query that the evidence answers, and its facts."""
    evidence = Evidence.FromString(Signed.FromString(signed).payload)
    kind = evidence.WhichOneof("facts")
    return getattr(EvidenceQuery.FromString(evidence.query), kind), getattr(evidence, kind)


class Issued:
    """All that the attestor has signed."""

    def __init__(self):
        self._by_id = {}

    def add(self, signed):
        self._by_id[sha256(signed).digest()] = signed

    def cited_by(self, inputs):
        for start in range(0, len(inputs.evidence_ids), 32):
            signed = self._by_id.get(inputs.evidence_ids[start : start + 32])
            require(signed, 2, "evidence source", "the attestor never signed this evidence")
            yield facts_of(signed)


def require_fresh(rules, read_ms, decided_ms):
    """Returns the share of the heartbeat that has passed."""
    limit_ms, age_ms = rules["heartbeat_config"]["max_staleness_secs"] * 1000, decided_ms - read_ms
    require(age_ms <= limit_ms, 2, "evidence age", "a fact is {} ms old", age_ms)
    require(-age_ms <= 2 * CLOCK_TOLERANCE_MS, 2, "future evidence", "a fact is {} ms ahead", -age_ms)
    return age_ms / limit_ms


def require_about(holds):
    require(holds, 2, "evidence binding", "the evidence is about another account or network")
