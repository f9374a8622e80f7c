"""Serving plain objects over gRPC, with access rules, health and metrics."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from pakt_proto.faults import Code, Fault, printable
from pakt_proto.rpc.addresses import split
from pakt_proto.rpc.client import KEEPALIVE_MS, NOT_READY_TRAILER, keepalive_options
from pakt_proto.v1 import stream_service_pb2
from pakt_proto.wire import decode
from pakt_service.listening import Listening
from pakt_service.readiness import Checks, Readiness
from pakt_service.rules import BUSY_TENANTS, HOST_CAPACITY, POLLS, Capacity, Public, Rank, Rules, Scoped
from pakt_service.streams import STREAMS, Answer, Streams

if TYPE_CHECKING:
    from pakt_service.account_tokens import AccountTokens
    from pakt_service.guard import Guard
    from pakt_service.metrics import Metrics, Recorder

_log = logging.getLogger(__name__)
# Each call has a thread, and one too many is refused rather than queued. These are for strangers, and for saying no.
_SPARE_THREADS = 640
_STREAM_SERVICE = stream_service_pb2.DESCRIPTOR.services_by_name["StreamService"].full_name
_GRACE_SECS = 25
_TEND_INTERVAL_SECS = 0.25
_WATCH_INTERVAL_SECS = 0.2
_Health = health_pb2.HealthCheckResponse
_Status = grpc.StatusCode
_STATUS = {
    Code.INVALID_REQUEST: _Status.INVALID_ARGUMENT,
    Code.INVALID_SIGNATURE: _Status.PERMISSION_DENIED,
    Code.PERMISSION_DENIED: _Status.PERMISSION_DENIED,
    Code.UNAUTHENTICATED: _Status.UNAUTHENTICATED,
    Code.NOT_FOUND: _Status.NOT_FOUND,
    Code.RECEIPT_ARCHIVED: _Status.ALREADY_EXISTS,
    Code.ACCOUNT_PROOF_IN_PROGRESS: _Status.ABORTED,
    Code.STATE_CONFLICT: _Status.ABORTED,
    Code.EVIDENCE_UNAVAILABLE: _Status.UNAVAILABLE,
    Code.RECOVERY_REQUIRED: _Status.UNAVAILABLE,
    Code.CLOCK_SKEW: _Status.UNAVAILABLE,
    Code.UNAVAILABLE: _Status.UNAVAILABLE,
    Code.OVERLOADED: _Status.RESOURCE_EXHAUSTED,
    Code.INTERNAL: _Status.INTERNAL,
}


class Server:
    """Each service object has a method per RPC, under the RPC's name, that raises Fault on failure."""

    def __init__(
        self,
        listening: Listening | str,
        services: Mapping[ServiceDescriptor, object],
        *,
        max_request_bytes: int,
        rules: Rules | None = None,
        capacity: Capacity = HOST_CAPACITY,
        account_tokens: AccountTokens | None = None,
    ) -> None:
        self._listening = listening = Listening(listening) if isinstance(listening, str) else listening
        self._names = ["", *(service.full_name for service in services)]
        self._stopping = threading.Event()
        # Why it is not ready; empty while it is.
        self._problem = "starting"
        self._readiness = Readiness({}, self._stopping)
        self._guard: Guard | None = None
        self.metrics: Metrics | None = None
        if listening.access_file:
            from pakt_service import guard

            self._guard = guard.Guard(
                listening.access_file,
                capacity,
                takes_certificates=bool(listening.client_ca),
                tokens=account_tokens,
            )
        if listening.metrics_listen:
            from pakt_service import metrics

            self.metrics = metrics.Metrics()
            self.metrics.sample("pakt_ready", "1 while it can do its job", lambda: not self._problem)
            self.metrics.sample(
                "pakt_not_ready",
                "Why pakt_ready is 0",
                lambda: {problem: 1} if (problem := self._problem) else {},
                "cause",
            )

        self._streams = Streams(self._guard.tenant_of if self._guard else lambda _: "")
        # With no access file, all callers are one tenant, who gets the room of two.
        self._open_calls = threading.Semaphore(2 * capacity.ordinary_calls)
        self._open_polls = threading.Semaphore(POLLS)
        calls = BUSY_TENANTS * capacity.calls + POLLS + STREAMS + _SPARE_THREADS
        options = [
            ("grpc.max_receive_message_length", max_request_bytes),
            ("grpc.so_reuseport", 0),
            ("grpc.server_handshake_timeout_ms", 10_000),
            ("grpc.max_connection_idle_ms", 300_000),
            # Allow callers' pings, and ping in turn, so that a caller who vanishes frees what it held.
            ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 5),
            *keepalive_options(6 * KEEPALIVE_MS),
        ]
        self._server = grpc.server(ThreadPoolExecutor(calls), options=options, maximum_concurrent_rpcs=calls)
        for service, implementation in services.items():
            methods = {
                method.name: (GetMessageClass(method.input_type), getattr(implementation, method.name))
                for method in service.methods
                if hasattr(implementation, method.name)
            }
            self._add(service.full_name, methods, rules or {})
        self._add_streams()
        self._health = _ExplainingHealth(self._explain)
        self._set_problem(self._problem)
        if self._guard:
            # Health's Watch and reflection are streams, which a stranger could hold open.
            self._add_guarded_health(self._guard)
        else:
            health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
            reflection.enable_server_reflection(
                [*self._names[1:], _STREAM_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME],
                self._server,
            )
        self.address = self._bind(listening.listen, mutual=False)
        # Every port, under its name in the ready line.
        self.addresses = {"address": self.address}
        if listening.mtls_listen:
            self.addresses["mtls_address"] = self._bind(listening.mtls_listen, mutual=True)

    def start(self, checks: Checks | None = None) -> None:
        """It is not ready until every check has returned, nor while one raises or hangs."""
        if self.metrics:
            self.addresses["metrics_address"] = self.metrics.start(self._listening)
        self._server.start()
        if self._guard:
            threading.Thread(target=self._tend, args=(self._guard,), name="guard", daemon=True).start()
        self._readiness = Readiness(checks or {}, self._stopping)
        self._readiness.wait_for_first_results()
        self._report()
        threading.Thread(target=self._watch, name="readiness", daemon=True).start()

    def stop(self) -> None:
        """Takes no new calls, and lets those under way finish."""
        self._health.enter_graceful_shutdown()
        self._names = []
        self._problem = "stopping"
        stopped = self._server.stop(_GRACE_SECS)
        self._streams.stop()
        stopped.wait()
        self._stopping.set()
        self._readiness.wait_for_end()
        if self.metrics:
            self.metrics.stop()

    def _add(
        self, service: str, methods: Mapping[str, tuple[Any, Callable[[Any], Any]]], rules: Rules
    ) -> None:
        handlers: dict[str, Any] = {}
        for name, (request_class, serve) in methods.items():
            parse = partial(decode, request_class)
            record = self.metrics.recorder(name) if self.metrics else None
            path, rule = f"/{service}/{name}", rules.get(name)
            if self._guard:
                answer = _answering(name, self._guard.protect(name, rule, parse, serve), record)
                handlers[name] = grpc.stream_unary_rpc_method_handler(_aborting(answer))
                self._streams.answers[path] = _given_one_request(answer)
            else:
                answer = _answering(name, self._open(rule, parse, serve), record)
                handlers[name] = grpc.unary_unary_rpc_method_handler(_aborting(answer))
                self._streams.answers[path] = answer
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])

    def _open(
        self, rule: Scoped | Public | None, parse: Callable[[bytes], Any], serve: Callable[[Any], Any]
    ) -> Callable[[Any, Any], Any]:
        """With no access file, the only limits are on ordinary calls and polls under way."""
        room = self._open_polls if isinstance(rule, Scoped) and rule.is_poll else self._open_calls

        def handle(encoded: bytes, _: grpc.ServicerContext) -> Any:
            request = parse(encoded)
            if room.acquire(blocking=False):
                try:
                    return serve(request)
                finally:
                    room.release()
            if not _is_kept_room_for(rule, request):
                raise Fault(Code.OVERLOADED, "the service has too many calls under way")
            return serve(request)

        return handle

    def _add_streams(self) -> None:
        def serve(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            try:
                yield from self._streams.serve(requests, context)
            except Fault as fault:
                abort(context, fault)

        handlers: dict[str, Any] = {"Call": grpc.stream_stream_rpc_method_handler(serve)}
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(_STREAM_SERVICE, handlers)]
        )

    def _add_guarded_health(self, guard: Guard) -> None:
        parse = partial(decode, health_pb2.HealthCheckRequest)
        check = guard.protect("Check", Public(source_rate=50), parse, self._check_health)

        def explained(request: Any, context: grpc.ServicerContext) -> Any:
            response = check(request, context)
            self._explain(context)
            return response

        record = self.metrics.recorder("Check") if self.metrics else None
        handlers: dict[str, Any] = {
            "Check": grpc.stream_unary_rpc_method_handler(_aborting(_answering("Check", explained, record)))
        }
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(health.SERVICE_NAME, handlers)]
        )

    def _bind(self, address: str, *, mutual: bool) -> str:
        listening, (host, _) = self._listening, split(address)
        try:
            if not (listening.tls_key and listening.tls_certificate):
                return f"{host}:{self._server.add_insecure_port(address)}"
            from pakt_service import tls

            credentials = grpc.ssl_server_credentials(
                [tls.read_key_pair(listening.tls_key, listening.tls_certificate)],
                tls.read_certificates(listening.client_ca) if mutual and listening.client_ca else None,
                require_client_auth=mutual,
            )
            return f"{host}:{self._server.add_secure_port(address, credentials)}"
        except RuntimeError:
            raise Fault(Code.UNAVAILABLE, f"cannot listen on {address}: is it in use?") from None

    def _check_health(self, request: health_pb2.HealthCheckRequest) -> health_pb2.HealthCheckResponse:
        if self._names and request.service not in self._names:
            raise Fault(Code.NOT_FOUND, "no such service")
        return _Health(status=_Health.NOT_SERVING if self._problem else _Health.SERVING)

    def _explain(self, context: grpc.ServicerContext) -> None:
        """The standard health reply has no room for a cause."""
        if problem := self._problem:
            text = problem.encode("ascii", "backslashreplace").decode()
            context.set_trailing_metadata(((NOT_READY_TRAILER, text),))

    def _set_problem(self, problem: str) -> None:
        self._problem = problem
        for name in self._names:
            self._health.set(name, _Health.NOT_SERVING if problem else _Health.SERVING)

    def _tend(self, guard: Guard) -> None:
        while not self._stopping.wait(_TEND_INTERVAL_SECS):
            try:
                guard.tend()
            except Exception:  # revocations must go on being read
                _log.exception("tending access failed")

    def _watch(self) -> None:
        while not self._stopping.wait(_WATCH_INTERVAL_SECS):
            self._report()

    def _report(self) -> None:
        problems = self._readiness.problems()
        if self._guard and self._guard.problem:
            problems.append(self._guard.problem)
        problem = printable("; ".join(problems))
        if problem == self._problem or not self._names:
            return
        if problem:
            _log.warning("not ready: %s", problem)
        else:
            _log.info("ready")
        self._set_problem(problem)


class _ExplainingHealth(health.HealthServicer):
    def __init__(self, explain: Callable[[grpc.ServicerContext], None]) -> None:
        super().__init__()
        self._explain = explain

    def Check(self, request: Any, context: Any) -> Any:
        response = super().Check(request, context)
        self._explain(context)
        return response


def _is_kept_room_for(rule: Scoped | Public | None, request: Any) -> bool:
    if isinstance(rule, Public):
        return bool(rule.is_urgent and rule.is_urgent(request))
    return bool(rule and rule.rank and rule.rank(request) is not Rank.ORDINARY)


def _given_one_request(answer: Callable[[Any, Any], bytes]) -> Answer:
    return lambda encoded, context: answer(iter((encoded,)), context)


def _answering(
    name: str, handle: Callable[[Any, Any], Any], record: Recorder | None
) -> Callable[[Any, Any], Any]:
    """Encodes the response, counts the call, and raises nothing but Fault."""

    def answer(request: Any, context: grpc.ServicerContext) -> Any:
        started = time.perf_counter()
        try:
            response = handle(request, context)
        except Fault as raised:
            fault = raised
        except Exception:
            _log.exception("%s failed", name)
            fault = Fault(Code.INTERNAL, f"{name} failed; the service's log says why")
        else:
            if record:
                record("ok", time.perf_counter() - started, response)
            return response.SerializeToString()
        if record:
            record(fault.code.value, time.perf_counter() - started, None)
        raise fault

    return answer


def _aborting(answer: Callable[[Any, Any], bytes]) -> Any:
    def handle(request: Any, context: grpc.ServicerContext) -> bytes:
        try:
            return answer(request, context)
        except Fault as fault:
            abort(context, fault)

    return handle


def abort(context: grpc.ServicerContext, fault: Fault) -> NoReturn:
    trailers = [("pakt-fault", fault.code.value), ("pakt-retry", fault.retry)]
    if fault.retry_after_ms:
        trailers.append(("pakt-retry-after-ms", str(fault.retry_after_ms)))
    context.set_trailing_metadata(tuple(trailers))
    context.abort(_STATUS.get(fault.code, _Status.FAILED_PRECONDITION), str(fault))
