"""Serving unary RPCs over a stream, one after another."""

from collections.abc import Callable, Iterator

import grpc

from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.stream_service_pb2 import CallRequest, CallResponse
from pakt_proto.wire import decode
from pakt_service.throttles import Slots

# Each holds a thread, even while idle. A caller who is refused one makes unary calls.
STREAMS, STREAMS_PER_TENANT = 256, 64
# A caller who stops sending or reading loses the stream at its deadline.
_MAX_LIFETIME_SECS = 120

# From an encoded request to an encoded response, or a Fault.
Answer = Callable[[bytes, grpc.ServicerContext], bytes]


class Streams:
    def __init__(self, tenant_of: Callable[[grpc.ServicerContext], str]) -> None:
        """`tenant_of` raises for a caller who may not open one."""
        # By the RPC's path.
        self.answers: dict[str, Answer] = {}
        self._tenant_of = tenant_of
        self._slots = Slots(STREAMS, STREAMS_PER_TENANT)
        self._idle: set[grpc.ServicerContext] = set()
        self._is_stopping = False

    def serve(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """Raises a Fault only before it has read a request."""
        tenant = self._tenant_of(context)
        # gRPC rounds a deadline up on the way.
        if context.time_remaining() > _MAX_LIFETIME_SECS + 2:
            raise invalid(f"a stream needs a deadline at most {_MAX_LIFETIME_SECS} s ahead")
        if not self._slots.enter(tenant):
            raise Fault(Code.OVERLOADED, "too many streams are open: make unary calls")
        try:
            while (encoded := self._next(requests, context)) is not None:
                yield self._answer(encoded, context).SerializeToString()
        finally:
            self._slots.leave(tenant)

    def stop(self) -> None:
        """Ends each stream once it has no call under way."""
        self._is_stopping = True
        for context in self._idle.copy():
            context.cancel()

    def _next(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes | None:
        self._idle.add(context)
        try:
            return None if self._is_stopping else next(requests, None)
        except grpc.RpcError:
            return None
        finally:
            self._idle.remove(context)

    def _answer(self, encoded: bytes, context: grpc.ServicerContext) -> CallResponse:
        try:
            call = decode(CallRequest, encoded)
            if call.method not in self.answers:
                raise Fault(Code.UNAVAILABLE, f"this service has no method {call.method!r}")
            return CallResponse(response=self.answers[call.method](call.request, context))
        except Fault as fault:
            return CallResponse(fault=fault.to_message())
