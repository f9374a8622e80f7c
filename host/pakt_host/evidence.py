"""The host's brief cache of evidence. Queries are opaque here: the enclave writes them for the attestor."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from pakt_host.job import Job
from pakt_host.patience import Patience
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import MAX_LOOKUPS
from pakt_proto.rpc.services import Attestor
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.evidence_pb2 import EvidenceNeed, EvidenceResult
from pakt_service.caches import Cache
from pakt_service.caller import Tenant

_CAPACITY = 50_000
# Any other code would speak of the Pakt or of a commit, which the attestor knows nothing about.
_ATTESTOR_CODES = (Code.INVALID_REQUEST, Code.EXECUTION_NOT_INTEGRATED, Code.OVERLOADED)
_TOO_SLOW_FOR_EXITS = (
    "its evidence is still being read, and the exits in its batch could not wait; send it again"
)


class _Entry(NamedTuple):
    signed: bytes
    reusable_until_ms: int
    # Orders fetches by when they began, so that a slow one does not replace a newer answer.
    serial: int


class EvidenceCache:
    def __init__(self, attestor: Attestor, clock: Clock) -> None:
        self._attestor = attestor
        self._clock = clock
        self._entries: Cache[bytes, _Entry] = Cache(_CAPACITY)
        # What each account's recent decisions asked for.
        self._queries: Cache[bytes, frozenset[bytes]] = Cache(_CAPACITY)
        self._serials = count()

    def for_batch(self, jobs: Iterable[Job], now_ms: int) -> dict[bytes, bytes]:
        """Signed evidence by query."""
        at_hand = {}
        for job in jobs:
            queries = self._queries.get(job.account_id) or frozenset()
            lapsed = []
            for query in queries | job.fetched:
                if query in at_hand:
                    continue
                entry = self._entries.get(query)
                if entry and (entry.reusable_until_ms > now_ms or query in job.fetched):
                    at_hand[query] = entry.signed
                else:
                    lapsed.append(query)
            if lapsed:
                self._queries.put(job.account_id, queries.difference(lapsed))
        return at_hand

    def offer_cached(self, job: Job, needs: Sequence[EvidenceNeed]) -> list[EvidenceNeed]:
        """Meets the needs that another account's evidence already does, and returns the rest."""
        now_ms, unmet = self._clock(), []
        for need in needs:
            entry = self._entries.get(need.query)
            if need.problem or need.refresh or not entry or entry.reusable_until_ms <= now_ms:
                unmet.append(need)
        queries = frozenset(need.query for need in needs)
        self._queries.put(job.account_id, queries.union(self._queries.get(job.account_id) or ()))
        job.fetched |= queries
        return unmet

    def fetch(self, needs: Mapping[Job, list[EvidenceNeed]], patience: Patience | None) -> dict[Job, Fault]:
        """Asks the attestor. Returns the first fault of each job whose needs it cannot meet."""
        faults: dict[Job, Fault] = {}
        for tenant in {job.tenant for job in needs}:
            asked = [(job, need) for job in needs if job.tenant == tenant for need in needs[job]]
            for_exit = all(job.goes_first for job, _ in asked)
            fetch = partial(self._fetch_each_once, tenant, [need for _, need in asked], for_exit)
            try:
                results = patience.wait_for(fetch, tenant) if patience else fetch()
            except TimeoutError:
                faults |= {job: Fault(Code.EVIDENCE_UNAVAILABLE, _TOO_SLOW_FOR_EXITS) for job, _ in asked}
                continue
            for job, need in asked:
                result = results[need.SerializeToString()]
                _note_freshness(job, need, result)
                if fault := _fault_in(result):
                    faults.setdefault(job, fault)
        return faults

    def forget(self, job: Job) -> None:
        """The enclave would not take this job's evidence."""
        for query in self._queries.pop(job.account_id) or ():
            self._entries.pop(query)

    def _fetch_each_once(
        self, tenant: Tenant, needs: list[EvidenceNeed], for_exit: bool
    ) -> dict[bytes, EvidenceResult]:
        wanted = {need.SerializeToString(): need for need in needs}
        distinct = list(wanted.values())
        results: list[EvidenceResult] = []
        for start in range(0, len(distinct), MAX_LOOKUPS):
            results += self._fetch(tenant, distinct[start : start + MAX_LOOKUPS], for_exit)
        return dict(zip(wanted, results, strict=True))

    def _fetch(self, tenant: Tenant, needs: list[EvidenceNeed], for_exit: bool) -> Sequence[EvidenceResult]:
        serial, asked_ms = next(self._serials), self._clock()
        request = GetEvidenceRequest(
            needs=needs, tenant=tenant.name, tenant_share=tenant.evidence_share, for_exit=for_exit
        )
        try:
            results = self._attestor.GetEvidence(request).results
        except Fault as fault:
            return _all_failed(needs, fault.message)
        if len(results) != len(needs):
            return _all_failed(needs, "the attestor did not answer what was asked")
        for need, result in zip(needs, results, strict=True):
            known = self._entries.get(need.query)
            if result.signed and (not known or known.serial <= serial):
                self._entries.put(need.query, _Entry(result.signed, asked_ms + result.reuse_ms, serial))
        return results


def _all_failed(needs: list[EvidenceNeed], message: str) -> list[EvidenceResult]:
    return [EvidenceResult(fault=Fault(Code.EVIDENCE_UNAVAILABLE, message).to_message())] * len(needs)


def _note_freshness(job: Job, need: EvidenceNeed, result: EvidenceResult) -> None:
    if result.read_now:
        job.read_now.add(need.query)
    if need.refresh:
        job.step.refreshed = True
        if need.query not in job.read_now:
            job.step.refresh_wait_ms = max(job.step.refresh_wait_ms, result.refresh_wait_ms)


def _fault_in(result: EvidenceResult) -> Fault | None:
    if result.HasField("fault"):
        fault = Fault.from_message(result.fault)
        if fault.code in _ATTESTOR_CODES:
            return fault
        return Fault(Code.EVIDENCE_UNAVAILABLE, fault.message, fault.retry_after_ms)
    # Taken for an answer, an empty result would bring a lapsed entry back into use.
    return None if result.signed else Fault(Code.EVIDENCE_UNAVAILABLE, "the attestor sent no evidence")
