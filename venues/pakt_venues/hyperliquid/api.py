"""Hyperliquid's two endpoints."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault
from pakt_venues.http import HttpClient, NotSent, Reply, TransportError, decode_json
from pakt_venues.hyperliquid.fields import BadReply

T = TypeVar("T")
# Takes an /info request and returns the decoded reply. Any exception means that there is none.
Transport = Callable[[dict[str, Any]], Any]

_FIRST_PAUSE_MS = 2_000
_LONGEST_PAUSE_MS = 60_000


class Declined(TransportError):
    """A 4xx status: the venue did not act on the request."""


class Api:
    """`url` is the API's base, with or without /info. It never pauses after a 429, since an exit cannot wait."""

    def __init__(self, url: str, timeout_secs: float) -> None:
        self._http = HttpClient(url, "Hyperliquid", timeout_secs)
        self._base = (self._http.url.path or "").rstrip("/").removesuffix("/info")
        self.url = self._http.url._replace(path=self._base + "/info").url
        scheme = "wss" if self._http.url.scheme == "https" else "ws"
        self.websocket_url = self._http.url._replace(scheme=scheme, path=self._base + "/ws").url

    def info(self, request: dict[str, Any]) -> Any:
        return _decoded(self._post("/info", request))

    def exchange(self, request: dict[str, Any]) -> Any:
        return _decoded(self._post("/exchange", request))

    def close(self) -> None:
        self._http.close()

    def _post(self, endpoint: str, request: dict[str, Any]) -> Reply:
        target = self._http.url._replace(path=self._base + endpoint).request_uri
        return self._http.request("POST", target, json.dumps(request).encode())


class HttpTransport(Api):
    """A `Transport` for readers that can wait: after a 429 it stops asking, for longer each time."""

    def __init__(self, url: str, *, timeout_secs: float = 3, clock: Clock = wall_clock_ms) -> None:
        super().__init__(url, timeout_secs)
        self._clock = clock
        self._pause_ms = 0
        self._paused_until_ms = 0

    def __call__(self, request: dict[str, Any]) -> Any:
        paused_ms = self._paused_until_ms - self._clock()
        if 0 < paused_ms <= _LONGEST_PAUSE_MS:
            raise NotSent(f"after an HTTP 429, it will not be asked for another {paused_ms} ms")
        reply = self._post("/info", request)
        if reply.status == 429:
            self._pause(reply.headers.get("Retry-After", ""))
        elif reply.status == 200 and self._clock() >= self._paused_until_ms:
            self._pause_ms = 0
        return _decoded(reply)

    def _pause(self, retry_after: str) -> None:
        now = self._clock()
        # Requests that were in flight together count as one refusal.
        if now >= self._paused_until_ms:
            self._pause_ms = min(2 * self._pause_ms or _FIRST_PAUSE_MS, _LONGEST_PAUSE_MS)
        asked_ms = 1000 * int(retry_after[:6]) if retry_after.isdecimal() else 0
        self._paused_until_ms = now + min(max(self._pause_ms, asked_ms), _LONGEST_PAUSE_MS)


def read(transport: Transport, request: dict[str, Any], parse: Callable[[Any], T]) -> T:
    try:
        return parse(transport(request))
    except (TransportError, BadReply) as error:
        raise Fault(Code.UNAVAILABLE, f"cannot read Hyperliquid's {request['type']}: {error}") from None


def _decoded(reply: Reply) -> Any:
    if reply.status != 200:
        # A proxy may answer 408 after passing the request on.
        declined = 400 <= reply.status < 500 and reply.status != 408
        raise (Declined if declined else TransportError)(f"HTTP {reply.status}")
    return decode_json(reply.body)
