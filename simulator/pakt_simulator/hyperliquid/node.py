"""A node of the simulated venue, as run with `--serve-info`: no rate limit, and only some requests."""

from collections import Counter
from typing import Any

from pakt_simulator.hyperliquid.errors import VenueHttpError, undecodable
from pakt_simulator.hyperliquid.values import Json
from pakt_simulator.hyperliquid.venue import Venue

LISTED_TYPES = frozenset(
    {
        "meta",
        "spotMeta",
        "perpDexs",
        "clearinghouseState",
        "spotClearinghouseState",
        "frontendOpenOrders",
        "openOrders",
        "activeAssetData",
        "userFees",
        "userRole",
        "extraAgents",
        "subAccounts",
        "exchangeStatus",
    }
)


class Node:
    """Add to `serves` for a newer node. `latency_ms` is the round trip over HTTP."""

    def __init__(self, venue: Venue) -> None:
        self.serves = set(LISTED_TYPES)
        self.latency_ms = 0
        self.is_down = False
        self.requests: Counter[str] = Counter()
        self._venue = self._view = venue

    def info(self, request: Json) -> Any:
        kind = request.get("type") if isinstance(request, dict) else None
        if self.is_down:
            raise VenueHttpError(500, "simulated outage of the node")
        if not isinstance(kind, str) or kind not in self.serves:
            raise undecodable(ValueError(f"a node does not serve {kind!r}"))
        self.requests[kind] += 1
        return self._view.unmetered_info(request)

    def stall(self) -> None:
        """Goes on answering with the state and the time of this moment, as a node that gets no blocks does."""
        view, now_ms = self._venue.copy(), self._venue.clock_ms()
        view.clock_ms = lambda: now_ms
        self._view = view

    def catch_up(self) -> None:
        self._view = self._venue
