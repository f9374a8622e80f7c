"""Prometheus metrics. No label comes from a caller."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pakt_proto.faults import Code, Fault
from pakt_proto.rpc.addresses import split
from pakt_service import tls
from pakt_service.listening import Listening

_LATENCIES = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

# Takes the fault's code or "ok", the seconds taken, and the response if there is one.
Recorder = Callable[[str, float, Any], None]


class _Sampled(Collector):
    def __init__(self, name: str, meaning: str, read: Callable[[], Any], label: str | None) -> None:
        self._name, self._meaning, self._read, self._label = name, meaning, read, label

    def collect(self) -> Iterator[Metric]:
        kind = CounterMetricFamily if self._name.endswith("_total") else GaugeMetricFamily
        family = kind(self._name, self._meaning, labels=[self._label] if self._label else [])
        for key, value in self._read().items() if self._label else [(None, self._read())]:
            family.add_metric([key] if key else [], value)
        yield family


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._calls = Counter(
            "pakt_rpcs", "Calls, by fault code or ok", ["method", "code"], registry=registry
        )
        self._latency = Histogram(
            "pakt_rpc_seconds", "Time to answer", ["method"], buckets=_LATENCIES, registry=registry
        )
        # By the RPC's name: what else to count in its responses.
        self.observers: dict[str, Callable[[Any], None]] = {}

    def sample(
        self,
        name: str,
        meaning: str,
        read: Callable[[], float | Mapping[str, float]],
        label: str | None = None,
    ) -> None:
        """Read at each scrape. A name that ends in _total is a counter."""
        self.registry.register(_Sampled(name, meaning, read, label))

    def recorder(self, method: str) -> Recorder:
        succeeded, latency = self._calls.labels(method, "ok"), self._latency.labels(method)
        observers = self.observers

        def record(code: str, seconds: float, response: Any) -> None:
            latency.observe(seconds)
            if response is None:
                self._calls.labels(method, code).inc()
                return
            succeeded.inc()
            if observer := observers.get(method):
                observer(response)

        return record

    def start(self, listening: Listening) -> str:
        """Returns the address."""
        assert listening.metrics_listen
        host, port = split(listening.metrics_listen)
        mutual: dict[str, Any] = {}
        if listening.metrics_client_ca:
            tls.read_certificates(listening.metrics_client_ca)
            mutual = {
                "certfile": str(listening.tls_certificate),
                "keyfile": str(listening.tls_key),
                "client_cafile": str(listening.metrics_client_ca),
                "client_auth_required": True,
            }
        try:
            self._http, _ = start_http_server(port, host.strip("[]"), self.registry, **mutual)
        except OSError as error:
            raise Fault(
                Code.UNAVAILABLE, f"cannot serve metrics on {host}:{port}: {error.strerror}"
            ) from None
        # A thread shakes hands, not the one that accepts, so a silent client holds up nobody.
        if mutual:
            self._http.socket.do_handshake_on_connect = False  # type: ignore[attr-defined]
        self._http.handle_error = lambda *_: None  # type: ignore[method-assign]
        return f"{host}:{self._http.server_port}"

    def stop(self) -> None:
        self._http.shutdown()
        self._http.server_close()
