"""The websocket's subscriptions. A feed either repeats a view of the state, or reports each event once."""

import base64
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pakt_simulator.hyperliquid import shapes
from pakt_simulator.hyperliquid.info import Query
from pakt_simulator.hyperliquid.ledger import Order
from pakt_simulator.hyperliquid.values import Json, text


@dataclass
class Subscription:
    request: Json
    seen_id: int | None = None  # the ledger's last id at the last read
    marks: Json = field(default_factory=dict)  # as last sent

    def messages(self, query: Query) -> list[Json]:
        kind = self.request["type"]
        if kind == "fastAssetCtxs":
            return [{"channel": kind, "data": self._changed_marks(query)}]
        if kind in _VIEWS:
            return [{"channel": kind, "data": _VIEWS[kind](query)}]
        if kind not in _EVENTS:
            raise ValueError(f"feed {kind!r} is not simulated")
        channel = "user" if kind == "userEvents" else kind
        messages = [{"channel": channel, "data": data} for data in _EVENTS[kind](query, self.seen_id)]
        self.seen_id = query.state.ledger.last_id
        return messages

    def _changed_marks(self, query: Query) -> str:
        """All of them at first, and then only the changes, compressed."""
        state, sent = query.state, self.marks
        self.marks = {coin: state.mark(asset) for coin, asset in state.markets.by_name.items()}
        changes = {
            coin: {"markPx": text(mark)} for coin, mark in self.marks.items() if mark != sent.get(coin)
        }
        return base64.b64encode(zlib.compress(json.dumps(changes).encode(), wbits=-15)).decode()


# Views


def _bbo(query: Query) -> Json:
    book = query.ask("l2Book")
    best = [side[0] if side else None for side in book["levels"]]
    return {"coin": book["coin"], "time": book["time"], "bbo": best}


def _candle(query: Query) -> Any:
    return query.candles(query.request | {"startTime": query.state.now, "endTime": None})[0]


def _asset_context(query: Query) -> Json:
    asset = query.asset
    return {"coin": asset.name, "ctx": query.ask("metaAndAssetCtxs", dex=asset.dex)[1][asset.slot]}


def _web_data(query: Query) -> Json:
    agent, mode = query.state.live_agents(query.user).get(""), query.ask("userAbstraction")
    user_state = {
        "agentAddress": agent and agent.address,
        "agentValidUntil": agent and agent.valid_until,
        "cumLedger": "0.0",
        "serverTime": query.time,
        "isVault": False,
        "user": query.user,
    }
    if mode != "default":
        user_state["abstraction"] = mode
    dex_states = [{"totalVaultEquity": "0.0"} for _ in query.state.markets.dexes]
    return {"userState": user_state, "perpDexStates": dex_states}


def _of_dex(query: Query, field: str, kind: str) -> Json:
    return {"dex": query.dex.name, "user": query.user, field: query.ask(kind)}


_VIEWS: dict[str, Callable[[Query], Any]] = {
    "allMids": lambda query: (
        {"mids": query.ask("allMids")} | ({"dex": query.dex.name} if query.dex.name else {})
    ),
    "l2Book": lambda query: query.ask("l2Book"),
    "bbo": _bbo,
    "candle": _candle,
    "activeAssetCtx": _asset_context,
    "activeAssetData": lambda query: query.ask("activeAssetData"),
    "allDexsAssetCtxs": lambda query: {
        "ctxs": [[dex, query.ask("metaAndAssetCtxs", dex=dex)[1]] for dex in query.state.markets.dexes]
    },
    "clearinghouseState": lambda query: _of_dex(query, "clearinghouseState", "clearinghouseState"),
    "allDexsClearinghouseState": lambda query: {
        "user": query.user,
        "clearinghouseStates": [
            [dex, query.ask("clearinghouseState", dex=dex)] for dex in query.state.markets.dexes
        ],
    },
    "spotState": lambda query: {"user": query.user, "spotState": query.ask("spotClearinghouseState")},
    "openOrders": lambda query: _of_dex(query, "orders", "frontendOpenOrders"),
    "webData3": _web_data,
}


# Events. `seen_id` is None on the first read, to which some feeds answer with a snapshot of the past.


def _user_fills(query: Query, seen_id: int | None) -> Iterator[Json]:
    yield from _history(query, "fills", query.fills(seen_id or 0), seen_id)


def _user_fundings(query: Query, seen_id: int | None) -> Iterator[Json]:
    yield from _history(query, "fundings", _fundings(query, seen_id or 0), seen_id)


def _history(query: Query, field: str, rows: list[Json], seen_id: int | None) -> Iterator[Json]:
    if seen_id is None:
        yield {"isSnapshot": True, "user": query.user, field: rows}
    elif rows:
        yield {"user": query.user, field: rows}


def _fundings(query: Query, after_id: int) -> list[Json]:
    payments = query.state.ledger.payments.get(query.user, ())
    return [{"time": paid.time} | shapes.funding(paid) for paid in payments if paid.id > after_id]


def _trades(query: Query, seen_id: int | None) -> Iterator[list[Json]]:
    if trades := query.trades(seen_id or 0):
        yield trades


def _user_events(query: Query, seen_id: int | None) -> Iterator[Json]:
    after_id = query.state.ledger.last_id if seen_id is None else seen_id
    if fills := query.fills(after_id):
        yield {"fills": fills}
    for funding in _fundings(query, after_id):
        yield {"funding": funding}
    cancelled = [
        {"coin": closed.order.coin, "oid": closed.order.oid}
        for closed in query.closed_orders
        if closed.id > after_id and closed.status.endswith(("Canceled", "Cancel"))
    ]
    if cancelled:
        yield {"nonUserCancel": cancelled}


def _order_updates(query: Query, seen_id: int | None) -> Iterator[list[Json]]:
    after_id = query.state.ledger.last_id if seen_id is None else seen_id
    updates: dict[int, Json] = {}  # by ledger id, which puts them in order

    def opened(order: Order) -> None:
        if order.oid > after_id:
            shape = shapes.basic_order(order) | {"sz": text(order.original_size)}
            updates[order.oid] = shapes.order_status(shape, "open", order.time)

    for order in query.account.orders.values():
        opened(order)
    for closed in query.closed_orders:
        if closed.id > after_id:
            if not closed.status.endswith("Rejected"):
                opened(closed.order)
            updates[closed.id] = shapes.order_status(
                shapes.basic_order(closed.order), closed.status, closed.time
            )
    if updates:
        yield [updates[key] for key in sorted(updates)]


_EVENTS: dict[str, Callable[[Query, int | None], Iterator[Any]]] = {
    "userFills": _user_fills,
    "userFundings": _user_fundings,
    "trades": _trades,
    "userEvents": _user_events,
    "user": _user_events,  # Hummingbot subscribes by the channel's name
    "orderUpdates": _order_updates,
}
