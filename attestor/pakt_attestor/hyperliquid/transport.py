"""POST /info over HTTP."""

import json
import time
from collections.abc import Callable
from typing import Any

import urllib3
from pydantic_core import from_json
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError

from pakt_attestor.urls import trusted_url
from pakt_proto.clock import Clock, wall_clock_ms

# Takes an /info request and returns the decoded reply. Any exception means that there is none.
Transport = Callable[[dict[str, Any]], Any]

_MAX_REPLY_BYTES = 4 * 1024 * 1024
_CONNECTIONS = 64
_FIRST_PAUSE_MS = 2_000
_LONGEST_PAUSE_MS = 60_000


class TransportError(Exception):
    """Its text never holds the URL, which may carry a secret."""


class NotSent(TransportError):
    """The request never reached the venue, so it cost no weight."""


class HttpTransport:
    """`url` is the API's base, with or without /info."""

    def __init__(self, url: str, *, timeout_secs: float = 3, clock: Clock = wall_clock_ms) -> None:
        parts = trusted_url(url, "Hyperliquid")
        parts = parts._replace(path=(parts.path or "").rstrip("/").removesuffix("/info") + "/info")
        self.url = parts.url
        self._target = parts.request_uri
        self._pool = urllib3.connection_from_url(
            self.url, maxsize=_CONNECTIONS, retries=False, timeout=urllib3.Timeout(total=timeout_secs)
        )
        self._timeout_secs = timeout_secs
        self._clock = clock
        self._pause_ms = 0
        self._paused_until_ms = 0

    def __call__(self, request: dict[str, Any]) -> Any:
        paused_ms = self._paused_until_ms - self._clock()
        if 0 < paused_ms <= _LONGEST_PAUSE_MS:
            raise NotSent(f"after an HTTP 429, the attestor will not ask for another {paused_ms} ms")
        try:
            body = self._post(json.dumps(request).encode())
        except ConnectTimeoutError:
            raise NotSent("cannot connect") from None
        except (ReadTimeoutError, TimeoutError):
            raise TransportError(f"no reply within {self._timeout_secs:g} s") from None
        except (HTTPError, OSError) as error:
            raise TransportError(f"the connection failed ({type(error).__name__})") from None
        try:
            return from_json(body)
        except ValueError:
            raise TransportError("the reply is not JSON") from None

    def close(self) -> None:
        self._pool.close()

    def _post(self, request: bytes) -> bytearray:
        deadline = time.monotonic() + self._timeout_secs
        response = self._pool.urlopen(
            "POST",
            self._target,
            body=request,
            headers={"Content-Type": "application/json"},
            redirect=False,
            preload_content=False,
            decode_content=False,
        )
        try:
            if response.status == 429:
                self._pause(response.headers.get("Retry-After", ""))
            if response.status != 200:
                raise TransportError(f"HTTP {response.status}")
            body = bytearray()
            # In pieces, because the socket's time-out does not stop a reply that trickles.
            while piece := response.read1(1 << 16):
                body += piece
                if len(body) > _MAX_REPLY_BYTES:
                    raise TransportError(f"the reply is over the limit of {_MAX_REPLY_BYTES} bytes")
                if time.monotonic() > deadline:
                    raise TimeoutError
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()
        if self._clock() >= self._paused_until_ms:
            self._pause_ms = 0
        return body

    def _pause(self, retry_after: str) -> None:
        now = self._clock()
        # Requests that were in flight together count as one refusal.
        if now >= self._paused_until_ms:
            self._pause_ms = min(2 * self._pause_ms or _FIRST_PAUSE_MS, _LONGEST_PAUSE_MS)
        asked_ms = 1000 * int(retry_after[:6]) if retry_after.isdecimal() else 0
        self._paused_until_ms = now + min(max(self._pause_ms, asked_ms), _LONGEST_PAUSE_MS)
