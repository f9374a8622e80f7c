"""The evidence service: asks each venue's source for facts, and signs them."""

import itertools
import logging
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Protocol

from coincurve import PrivateKey
from google.protobuf.message import Message

from pakt_attestor.keys import EvidenceKeys, Signer
from pakt_proto import domains
from pakt_proto.ethereum import plan_query
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.limits import MAX_LOOKUPS
from pakt_proto.signing import sign_statement
from pakt_proto.v1.attestor_service_pb2 import (
    AttestorServiceEstimateGasRequest,
    AttestorServiceEstimateGasResponse,
    AttestorServicePlanGatewayOrderRequest,
    AttestorServicePlanGatewayOrderResponse,
    GetEvidenceRequest,
    GetEvidenceResponse,
)
from pakt_proto.v1.ethereum_pb2 import EthereumCall, GasEstimate, GatewayOrderTerms, PlannedGatewayOrder
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed, EvidenceQuery, EvidenceResult, Sample
from pakt_proto.wire import decode
from pakt_service.caches import Recent
from pakt_service.caller import current_tenant

_log = logging.getLogger(__name__)
_MAX_QUERY_BYTES = 2048
_MAX_TENANT_BYTES = 64
_MIN_SHARE = 1e-9
_MAX_QUERIES = 20_000
_MAX_REUSE_MS = 2**32 - 1


# Orders calls and reads, which a clock that stands still or steps back cannot.
next_ticket = itertools.count(1).__next__


def unavailable(message: str) -> Fault:
    return Fault(Code.EVIDENCE_UNAVAILABLE, message)


class Payer(NamedTuple):
    """A caller, or one of its tenants, that may spend only part of a venue's budget."""

    name: str
    share: float


class Call(NamedTuple):
    """What the needs of one GetEvidence share."""

    # A read with a later ticket began after this call arrived.
    ticket: int
    # On time.monotonic().
    deadline: float
    payers: tuple[Payer, ...] = ()


class Answer(NamedTuple):
    # The Evidence field named like the query's kind. Never changed once returned.
    facts: Message
    reuse_ms: int
    # As in EvidenceResult.
    read_now: bool = False
    refresh_wait_ms: int = 0


class Preparer(Protocol):
    """What an agent needs before it can propose an Ethereum transaction."""

    def plan_order(
        self, wallet: bytes, terms: GatewayOrderTerms, request_id: bytes
    ) -> PlannedGatewayOrder: ...
    def estimate_gas(self, wallet: bytes, call: EthereumCall) -> GasEstimate: ...


class Source(Protocol):
    """One venue. Both methods take the message inside the EvidenceQuery, and raise Fault."""

    @property
    def kinds(self) -> Collection[str]:
        """The fields of EvidenceQuery.kind that it answers."""

    def cached(self, query: Any, need: EvidenceNeed, call: Call) -> Answer | None:
        """Never blocks. None if it takes the venue to answer."""

    def read(self, query: Any, need: EvidenceNeed, call: Call) -> Answer:
        """Starts no request after the call's deadline."""


class _SampleSource:
    kinds = ("sample",)
    _answer = Answer(Sample(), reuse_ms=0)

    def cached(self, query: Any, need: EvidenceNeed, call: Call) -> Answer:
        return self._answer

    read = cached


class _Subject:
    """A decoded query, and the last evidence signed for it."""

    __slots__ = ("kind", "last", "query", "source")

    def __init__(self, kind: str, query: Message, source: Source) -> None:
        self.kind = kind
        self.query = query
        self.source = source
        self.last: tuple[Message | None, Signer | None, bytes] = (None, None, b"")


class EvidenceService:
    """`workers` is the number of threads for each kind of query; with 0, needs are read in turn."""

    def __init__(
        self,
        keys: EvidenceKeys | PrivateKey,
        *,
        state_source_id: int,
        sources: Sequence[Source],
        preparer: Preparer | None = None,
        timeout_secs: float = 8,
        workers: int = 32,
    ) -> None:
        self._keys = keys if isinstance(keys, EvidenceKeys) else EvidenceKeys(keys)
        self._state_source_id = state_source_id
        sources = [*sources, _SampleSource()]
        self._sources = {kind: source for source in sources for kind in source.kinds}
        self._preparer = preparer
        self._timeout_secs = timeout_secs
        self._subjects = Recent(_MAX_QUERIES, self._parse)
        # Marks never queue behind slow accounts, nor an exit's marks behind those for anything else.
        self._pools = {
            (kind, for_exit): ThreadPoolExecutor(workers, kind)
            for kind in self._sources
            for for_exit in (False, True)
            if workers
        }

    def GetEvidence(self, request: GetEvidenceRequest) -> GetEvidenceResponse:
        if len(request.needs) > MAX_LOOKUPS:
            raise invalid(f"needs holds {len(request.needs)} entries, over the limit of {MAX_LOOKUPS}")
        call = Call(next_ticket(), time.monotonic() + self._timeout_secs, _payers(request))
        response = GetEvidenceResponse()
        unanswered = []
        for need in request.needs:
            result = response.results.add()
            try:
                subject = self._subjects[need.query]
                answer = subject.source.cached(subject.query, need, call)
                if answer is None:
                    unanswered.append((subject, need, result))
                else:
                    result.CopyFrom(self._sign(subject, need, answer))
            except Exception as error:
                result.CopyFrom(_failure(error))
        if len(unanswered) > 1 and self._pools:
            self._read_together(unanswered, call)
        else:
            for subject, need, result in unanswered:
                result.CopyFrom(self._read(subject, need, call))
        return response

    def PlanGatewayOrder(
        self, request: AttestorServicePlanGatewayOrderRequest
    ) -> AttestorServicePlanGatewayOrderResponse:
        order = self._require_preparer().plan_order(request.wallet, request.terms, request.request_id)
        # Release 0.1.0's clients check a plan against the named key, so that one signs if it can.
        need = EvidenceNeed(
            query=plan_query(request.wallet, order.order_id), takes_certificate=self._keys.named_is_offline
        )
        [result] = self.GetEvidence(GetEvidenceRequest(needs=[need])).results
        if result.HasField("fault"):
            raise Fault.from_message(result.fault)
        order.evidence = result.signed
        return AttestorServicePlanGatewayOrderResponse(order=order)

    def EstimateGas(self, request: AttestorServiceEstimateGasRequest) -> AttestorServiceEstimateGasResponse:
        estimate = self._require_preparer().estimate_gas(request.wallet, request.call)
        return AttestorServiceEstimateGasResponse(estimate=estimate)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

    def _require_preparer(self) -> Preparer:
        if self._preparer is None:
            raise Fault(
                Code.EXECUTION_NOT_INTEGRATED, "this attestor does not create Gateway orders or estimate gas"
            )
        return self._preparer

    def _parse(self, encoded: bytes) -> _Subject:
        if len(encoded) > _MAX_QUERY_BYTES:
            raise invalid(f"query is {len(encoded)} bytes, over the limit of {_MAX_QUERY_BYTES}")
        query = decode(EvidenceQuery, encoded)
        # The signature echoes the query, so it must not vouch for a part that went unread.
        size = query.ByteSize()
        query.DiscardUnknownFields()
        kind = query.WhichOneof("kind")
        if kind is None or query.ByteSize() != size:
            raise invalid("query is empty, or has a field that this attestor does not know")
        if kind not in self._sources:
            raise Fault(Code.EXECUTION_NOT_INTEGRATED, f"this attestor has no source for {kind} evidence")
        return _Subject(kind, getattr(query, kind), self._sources[kind])

    def _read_together(self, needs: list[tuple[_Subject, EvidenceNeed, EvidenceResult]], call: Call) -> None:
        reads = {
            self._pools[subject.kind, need.for_exit].submit(self._read, subject, need, call): result
            for subject, need, result in needs
        }
        done, _ = wait(reads, call.deadline - time.monotonic())
        for read, result in reads.items():
            if read in done:
                result.CopyFrom(read.result())
            else:
                read.cancel()
                late = unavailable(f"the venue did not answer within {self._timeout_secs:g} s")
                result.CopyFrom(_failure(late))

    def _read(self, subject: _Subject, need: EvidenceNeed, call: Call) -> EvidenceResult:
        try:
            return self._sign(subject, need, subject.source.read(subject.query, need, call))
        except Exception as error:
            return _failure(error)

    def _sign(self, subject: _Subject, need: EvidenceNeed, answer: Answer) -> EvidenceResult:
        signer, usable_ms = self._keys.choose(takes_certificate=need.takes_certificate)
        facts, last_signer, signed = subject.last
        if facts is not answer.facts or last_signer is not signer:
            # Signatures are deterministic, so equal facts give equal bytes even once forgotten here.
            evidence = Evidence(
                query=need.query, state_source_id=self._state_source_id, certificate=signer.certificate
            )
            getattr(evidence, subject.kind).CopyFrom(answer.facts)
            signed = sign_statement(signer.key, domains.EVIDENCE, evidence).SerializeToString()
            subject.last = (answer.facts, signer, signed)
        return EvidenceResult(
            signed=signed,
            reuse_ms=min(max(answer.reuse_ms, 0), usable_ms, _MAX_REUSE_MS),
            read_now=answer.read_now,
            refresh_wait_ms=answer.refresh_wait_ms,
        )


def _payers(request: GetEvidenceRequest) -> tuple[Payer, ...]:
    """The caller's credential sets its share. What it says of its own tenant can only narrow that."""
    caller, share = current_tenant.get()
    payers = (Payer(caller, share),) if share < 1 else ()
    if not request.tenant:
        return payers
    if len(request.tenant.encode()) > _MAX_TENANT_BYTES or not _MIN_SHARE <= request.tenant_share <= 1:
        raise invalid(f"tenant is limited to {_MAX_TENANT_BYTES} bytes, and tenant_share to between 0 and 1")
    if request.tenant_share < 1:
        return (*payers, Payer(f"{caller}/{request.tenant}", share * request.tenant_share))
    return payers


def _failure(error: Exception) -> EvidenceResult:
    if not isinstance(error, Fault):
        _log.error("reading evidence failed", exc_info=error)
        error = Fault(Code.INTERNAL, "reading evidence failed; the attestor's log says why")
    return EvidenceResult(fault=error.to_message())
