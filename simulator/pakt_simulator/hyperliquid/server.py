"""The simulated venue over HTTP and websocket, on loopback only."""

import asyncio
import json
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self

from aiohttp import web
from pydantic_core import from_json

from pakt_simulator.handler import MAX_BODY_BYTES
from pakt_simulator.hyperliquid.control import serve_control
from pakt_simulator.hyperliquid.errors import VenueHang, VenueHttpError
from pakt_simulator.hyperliquid.node import Node
from pakt_simulator.hyperliquid.venue import Venue
from pakt_simulator.hyperliquid.websocket import Connection

_CONCURRENT_REQUESTS = 512


class VenueServer:
    """Binds its port at once, and answers from `start()` on.

    If `state_file` exists, its contents replace the venue's accounts and marks.
    """

    def __init__(self, venue: Venue, port: int = 0, state_file: Path | None = None) -> None:
        self.venue = venue
        self._persistent = state_file is not None
        self._listener = socket.create_server(("127.0.0.1", port), backlog=_CONCURRENT_REQUESTS)
        if state_file is not None:
            try:
                venue.persist(state_file)
            except (OSError, ValueError):
                self._listener.close()
                raise
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.node = Node(venue)
        self.node_url = self.url + "/node"
        self.routes: dict[str, Callable[[Any], Any]] = {
            "/info": venue.info,
            "/exchange": venue.exchange,
            "/node/info": self.node.info,
            "/control": partial(serve_control, venue),
        }
        # A route may block: a sandbox's control waits for services that call this venue in turn.
        self._workers = ThreadPoolExecutor(_CONCURRENT_REQUESTS, "venue")
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def start(self) -> Self:
        if not self._thread.is_alive():
            self._thread.start()
        return self

    def stop(self) -> None:
        if self._thread.is_alive():
            self._stopping.set_result(None)
            self._thread.join()
        self._listener.close()
        self._workers.shutdown(wait=False, cancel_futures=True)
        if self._persistent:
            self.venue.persist(None)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def _serve(self) -> None:
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, self._listener, backlog=_CONCURRENT_REQUESTS).start()
        await asyncio.wrap_future(self._stopping)
        await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            self._refuse_web_pages(request)
            if request.path == "/ws":
                return await self._websocket(request)
            body = json.dumps(await self._answer(request), separators=(",", ":"))
            return web.Response(body=body.encode(), content_type="application/json")
        except VenueHttpError as error:
            return web.Response(status=error.status, text=str(error).encode(errors="replace").decode())
        except VenueHang:
            return await asyncio.Future()  # until the client gives up or the server stops

    def _refuse_web_pages(self, request: web.BaseRequest) -> None:
        # Browsers send an origin even from a site that has pointed its own name at loopback. The official
        # SDK's websocket sends the venue's own, which no page has, since the venue serves none.
        if request.headers.get("Origin") not in (None, self.url, f"http://localhost:{self.port}"):
            raise VenueHttpError(403, "Web pages may not call the simulated venue")

    async def _answer(self, request: web.BaseRequest) -> Any:
        if request.path not in self.routes:
            raise VenueHttpError(404, "Not found")
        if request.method != "POST":
            raise VenueHttpError(405, "Expected a POST")
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise VenueHttpError(413, "Expected a body of at most 1 MiB")
        # As on the venue.
        if request.content_type != "application/json":
            raise VenueHttpError(415, "Expected request with `Content-Type: application/json`")
        try:
            body = from_json(await request.read())
        except ValueError:
            raise VenueHttpError(400, "Failed to parse the request body as JSON") from None
        one_way_secs = self._latency_ms(request.path) / 2000
        await asyncio.sleep(one_way_secs)
        answered = asyncio.wrap_future(self._workers.submit(self.routes[request.path], body))
        await asyncio.wait([answered])
        await asyncio.sleep(one_way_secs)
        return answered.result()

    def _latency_ms(self, path: str) -> int:
        if path == "/node/info":
            return self.node.latency_ms
        return self.venue.latency_ms() if path in ("/info", "/exchange") else 0

    async def _websocket(self, request: web.BaseRequest) -> web.WebSocketResponse:
        if self.venue.websocket_down():
            raise VenueHttpError(500, "simulated outage")
        response = web.WebSocketResponse(max_msg_size=MAX_BODY_BYTES, compress=False)
        await response.prepare(request)
        await Connection(self.venue, response).serve()
        return response
