"""Answering each route. An exit is small, so it is converted here and forwarded without waiting in any lane."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial

from aiohttp import web
from google.protobuf.descriptor import MethodDescriptor

from pakt_api import drafting, messages, preparing, routes
from pakt_api.errors import BadRequest
from pakt_api.lanes import Lane
from pakt_api.upstream import Upstream
from pakt_api.worker import Worker
from pakt_proto.clock import Clock
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_service.guard import CALLS_PER_SOURCE

# Room for the host's largest request in base64.
MAX_BODY_BYTES = 2 * MAX_REQUEST_BYTES
# Anything larger is converted by a worker.
_SMALL_BODY_BYTES, _SMALL_REPLY_BYTES = 8 * 1024, 32 * 1024
_UPLOAD_SECS = 20
_DRAFTING_NICENESS = 15

Answer = Callable[[web.Request], Awaitable[bytes]]


class Handlers:
    def __init__(self, host: Upstream, witness: Upstream, venue: drafting.Venue | None, clock: Clock) -> None:
        self._host, self._witness, self._venue, self._clock = host, witness, venue, clock
        self._drafter, self._converter = Worker(_DRAFTING_NICENESS), Worker()
        self._drafts = Lane("drafts and lookups", total=32, each=16, at_once=1)
        self._uploads = Lane("large requests", total=128, each=64, at_once=128)
        # Upstream, all callers without a credential are one source, with few calls under way. So each such RPC
        # has a lane of its own, and together they stay under that limit: none can take the room of a disable.
        self._public = {
            name: Lane(f"{name} calls", total=4096, each=256, at_once=CALLS_PER_SOURCE // 4)
            for name in ("GetAttestation", "DisablePakt", "GetStatus", "DisableAccount")
        }

    def by_path(self) -> dict[str, Answer]:
        return {
            **{path: partial(self._forward, self._host, rpc) for path, rpc in routes.HOST.items()},
            **{path: partial(self._forward, self._witness, rpc) for path, rpc in routes.WITNESS.items()},
            **{path: partial(self._prepare, rpc.name) for path, rpc in routes.PREPARATION.items()},
            **{path: partial(self._draft, name) for path, name in routes.DRAFTING.items()},
        }

    def close(self) -> None:
        self._drafter.close()
        self._converter.close()

    async def _forward(self, upstream: Upstream, rpc: MethodDescriptor, request: web.Request) -> bytes:
        encoded = await self._converted(request, partial(messages.json_to_wire, rpc.input_type.full_name))
        lane = self._public.get(rpc.name)
        async with lane.turn(request.remote) if lane else nullcontext():
            reply = await upstream.call(rpc, encoded, request.headers.get("Authorization", ""))
        if len(reply) <= _SMALL_REPLY_BYTES:
            return messages.wire_to_json(rpc.output_type.full_name, reply)
        return await self._converter.run(messages.wire_to_json, rpc.output_type.full_name, reply)

    async def _prepare(self, name: str, request: web.Request) -> bytes:
        answer = partial(preparing.answer, name, self._clock())
        # Decoding a Pakt is as slow as drafting one.
        if name == "PrepareActivation":
            return await self._drafted(request, answer)
        return await self._converted(request, answer)

    async def _draft(self, name: str, request: web.Request) -> bytes:
        return await self._drafted(request, partial(drafting.answer, name, self._venue))

    async def _drafted(self, request: web.Request, answer: Callable[[bytes], bytes]) -> bytes:
        async with self._body(request) as body, self._drafts.turn(request.remote):
            return await self._drafter.run(answer, body)

    async def _converted(self, request: web.Request, convert: Callable[[bytes], bytes]) -> bytes:
        async with self._body(request) as body:
            if len(body) <= _SMALL_BODY_BYTES:
                return convert(body)
            return await self._converter.run(convert, body)

    @asynccontextmanager
    async def _body(self, request: web.Request) -> AsyncIterator[bytes]:
        """A large one holds its place in a lane for as long as it is in memory."""
        if request.content_type != "application/json":
            raise BadRequest(415, "the Content-Type must be application/json")
        too_large = f"the body is over the limit of {MAX_BODY_BYTES} bytes"
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise BadRequest(413, too_large)
        body = await _read(request, _SMALL_BODY_BYTES + 1)
        if len(body) <= _SMALL_BODY_BYTES:
            yield body
            return
        async with self._uploads.turn(request.remote):
            body += await _read(request, MAX_BODY_BYTES + 1 - len(body))
            if len(body) > MAX_BODY_BYTES:
                raise BadRequest(413, too_large)
            yield body


async def _read(request: web.Request, at_most: int) -> bytes:
    try:
        async with asyncio.timeout(_UPLOAD_SECS):
            return await request.content.readexactly(at_most)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    except web.RequestPayloadError:
        raise BadRequest(400, "the body is not well-formed HTTP") from None
    except TimeoutError:
        raise BadRequest(408, f"the body did not arrive within {_UPLOAD_SECS} s") from None
