"""JSON over HTTP, to the node and to Gateway."""

import json
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

import urllib3
from pydantic_core import from_json
from urllib3.exceptions import HTTPError

from pakt_attestor.evidence import unavailable
from pakt_attestor.urls import trusted_url
from pakt_proto.faults import Code, Fault

_TIMEOUT_SECS = 3.5
_MAX_REPLY_BYTES = 1024 * 1024

# From a request's method, target and body to its reply's status and body.
Exchange = Callable[[str, str, bytes], tuple[int, bytes]]


class Rejected(Fault):
    def __init__(self, peer: str, status: int, body: bytes) -> None:
        super().__init__(Code.EVIDENCE_UNAVAILABLE, f"{peer} answered HTTP {status}")
        self.status, self.body = status, body


class JsonEndpoint:
    """Faults name the peer and never the URL, which may carry a secret."""

    def __init__(self, url: str | Exchange, peer: str) -> None:
        self._peer, self._target, self._pool = peer, "/", None
        self._exchange = self._over_http if isinstance(url, str) else url
        if not isinstance(url, str):
            return
        self._target = trusted_url(url, peer).request_uri
        self._pool = urllib3.connection_from_url(
            url, maxsize=32, retries=False, timeout=urllib3.Timeout(total=_TIMEOUT_SECS)
        )

    def get(self, path: str, fields: dict[str, str]) -> Any:
        return self._ask("GET", f"{self._target.rstrip('/')}{path}?{urlencode(fields)}", b"")

    def post(self, path: str, document: Any) -> Any:
        target = self._target.rstrip("/") + path if path else self._target
        return self._ask("POST", target, json.dumps(document).encode())

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _ask(self, method: str, target: str, body: bytes) -> Any:
        try:
            status, reply = self._exchange(method, target, body)
        except (HTTPError, OSError) as error:
            raise unavailable(f"{self._peer} did not answer ({type(error).__name__})") from None
        if status not in (200, 201):
            raise Rejected(self._peer, status, reply)
        try:
            return from_json(reply)
        except ValueError:
            raise unavailable(f"the reply of {self._peer} is not JSON") from None

    def _over_http(self, method: str, target: str, body: bytes) -> tuple[int, bytes]:
        assert self._pool
        deadline = time.monotonic() + _TIMEOUT_SECS
        response = self._pool.urlopen(
            method,
            target,
            body=body or None,
            headers={"Content-Type": "application/json"},
            redirect=False,
            preload_content=False,
            decode_content=False,
        )
        reply = bytearray()
        try:
            while piece := response.read1(1 << 16):
                reply += piece
                if len(reply) > _MAX_REPLY_BYTES or time.monotonic() > deadline:
                    raise unavailable(f"the reply of {self._peer} is too long or too slow")
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()
        return response.status, bytes(reply)
