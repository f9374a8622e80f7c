"""Forwarding one encoded call to the host or the witness, with the caller's credential and no other."""

import re
import time
from functools import cache, lru_cache, partial

import grpc
from google.protobuf.descriptor import MethodDescriptor

from pakt_api.streams import Streams
from pakt_proto.faults import Code, Fault
from pakt_proto.rpc import services
from pakt_proto.rpc.client import Endpoint
from pakt_proto.rpc.errors import fault_of

_TIMEOUT_SECS = 60
_RECHECK_SECS = 1
# Sent again, each gets the answer that was stored.
_STREAMED = ("ProposeExecution", "SignDigest")
_STREAMING_CREDENTIALS = 16
_BEARER = re.compile(r"[Bb]earer [!-~]{1,512}")


class Upstream:
    def __init__(self, peer: str, endpoint: Endpoint) -> None:
        self._peer = peer
        self._channel = endpoint.channel(grpc.aio)
        self._stub = cache(self._channel.unary_unary)
        self._streams = lru_cache(_STREAMING_CREDENTIALS)(partial(Streams, self._channel, _TIMEOUT_SECS))

    async def call(self, method: MethodDescriptor, request: bytes, authorization: str) -> bytes:
        path = f"/{method.containing_service.full_name}/{method.name}"
        # A malformed credential counts as none, so that it cannot stand in the way of a disable.
        metadata = (("authorization", authorization),) if _BEARER.fullmatch(authorization) else None
        timeout_secs = _TIMEOUT_SECS + services.EXTRA_SECS.get(method.name, 0)
        try:
            reply = await self._streams(metadata).call(path, request) if method.name in _STREAMED else None
            if reply is None:
                reply = await self._stub(path)(request, timeout=timeout_secs, metadata=metadata)
        except grpc.RpcError as error:
            raise fault_of(error, self._peer, Code.UNAVAILABLE) from None
        return reply

    async def close(self) -> None:
        await self._channel.close()


class GuardedHost(Upstream):
    """For an API beyond loopback. A host on loopback may admit everyone, which the API must not publish."""

    _checked_until = 0.0

    async def call(self, method: MethodDescriptor, request: bytes, authorization: str) -> bytes:
        # Not at the start: the API must come up while the host is down, and a host may restart with other settings.
        if time.monotonic() >= self._checked_until:
            await self._require_credentials()
            self._checked_until = time.monotonic() + _RECHECK_SECS
        return await super().call(method, request, authorization)

    async def _require_credentials(self) -> None:
        try:
            await super().call(services.PAKT.methods_by_name["GetActivationToken"], b"", "")
        except Fault as fault:
            if fault.code == Code.UNAUTHENTICATED:
                return
            if fault.code != Code.INVALID_REQUEST:
                raise
        raise Fault(Code.UNAVAILABLE, "beyond loopback, the API serves only a host that has an access_file")
