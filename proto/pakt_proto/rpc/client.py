"""Calling a service as if it were local: one message in, one out, or a Fault."""

import re
from dataclasses import dataclass, field
from typing import Any, Protocol

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.limits import MAX_FRAME_BYTES
from pakt_proto.rpc import services
from pakt_proto.rpc.addresses import is_loopback
from pakt_proto.rpc.errors import fault_of
from pakt_proto.rpc.streams import Streams
from pakt_proto.wire import decode

NOT_READY_TRAILER = "pakt-not-ready"

_HEALTH_TIMEOUT_SECS = 2
# While a call waits, a ping goes out this often, and a connection that leaves one unanswered as long is dropped.
KEEPALIVE_MS = 5_000
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_FRAME_BYTES),
    ("grpc.enable_http_proxy", 0),
    # Callers decide what to retry. A restarted peer should be found again at once.
    ("grpc.enable_retries", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", 1000),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.http2.max_pings_without_data", 0),
)


def keepalive_options(interval_ms: int) -> list[tuple[str, int]]:
    names = ("grpc.keepalive_time_ms", "grpc.keepalive_timeout_ms", "grpc.http2.ping_timeout_ms")
    return [(name, interval_ms) for name in names]


@dataclass(frozen=True)
class Endpoint:
    """Where a service listens, and how to be let in."""

    address: str
    # PEM. Without it, the public authorities that gRPC ships with.
    ca: bytes | None = field(default=None, repr=False)
    # A PEM key and its certificate chain, for mutual TLS.
    key_pair: tuple[bytes, bytes] | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # gRPC would quote a token that is not a legal header.
        if self.token is not None and not re.fullmatch(r"[!-~]{1,512}", self.token):
            raise invalid(f"the token for {self.address} is not one word of printable ASCII")

    @property
    def uses_tls(self) -> bool:
        """Always beyond loopback: there is no way to ask for anything else."""
        return not is_loopback(self.address) or bool(self.ca or self.key_pair)

    def channel(self, library: Any = grpc) -> Any:
        """`library` is grpc, or grpc.aio."""
        # With the scheme spelt out, a host named like another scheme is still a host.
        target = f"dns:///{self.address}"
        options = [*_OPTIONS, *keepalive_options(KEEPALIVE_MS)]
        if not self.uses_tls:
            return library.insecure_channel(target, options)
        key, chain = self.key_pair or (None, None)
        return library.secure_channel(target, grpc.ssl_channel_credentials(self.ca, key, chain), options)


class Remote:
    """Has a method for each RPC of the service, under the RPC's name. `dial_host` and `dial_witness` type them."""

    def __init__(
        self,
        service: ServiceDescriptor,
        endpoint: Endpoint,
        *,
        peer: str,
        timeout_secs: float,
        unreachable: Code = Code.UNAVAILABLE,
    ) -> None:
        self._service = service
        self._channel = endpoint.channel()
        self._metadata = (("authorization", f"Bearer {endpoint.token}"),) if endpoint.token else None
        self._peer = f"{peer} at {endpoint.address}"
        self._timeout_secs = timeout_secs
        self._unreachable = unreachable
        self._streams = Streams(self._channel, timeout_secs, self._metadata)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._service.methods_by_name:
            raise AttributeError(name)
        path = f"/{self._service.full_name}/{name}"
        response_class = GetMessageClass(self._service.methods_by_name[name].output_type)
        unary: Any = self._channel.unary_unary(path)
        extra_secs = services.EXTRA_SECS.get(name, 0)

        def call(request: Any) -> Any:
            encoded = request.SerializeToString()
            try:
                # A stream ends at the usual time-out.
                reply = None if extra_secs else self._streams.call(path, encoded)
                if reply is None:
                    reply = unary(encoded, timeout=self._timeout_secs + extra_secs, metadata=self._metadata)
                return response_class.FromString(reply)
            except DecodeError:
                raise Fault(
                    self._unreachable, f"no answer from the {self._peer}: its reply is malformed"
                ) from None
            except grpc.RpcError as error:
                raise fault_of(error, self._peer, self._unreachable) from None

        setattr(self, name, call)
        return call

    def require_ready(self) -> None:
        """Raises with the cause that the peer's health check gives."""
        from grpc_health.v1.health_pb2 import HealthCheckResponse  # Few callers need it.

        check: Any = self._channel.unary_unary("/grpc.health.v1.Health/Check")
        try:
            reply, call = check.with_call(b"", timeout=_HEALTH_TIMEOUT_SECS, metadata=self._metadata)
        except grpc.RpcError as error:
            raise fault_of(error, self._peer, self._unreachable) from None
        if decode(HealthCheckResponse, reply).status != HealthCheckResponse.SERVING:
            cause = dict(call.trailing_metadata() or ()).get(NOT_READY_TRAILER, "its log says why")
            raise Fault(Code.UNAVAILABLE, f"the {self._peer} is not ready: {cause}")

    def close(self) -> None:
        self._channel.close()


class _Link(Protocol):
    def require_ready(self) -> None: ...
    def close(self) -> None: ...


class RemoteHost(services.Host, _Link, Protocol): ...


class RemoteWitness(services.Witness, _Link, Protocol): ...


def dial_host(endpoint: Endpoint, timeout_secs: float) -> RemoteHost:
    return Remote(services.PAKT, endpoint, peer="host", timeout_secs=timeout_secs)


def dial_witness(endpoint: Endpoint, timeout_secs: float) -> RemoteWitness:
    return Remote(services.WITNESS, endpoint, peer="witness", timeout_secs=timeout_secs)
