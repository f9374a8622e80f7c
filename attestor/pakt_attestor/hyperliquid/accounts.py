"""What is known of one account: its facts, and the evidence last assembled from them."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from pakt_attestor.hyperliquid.facts import Fact, Gate
from pakt_attestor.hyperliquid.holdings import Holdings
from pakt_proto.v1.hyperliquid_pb2 import (
    TRIGGER_STOP_MARKET,
    AccountQuery,
    HyperliquidAccount,
    HyperliquidFreshness,
)

_MAX_DOCUMENTS = 4


class Document(NamedTuple):
    """Evidence as it was assembled for a query."""

    query: AccountQuery
    facts: HyperliquidAccount
    made_ms: int
    lapses_ms: int

    def meets(self, bounds: HyperliquidFreshness) -> bool:
        facts, settings_ms = self.facts, bounds.settings_ms
        return (
            facts.positions_time_ms >= bounds.positions_ms
            and facts.orders_time_ms >= bounds.orders_ms
            and facts.mode_time_ms >= bounds.mode_ms
            and facts.fees_time_ms >= bounds.fees_ms
            and not (bounds.positions_after_orders and facts.positions_time_ms < facts.orders_read_by_ms)
            and not (bounds.steady_stops and has_outdated_stops(facts))
            and all(setting.time_ms >= settings_ms.get(setting.asset, 0) for setting in facts.settings)
        )


class Account:
    """Only the reader inside the gate changes it. Anyone may look at `documents`."""

    __slots__ = ("documents", "facts", "gate", "holdings", "refresh_due_ms")

    def __init__(self) -> None:
        self.gate = Gate()
        self.facts: dict[Hashable, Fact[Any]] = {}
        self.holdings: Fact[Holdings] | None = None
        self.documents: tuple[Document, ...] = ()
        # When a refresh that the budget put off was promised for; zero if none was.
        self.refresh_due_ms = 0

    def document(self, query: AccountQuery, bounds: HyperliquidFreshness, now_ms: int) -> Document | None:
        for document in self.documents:
            if document.made_ms <= now_ms < document.lapses_ms and document.query == query:
                return document if document.meets(bounds) else None
        return None

    def publish(self, document: Document) -> None:
        """Documents with other positions go, so that no query is answered with what has been superseded."""
        time_ms = document.facts.positions_time_ms
        others = [
            other
            for other in self.documents
            if other.query != document.query and other.facts.positions_time_ms == time_ms
        ]
        self.documents = (document, *others)[:_MAX_DOCUMENTS]


def has_outdated_stops(facts: HyperliquidAccount) -> bool:
    stopped = {order.asset for order in facts.orders if order.trigger == TRIGGER_STOP_MARKET}
    return any(position.asset in stopped and not position.steady for position in facts.positions)
