"""Listening, on an event loop in a thread of its own."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import NamedTuple

from aiohttp import web
from anyio.from_thread import start_blocking_portal

from pakt_api import cors, errors, openapi
from pakt_api.handlers import Answer, Handlers
from pakt_api.settings import Settings
from pakt_api.upstream import GuardedHost, Upstream
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault
from pakt_proto.rpc.addresses import is_loopback, split
from pakt_service import tls

_GRACE_SECS = 25
_IDLE_SECS = 120


class Running(NamedTuple):
    url: str
    address: str

    def summary(self) -> dict[str, str]:
        return self._asdict()


@contextmanager
def serve(settings: Settings, clock: Clock = wall_clock_ms) -> Iterator[Running]:
    with (
        start_blocking_portal() as loop,
        loop.wrap_async_context_manager(_serving(settings, clock)) as running,
    ):
        yield running


@asynccontextmanager
async def _serving(settings: Settings, clock: Clock) -> AsyncIterator[Running]:
    context = tls.https_context(settings.listen, settings.tls_certificate, settings.tls_key)
    async with AsyncExitStack() as opened:
        host = (Upstream if is_loopback(settings.listen) else GuardedHost)("host", settings.host)
        opened.push_async_callback(host.close)
        witness = Upstream("witness", settings.witness)
        opened.push_async_callback(witness.close)
        handlers = Handlers(host, witness, settings.venue, clock)
        opened.callback(handlers.close)
        runner = web.AppRunner(
            _application(handlers, settings),
            access_log=None,
            # A caller who hangs up on a long poll frees its place at the host.
            handler_cancellation=True,
            auto_decompress=False,
            keepalive_timeout=_IDLE_SECS,
            shutdown_timeout=_GRACE_SECS,
        )
        await runner.setup()
        opened.push_async_callback(runner.cleanup)
        name, port = split(settings.listen)
        try:
            await web.TCPSite(runner, name.strip("[]"), port, ssl_context=context, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise Fault(Code.UNAVAILABLE, f"cannot listen on {settings.listen}: {cause}") from None
        address = f"{name}:{runner.addresses[0][1]}"
        yield Running(f"{'https' if context else 'http'}://{address}", address)


def _application(handlers: Handlers, settings: Settings) -> web.Application:
    application = web.Application(middlewares=[cors.only_from(settings.cors_origins), errors.as_faults])
    for path, answer in handlers.by_path().items():
        application.router.add_post(path, partial(_respond, answer))
    application.router.add_get("/openapi.json", partial(_respond, partial(_constant, openapi.encoded())))
    application.router.add_get("/health", partial(_respond, partial(_constant, b'{"status": "serving"}')))
    return application


async def _respond(answer: Answer, request: web.Request) -> web.Response:
    return web.Response(body=await answer(request), content_type="application/json")


async def _constant(body: bytes, _: web.Request) -> bytes:
    return body
