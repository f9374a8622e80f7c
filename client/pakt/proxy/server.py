"""The HTTP server: /exchange, /info and /ws, for programs on this computer and for no web page."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from aiohttp import ClientError, ClientSession, ClientTimeout, DummyCookieJar, WSCloseCode, web
from aiohttp.typedefs import Handler

from pakt.account import Account
from pakt.proxy.aliases import Alias
from pakt.proxy.exchange import VENUE_TIMEOUT_SECS, Exchange
from pakt.proxy.websocket import Relay
from pakt_proto.faults import Fault, invalid
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_proto.nesting import load_json

_HOSTS = ("127.0.0.1", "localhost")
_JSON = {"Content-Type": "application/json"}
# Above the listing of every dex on testnet.
_MAX_MESSAGE_BYTES = 32 << 20


@asynccontextmanager
async def serving(account: Account, port: int = 0) -> AsyncIterator["Server"]:
    async with AsyncExitStack() as opened:
        exchange = Exchange(account)
        opened.push_async_callback(exchange.close)
        session = ClientSession(timeout=ClientTimeout(VENUE_TIMEOUT_SECS), cookie_jar=DummyCookieJar())
        server = Server(exchange, await opened.enter_async_context(session))
        runner = web.AppRunner(server.application, access_log=None)
        await runner.setup()
        opened.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, _HOSTS[0], port).start()
        except OSError as error:
            raise invalid(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
        server.url = f"http://{_HOSTS[0]}:{runner.addresses[0][1]}"
        yield server


class Server:
    def __init__(self, exchange: Exchange, session: ClientSession) -> None:
        self.exchange, self._session = exchange, session
        self.url = ""
        self._alias = Alias(exchange.proposer, exchange.user)
        self._sockets: set[web.WebSocketResponse] = set()
        self.application = web.Application(middlewares=[_refuse_web_pages], client_max_size=MAX_REQUEST_BYTES)
        self.application.add_routes(
            [
                web.post("/exchange", self._exchange),
                web.post("/info", self._info),
                web.get("/ws", self._websocket),
            ]
        )
        self.application.on_shutdown.append(self._close_sockets)

    async def _exchange(self, request: web.Request) -> web.Response:
        try:
            return web.json_response(await self.exchange.reply_to(await _document(request)))
        except Fault as fault:
            # Not JSON, in which clients would look for a verdict on the order.
            wait = {"Retry-After": str(-(-fault.retry_after_ms // 1000))} if fault.retry_after_ms else {}
            return web.Response(status=503, text=str(fault), headers=wait)

    async def _info(self, request: web.Request) -> web.Response:
        query = json.dumps(self._alias.for_account(await _document(request))).encode()
        try:
            async with self._session.post(
                self.exchange.api.url, data=query, headers=_JSON, allow_redirects=False
            ) as reply:
                headers = {
                    name: reply.headers[name]
                    for name in ("Content-Type", "Retry-After")
                    if name in reply.headers
                }
                return web.Response(status=reply.status, body=await reply.read(), headers=headers)
        except (ClientError, TimeoutError) as error:
            # Its text may hold the URL, and that a secret.
            return web.Response(status=502, text=f"cannot reach Hyperliquid ({type(error).__name__})")

    async def _websocket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=MAX_REQUEST_BYTES, compress=False)
        await socket.prepare(request)
        path, mark, query = self.exchange.api.url.partition("?")
        url = path.removesuffix("/info") + "/ws" + mark + query
        self._sockets.add(socket)
        try:
            dial = partial(self._session.ws_connect, url, max_msg_size=_MAX_MESSAGE_BYTES)
            await Relay(socket, dial, self.exchange).serve()
        finally:
            self._sockets.discard(socket)
        return socket

    async def _close_sockets(self, _: web.Application) -> None:
        for socket in list(self._sockets):
            await socket.close(code=WSCloseCode.GOING_AWAY)


@web.middleware
async def _refuse_web_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A browser names the page's origin, or a rebound host. The official SDK's websocket names this server."""
    own_origin = f"http://{request.host}"
    if (
        request.host.partition(":")[0] not in _HOSTS
        or request.headers.get("Origin", own_origin) != own_origin
    ):
        raise web.HTTPForbidden(text="pakt proxy serves programs on this computer, and no web page")
    return await handler(request)


async def _document(request: web.Request) -> Any:
    try:
        return load_json(await request.read())
    except ValueError as error:
        raise web.HTTPUnprocessableEntity(text=f"Failed to parse the request body as JSON: {error}") from None
