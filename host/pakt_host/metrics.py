"""What the host counts besides calls."""

from typing import Any

from prometheus_client import Counter

from pakt_host.supervisor import Supervisor
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_service.metrics import Metrics

_STATUS = rpc.Decision().outcome.DESCRIPTOR.fields_by_name["status"].enum_type


def instrument(metrics: Metrics, enclave: Supervisor) -> None:
    metrics.sample(
        "pakt_enclave_restarts_total", "Times the enclave was started again", lambda: enclave.restarts
    )
    decisions = Counter(
        "pakt_decisions", "Answers given, retries included", ["status"], registry=metrics.registry
    )
    faults = Counter(
        "pakt_batch_faults", "Proposals that faulted in a batch", ["code"], registry=metrics.registry
    )
    assert _STATUS
    by_status = {
        value.number: decisions.labels(value.name.removeprefix("STATUS_").lower())
        for value in _STATUS.values
        if value.number
    }

    def count(holder: Any) -> None:
        if counter := by_status.get(holder.decision.outcome.status):
            counter.inc()

    def count_batch(response: rpc.ProposeBatchResponse) -> None:
        for result in response.results:
            faults.labels(result.fault.code).inc() if result.HasField("fault") else count(result)

    metrics.observers.update(
        ActivatePakt=count, ProposeExecution=count, SignDigest=count, ProposeBatch=count_batch
    )
