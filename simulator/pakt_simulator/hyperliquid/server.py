"""The simulated venue over HTTP, on loopback only."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Self

from pydantic_core import from_json

from pakt_simulator.handler import MAX_BODY_BYTES, QuietHandler
from pakt_simulator.hyperliquid.control import serve_control
from pakt_simulator.hyperliquid.errors import VenueHang, VenueHttpError
from pakt_simulator.hyperliquid.venue import Venue


class VenueServer:
    """Binds its port at once, and answers from `start()` on.

    If `state_file` exists, its contents replace the venue's accounts and marks.
    """

    def __init__(self, venue: Venue, port: int = 0, state_file: Path | None = None) -> None:
        self.venue = venue
        self._persistent = state_file is not None
        self._listener = _Listener(venue, port)
        self.routes = self._listener.routes
        if state_file is not None:
            try:
                venue.persist(state_file)
            except (OSError, ValueError):
                self._listener.server_close()
                raise
        self.port: int = self._listener.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True)

    def start(self) -> Self:
        if not self._thread.is_alive():
            self._thread.start()
        return self

    def stop(self) -> None:
        if self._thread.is_alive():
            self._listener.shutdown()
            self._thread.join()
        self._listener.server_close()
        for connection in self._listener.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._persistent:
            self.venue.persist(None)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


class _Listener(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, venue: Venue, port: int) -> None:
        self.connections: set[socket.socket] = set()
        self.routes: dict[str, Callable[[Any], Any]] = {
            "/info": venue.info,
            "/exchange": venue.exchange,
            "/control": partial(serve_control, venue),
        }
        super().__init__(("127.0.0.1", port), _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)


class _Handler(QuietHandler):
    server: _Listener

    def do_POST(self) -> None:
        try:
            self._reply(200, "application/json", json.dumps(self._answer(), separators=(",", ":")))
        except VenueHttpError as error:
            self._reply(error.status, "text/plain; charset=utf-8", str(error))
        except VenueHang:
            self.close_connection = True
            self.rfile.read(1)  # until the client gives up or the server stops

    def _answer(self) -> Any:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_BODY_BYTES:
            self.close_connection = True
            raise VenueHttpError(
                413 if length.isdecimal() else 411, "Expected a Content-Length of at most 1 MiB"
            )
        body = self.rfile.read(int(length))
        if self.path not in self.server.routes:
            raise VenueHttpError(404, "Not found")
        # Browsers send it with every POST, even from a site that has pointed its own name at loopback.
        if "Origin" in self.headers:
            raise VenueHttpError(403, "Web pages may not call the simulated venue")
        # As on the venue.
        if self.headers.get_content_type() != "application/json":
            raise VenueHttpError(415, "Expected request with `Content-Type: application/json`")
        try:
            request = from_json(body)
        except ValueError:
            raise VenueHttpError(400, "Failed to parse the request body as JSON") from None
        return self.server.routes[self.path](request)

    def _reply(self, status: int, content_type: str, text: str) -> None:
        body = text.encode(errors="replace")
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
            f"Content-Type: {content_type}\r\n"
            f"Content-Length: {len(body)}\r\n"
            f"Connection: {'close' if self.close_connection else 'keep-alive'}\r\n\r\n"
        )
        self.wfile.write(head.encode() + body)
