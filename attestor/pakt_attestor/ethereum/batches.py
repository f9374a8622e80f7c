"""JSON-RPC requests, in batches as large as the node takes."""

import time
from typing import Any

from pakt_attestor.ethereum.transport import JsonEndpoint, Rejected

Request = tuple[str, list[Any]]
Reply = dict[str, Any]
# A passing fault can look like a refusal, so the whole batch is tried again after this long.
_REMEMBER_SECS = 600


class Batches:
    """Threads may share it."""

    def __init__(self, endpoint: JsonEndpoint) -> None:
        self._endpoint = endpoint
        self._size = 0
        self._size_until = 0.0

    def ask(self, requests: list[Request]) -> list[Reply]:
        """One reply for each request, in order. It holds a `result` or an `error`, unless the node is faulty."""
        waiting = [
            {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            for number, (method, params) in enumerate(requests)
        ]
        size = self._size if time.monotonic() < self._size_until else len(waiting)
        was_refused = False
        by_id: dict[int, Reply] = {}
        while waiting:
            batch = waiting[:size]
            replies = self._post(batch)
            if replies is None:
                size = len(batch) // 2
                was_refused = True
            else:
                by_id |= {reply["id"]: reply for reply in replies}
                waiting = waiting[size:]
        if was_refused:
            self._size = size
            self._size_until = time.monotonic() + _REMEMBER_SECS
        return [by_id.get(number, {}) for number in range(len(requests))]

    def _post(self, batch: list[dict[str, Any]]) -> list[Reply] | None:
        """None if the batch is too large. A lone request goes bare, for nodes that take no batch at all."""
        if len(batch) == 1:
            return [self._endpoint.post("", batch[0])]
        try:
            replies = self._endpoint.post("", batch)
        except Rejected as rejection:
            if rejection.status in (400, 413) or b"batch" in rejection.body.lower():
                return None
            raise
        # Erigon answers with a bare error, and Geth with a list of one. Some providers repeat it for each request.
        if not isinstance(replies, list) or len(replies) < len(batch):
            return None
        if any("batch" in error_of(reply).lower() for reply in replies):
            return None
        return replies


def error_of(reply: Reply) -> str:
    """The node's own words, or nothing."""
    return str((reply.get("error") or {}).get("message", ""))
