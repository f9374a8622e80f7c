"""Serving plain objects over gRPC, with health and reflection."""

import ipaddress
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.rpc.errors import abort
from pakt_proto.wire import decode

_log = logging.getLogger(__name__)
_WORKERS = 64
_GRACE_SECS = 10


class Server:
    """Each service object has a method per RPC, under the RPC's name, that raises Fault on failure."""

    def __init__(
        self, listen: str, services: Mapping[ServiceDescriptor, object], *, max_request_bytes: int
    ) -> None:
        host = _require_loopback(listen)
        self._server = grpc.server(
            ThreadPoolExecutor(_WORKERS),
            options=[("grpc.max_receive_message_length", max_request_bytes), ("grpc.so_reuseport", 0)],
            maximum_concurrent_rpcs=4 * _WORKERS,
        )
        for service, implementation in services.items():
            handlers = {
                method.name: _handler(method, getattr(implementation, method.name))
                for method in service.methods
            }
            self._server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service.full_name, handlers)]
            )
        self._names = [service.full_name for service in services]
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        try:
            self.address = f"{host}:{self._server.add_insecure_port(listen)}"
        except RuntimeError:
            raise Fault(Code.UNAVAILABLE, f"cannot listen on {listen}: is it in use?") from None

    def start(self) -> None:
        self.set_ready(True)
        self._server.start()

    def set_ready(self, ready: bool) -> None:
        response = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            self._health.set(name, response.SERVING if ready else response.NOT_SERVING)

    def stop(self) -> None:
        """Takes no new calls, and lets those under way finish."""
        self._health.enter_graceful_shutdown()
        self._server.stop(_GRACE_SECS).wait()


def _require_loopback(listen: str) -> str:
    host, _, port = listen.rpartition(":")
    try:
        loopback = host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        loopback = False
    if not loopback or not port.isdigit():
        raise invalid(f"cannot listen on {listen}: callers are not authenticated, so use a loopback IP:PORT")
    return host


def _handler(method: MethodDescriptor, implementation: Callable[[Any], Any]) -> Any:
    request_class = GetMessageClass(method.input_type)

    def handle(request: bytes, context: grpc.ServicerContext) -> Any:
        try:
            return implementation(decode(request_class, request)).SerializeToString()
        except Fault as fault:
            abort(context, fault)
        except Exception:
            _log.exception("%s failed", method.name)
            abort(context, Fault(Code.INTERNAL, f"{method.name} failed; the service's log says why"))

    return grpc.unary_unary_rpc_method_handler(handle)
