"""The page's HTTP: loopback only, one origin, static files and JSON posts."""

import json
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from pakt.inputs import parse_json
from pakt.page.wording import problem_of
from pakt_proto.faults import Code, Fault, invalid

# Takes the call's name, the bearer's secret and the decoded body.
Api = Callable[[str, str, Any], dict[str, Any]]

_SCRIPTS = ("page", "wallet", "dom", "request", "overview", "holdings", "limits", "chart", "history")
_STATIC = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    " img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STATUSES = {
    Code.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    Code.PERMISSION_DENIED: HTTPStatus.FORBIDDEN,
    Code.NOT_FOUND: HTTPStatus.NOT_FOUND,
}
_MAX_BODY_BYTES = 4096


class Server(ThreadingHTTPServer):
    request_queue_size = 32

    def __init__(self, api: Api, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise invalid(f"cannot serve the page on port {port}: {error.strerror}") from None
        self.api = api
        self.authority = f"127.0.0.1:{self.server_address[1]}"
        self.origin = f"http://{self.authority}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A browser that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        self._answer(self._static)

    def do_POST(self) -> None:
        self._answer(self._call)

    def log_message(self, *_: Any, **__: Any) -> None:
        """The terminal belongs to the command."""

    def _answer(self, respond: Callable[[], tuple[str, bytes]]) -> None:
        status = HTTPStatus.OK
        try:
            # Another name that resolves to loopback is another site.
            if self.headers.get_all("Host") != [self.server.authority]:
                raise Fault(Code.PERMISSION_DENIED, f"the page is served only as {self.server.origin}")
            kind, body = respond()
        except Exception as error:
            code = error.code if isinstance(error, Fault) else Code.INTERNAL
            status = _STATUSES.get(code, HTTPStatus.BAD_REQUEST)
            kind, body = "application/json", json.dumps({"error": problem_of(error)}).encode()
        self.send_response(status)
        headers = _HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _static(self) -> tuple[str, bytes]:
        if self.path not in _STATIC:
            raise Fault(Code.NOT_FOUND, "no such page")
        name, kind = _STATIC[self.path]
        return kind, (files("pakt.page") / "static" / name).read_bytes()

    def _call(self) -> tuple[str, bytes]:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > _MAX_BODY_BYTES:
            raise invalid(f"the body must have a length of at most {_MAX_BODY_BYTES} bytes")
        body = self.rfile.read(int(length))
        if self.headers.get_all("Origin") != [self.server.origin]:
            raise Fault(Code.PERMISSION_DENIED, "the request comes from another site")
        secret = self.headers.get("Authorization", "").removeprefix("Bearer ")
        reply = self.server.api(self.path.removeprefix("/api/"), secret, parse_json(body, "the body"))
        return "application/json", json.dumps(reply).encode()
