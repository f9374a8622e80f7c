"""A node is believed only while it shows that it follows the right network."""

import logging
from typing import Any

from pakt_proto.clock import Clock
from pakt_venues.http import TransportError
from pakt_venues.hyperliquid.api import Transport

_log = logging.getLogger(__name__)
_RECHECK_MS = 60_000


class CheckedNode:
    """No other reply names its network, and one of the wrong network shows every account as flat."""

    def __init__(self, node: Transport, clock: Clock, *, is_mainnet: bool) -> None:
        self._node, self._clock, self._is_mainnet = node, clock, is_mainnet
        self._checked_ms: int | None = None

    def __call__(self, request: dict[str, Any]) -> Any:
        try:
            if self._checked_ms is None or not 0 <= self._clock() - self._checked_ms < _RECHECK_MS:
                self._require_network()
            return self._node(request)
        except Exception:
            # Another node may answer at that address next.
            self._checked_ms = None
            raise

    def _require_network(self) -> None:
        first = self._node({"type": "meta"})["universe"][0]["name"]
        if (first == "BTC") != self._is_mainnet:
            problem = (
                f"the node is not on {'mainnet' if self._is_mainnet else 'testnet'}: its asset 0 is {first!r}"
            )
            _log.error("%s", problem)
            raise TransportError(problem)
        self._checked_ms = self._clock()
