"""Sending calls over streams that are kept open for a while, which saves the server about half its work.

A stream carries one call at a time, so no call waits behind another. When none is free, or calls are too
rare to repay opening one, or the peer has none to give, the call goes as a unary one.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import grpc

from pakt_proto.faults import Fault
from pakt_proto.rpc.errors import was_refused
from pakt_proto.v1.stream_service_pb2 import CallRequest, CallResponse

PATH = "/pakt.v1.StreamService/Call"
STREAMS = 4
# A larger request gains nothing, and its envelope could take it past the peer's limit.
_MAX_REQUEST_BYTES = 512 * 1024
# A stream's deadline is a call's timeout, and it takes calls for this part of it. So none outlasts its timeout.
_USABLE_PART = 0.1
# Calls in quick succession before the first stream is opened. A short-lived command makes fewer.
_CALLS_TO_OPEN = 8
_PAUSE_AFTER_REFUSAL_SECS = 30

Metadata = Sequence[tuple[str, str]] | None


class Demand:
    """Whether one caller's calls come quickly enough to repay a stream."""

    def __init__(self, timeout_secs: float) -> None:
        self.usable_secs = timeout_secs * _USABLE_PART
        self._last_call = 0.0
        self._quick_calls = 0
        self._paused_until = 0.0

    def is_worth_a_stream(self, request: bytes) -> bool:
        """It counts the call."""
        now = time.monotonic()
        is_quick = now - self._last_call < self.usable_secs / 4
        self._quick_calls = self._quick_calls + 1 if is_quick else 0
        self._last_call = now
        is_busy = self._quick_calls >= _CALLS_TO_OPEN
        return is_busy and now >= self._paused_until and len(request) <= _MAX_REQUEST_BYTES

    def pause(self) -> None:
        self._paused_until = time.monotonic() + _PAUSE_AFTER_REFUSAL_SECS


class _Stream:
    def __init__(self, method: Any, timeout_secs: float, metadata: Metadata) -> None:
        self._usable_until = time.monotonic() + timeout_secs * _USABLE_PART
        self._requests: SimpleQueue[bytes] = SimpleQueue()
        self._replies = method(_until(self._usable_until, self._requests), timeout_secs, metadata)

    @property
    def is_usable(self) -> bool:
        return time.monotonic() < self._usable_until and self._replies.is_active()

    def call(self, request: bytes) -> bytes | None:
        """None if the stream ended before the peer read the request."""
        self._requests.put(request)
        return next(self._replies, None)


def _until(end: float, requests: SimpleQueue[bytes]) -> Iterator[bytes]:
    with suppress(Empty):
        while True:
            yield requests.get(timeout=max(end - time.monotonic(), 0))


class Streams:
    """To one peer. Threads may share it."""

    def __init__(self, channel: grpc.Channel, timeout_secs: float, metadata: Metadata) -> None:
        self._method: Any = channel.stream_stream(PATH)
        self._timeout_secs = timeout_secs
        self._metadata = metadata
        # None is room for a stream.
        self._free: list[_Stream | None] = [None] * STREAMS
        self._demand = Demand(timeout_secs)

    def call(self, path: str, request: bytes) -> bytes | None:
        """The encoded response, or None if nothing was done. Raises the peer's Fault, or an RpcError."""
        if not self._demand.is_worth_a_stream(request):
            return None
        try:
            stream = self._free.pop()
        except IndexError:
            return None
        reply = None
        try:
            if not (stream and stream.is_usable):
                stream = _Stream(self._method, self._timeout_secs, self._metadata)
            reply = stream.call(CallRequest(method=path, request=request).SerializeToString())
        except grpc.RpcError as error:
            if not was_refused(error):
                raise
            self._demand.pause()
        finally:
            # A stream that still owes a reply would give it to the next caller.
            self._free.append(None if reply is None else stream)
        return None if reply is None else response_in(reply)


def response_in(reply: bytes) -> bytes:
    answer = CallResponse.FromString(reply)
    if answer.HasField("fault"):
        raise Fault.from_message(answer.fault)
    return answer.response
