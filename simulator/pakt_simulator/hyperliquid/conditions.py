"""The conditions that a test sets, and the request meter. Neither outlives the process."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from pakt_simulator.hyperliquid.errors import VenueHttpError

OutageMode: TypeAlias = Literal["error", "rate_limited", "hang", "nonsense"]
TriggerFill: TypeAlias = Literal["mark", "limit", "tolerance"]

WEIGHT_PER_MINUTE = 1_200
_LIGHT = (
    "clearinghouseState",
    "spotClearinghouseState",
    "orderStatus",
    "allMids",
    "l2Book",
    "exchangeStatus",
)
_INFO_WEIGHTS = dict.fromkeys(_LIGHT, 2) | {"userRole": 60}
_ROWS_PER_WEIGHT = {"candleSnapshot": 60} | dict.fromkeys(
    ("userFills", "userFillsByTime", "userFunding", "fundingHistory", "historicalOrders", "recentTrades"), 20
)


@dataclass
class Conditions:
    fill_fraction: Decimal = Decimal(1)
    fill_at_limit: bool = False
    trigger_fill: TriggerFill = "mark"
    charges_funding: bool = True
    liquidates: bool = True
    queued_fills: tuple[Decimal, ...] = ()
    failing_triggers: int = 0
    lag_ms: int = 0
    latency_ms: int = 0
    stream_delay_ms: int = 0
    stream_silent: bool = False
    outage_types: frozenset[str] = frozenset()
    outage_mode: OutageMode = "error"

    def next_fill_fraction(self) -> Decimal:
        if not self.queued_fills:
            return self.fill_fraction
        fraction, self.queued_fills = self.queued_fills[0], self.queued_fills[1:]
        return fraction

    def outage(self, *names: str) -> OutageMode | None:
        return None if self.outage_types.isdisjoint(("all", *names)) else self.outage_mode


@dataclass
class Meter:
    enforced: bool
    requests: Counter[str] = field(default_factory=Counter)
    weights: Counter[str] = field(default_factory=Counter)
    _minute: deque[tuple[int, int]] = field(default_factory=deque)  # kept only when enforced
    _minute_weight: int = 0

    def copy(self) -> "Meter":
        return replace(
            self, requests=self.requests.copy(), weights=self.weights.copy(), _minute=self._minute.copy()
        )

    def admit(self, kind: str, weight: int, now: int) -> None:
        self.requests[kind] += 1
        while self._minute and self._minute[0][0] <= now - 60_000:
            self._minute_weight -= self._minute.popleft()[1]
        if self.enforced and self._minute_weight + weight > WEIGHT_PER_MINUTE:
            raise VenueHttpError(429, "rate limited")
        self.charge(kind, weight, now)

    def charge(self, kind: str, weight: int, now: int) -> None:
        self.weights[kind] += weight
        if self.enforced:
            self._minute.append((now, weight))
            self._minute_weight += weight


def info_weight(kind: str) -> int:
    return _INFO_WEIGHTS.get(kind, 20)


def reply_weight(kind: str, reply: Any) -> int:
    return len(reply) // _ROWS_PER_WEIGHT[kind] if kind in _ROWS_PER_WEIGHT else 0
