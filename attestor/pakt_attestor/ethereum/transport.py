"""JSON over HTTP, to the node and to Gateway."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from pakt_attestor.evidence import unavailable
from pakt_proto.faults import Code, Fault
from pakt_venues.http import HttpClient, TransportError, decode_json

_NODE_TIMEOUT_SECS = 3.5
_MAX_REPLY_BYTES = 1024 * 1024

# From a request's method, target and body to its reply's status and body.
Exchange = Callable[[str, str, bytes], tuple[int, bytes]]


class Rejected(Fault):
    def __init__(self, peer: str, status: int, body: bytes) -> None:
        super().__init__(Code.EVIDENCE_UNAVAILABLE, f"{peer} answered HTTP {status}")
        self.status, self.body = status, body


class JsonEndpoint:
    """Faults name the peer and never the URL, which may carry a secret."""

    def __init__(self, url: str | Exchange, peer: str, timeout_secs: float = _NODE_TIMEOUT_SECS) -> None:
        self._peer, self._target, self._http = peer, "/", None
        if isinstance(url, str):
            self._http = http = HttpClient(url, peer, timeout_secs, max_bytes=_MAX_REPLY_BYTES)
            self._target = http.url.request_uri
            self._exchange: Exchange = lambda method, target, body: http.request(method, target, body)[:2]
        else:
            self._exchange = url

    def get(self, path: str, fields: dict[str, str]) -> Any:
        return self._ask("GET", f"{self._target.rstrip('/')}{path}?{urlencode(fields)}", b"")

    def post(self, path: str, document: Any) -> Any:
        target = self._target.rstrip("/") + path if path else self._target
        return self._ask("POST", target, json.dumps(document).encode())

    def close(self) -> None:
        if self._http:
            self._http.close()

    def _ask(self, method: str, target: str, body: bytes) -> Any:
        try:
            status, reply = self._exchange(method, target, body)
            if status not in (200, 201):
                raise Rejected(self._peer, status, reply)
            return decode_json(reply)
        except (TransportError, OSError) as error:
            raise unavailable(f"cannot read {self._peer}: {error}") from None
