"""A busy caller's proposals go over streams, as the SDK's do. That wins back much of what the extra hop costs."""

import asyncio
from typing import Any

import grpc

from pakt_proto.rpc.streams import PATH, STREAMS, Demand, Metadata, response_in
from pakt_proto.v1.stream_service_pb2 import CallRequest


class _Stream:
    def __init__(self, call: Any, usable_secs: float) -> None:
        self._call = call
        self._is_busy = self._is_retired = False
        asyncio.get_running_loop().call_later(usable_secs, self._retire)

    @property
    def is_usable(self) -> bool:
        return not (self._is_retired or self._call.done())

    async def call(self, request: bytes) -> Any:
        self._is_busy = True
        try:
            await self._call.write(request)
            return await self._call.read()
        except BaseException:
            # A stream that still owes a reply would give it to the next caller.
            self._is_retired = True
            raise
        finally:
            self._is_busy = False
            if self._is_retired:
                self._call.cancel()

    def _retire(self) -> None:
        self._is_retired = True
        if not self._is_busy:
            self._call.cancel()


class Streams:
    """Under one credential, and only for calls that are safe to send twice."""

    def __init__(self, channel: grpc.aio.Channel, timeout_secs: float, metadata: Metadata) -> None:
        self._channel, self._timeout_secs, self._metadata = channel, timeout_secs, metadata
        self._demand = Demand(timeout_secs)
        # None is room for a stream.
        self._free: list[_Stream | None] = [None] * STREAMS

    async def call(self, path: str, request: bytes) -> bytes | None:
        """The encoded response, or None if it must go as a unary call. Raises the peer's Fault, or a timeout."""
        if not self._demand.is_worth_a_stream(request) or not self._free:
            return None
        stream = self._free.pop()
        try:
            if not (stream and stream.is_usable):
                method: Any = self._channel.stream_stream(PATH)
                call = method(timeout=self._timeout_secs, metadata=self._metadata)
                stream = _Stream(call, self._demand.usable_secs)
            reply = await stream.call(CallRequest(method=path, request=request).SerializeToString())
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise
            reply = None
        except asyncio.InvalidStateError:  # It had ended before the write.
            reply = None
        finally:
            self._free.append(stream)
        if not isinstance(reply, bytes):
            self._demand.pause()
            return None
        return response_in(reply)
