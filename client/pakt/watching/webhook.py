"""Findings as JSON posts. One that is not delivered is kept, and sent again before any newer one."""

import html
import json
from collections import deque
from collections.abc import Iterable
from typing import Any

from pakt_venues.http import HttpClient, TransportError

_TIMEOUT_SECS = 10
_MAX_WAITING = 1000


class Webhook:
    def __init__(self, url: str) -> None:
        self._http = HttpClient(url, "the webhook", _TIMEOUT_SECS)
        self._waiting: deque[dict[str, Any]] = deque(maxlen=_MAX_WAITING)

    def deliver(self, reports: Iterable[dict[str, Any]]) -> str | None:
        """Says why some still wait, and never quotes the URL, which is often a secret."""
        self._waiting.extend(reports)
        while self._waiting:
            try:
                reply = self._http.request("POST", self._http.url.request_uri, _body(self._waiting[0]))
            except TransportError as error:
                return str(error)
            if not 200 <= reply.status < 300:
                return f"HTTP {reply.status}"
            self._waiting.popleft()
        return None

    def close(self) -> None:
        self._http.close()


def _body(report: dict[str, Any]) -> bytes:
    """Chat services show `text`, and read these three characters in it as markup."""
    text = f"Pakt {report['label']}: {report['message']}"
    return json.dumps(report | {"text": html.escape(text, quote=False)}).encode()
