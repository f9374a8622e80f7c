"""Reads of a few accounts through the websocket, at no weight.

The venue answers a subscription with a snapshot. Each read subscribes, takes that snapshot and unsubscribes,
so it has a start and a reply like any request, and no message that the venue pushed unasked is believed.
"""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from heapq import nlargest
from threading import Condition, Lock
from typing import Any

from pakt_attestor.hyperliquid.budget import Allowance, steady
from pakt_proto.clock import Clock
from pakt_venues.http import TransportError
from pakt_venues.hyperliquid.sockets import Connect, Socket

ALL_STATES = "allDexsClearinghouseState"
# By request type: its feed, and the field that holds the reply, unless the whole message does.
FEEDS = {
    "clearinghouseState": ("clearinghouseState", "clearinghouseState"),
    "spotClearinghouseState": ("spotState", "spotState"),
    "frontendOpenOrders": ("openOrders", "orders"),
    "activeAssetData": ("activeAssetData", None),
    ALL_STATES: (ALL_STATES, "clearinghouseStates"),
}
_SLOTS = 10
# A slot passes to another account only after this long unused, so the venue sees ten in any minute.
_SLOT_HELD_MS = 61_000
_RANK_EVERY_MS = 10_000
_DEMAND_KEPT = 0.96
# The venue allows 2,000.
_MESSAGES_PER_MINUTE = 1_800
_TIMEOUT_SECS = 1.5
_PING_MS = 20_000


class Slots:
    """Which accounts may use the stream: the busiest, and any that could not be afforded without it."""

    def __init__(self, clock: Clock) -> None:
        self._ranked_slots = _SLOTS
        self._elapsed_ms = steady(clock)
        self._lock = Lock()
        self._demand: dict[str, float] = {}
        self._busiest: set[str] = set()
        self._ranked_ms = self._elapsed_ms()
        self._used_ms: dict[str, int] = {}
        self._messages = Allowance("websocket messages", _MESSAGES_PER_MINUTE)

    def keep_some_spare(self) -> None:
        """For accounts of the second kind, which cannot wait to be ranked."""
        self._ranked_slots = _SLOTS - 2

    def note(self, user: str, weight: int) -> None:
        with self._lock:
            self._demand[user] = self._demand.get(user, 0) + weight

    def may_use(self, user: str, *, insists: bool = False) -> bool:
        with self._lock:
            return self._may_use(user, insists, self._elapsed_ms())

    def use(self, user: str, *, insists: bool = False) -> bool:
        """For one read."""
        with self._lock:
            now_ms = self._elapsed_ms()
            if not self._may_use(user, insists, now_ms):
                return False
            self._used_ms[user] = now_ms
            self._messages.add((now_ms, 2))
            return True

    def are_in_use(self) -> bool:
        with self._lock:
            return bool(self._held(self._elapsed_ms()))

    def rank(self) -> None:
        with self._lock:
            now_ms = self._elapsed_ms()
            if now_ms - self._ranked_ms < _RANK_EVERY_MS:
                return
            self._ranked_ms = now_ms
            # A slot stands empty while it changes hands, so its holder counts double.
            scores = {user: each * (2 if user in self._busiest else 1) for user, each in self._demand.items()}
            self._busiest = set(nlargest(self._ranked_slots, scores, key=scores.__getitem__))
            self._demand = {user: each * _DEMAND_KEPT for user, each in self._demand.items() if each >= 1}

    def _may_use(self, user: str, insists: bool, now_ms: int) -> bool:
        if not (insists or user in self._busiest) or self._messages.room(now_ms) <= 0:
            return False
        held = self._held(now_ms)
        return user in held or len(held) < _SLOTS

    def _held(self, now_ms: int) -> dict[str, int]:
        self._used_ms = {user: ms for user, ms in self._used_ms.items() if now_ms - ms < _SLOT_HELD_MS}
        return self._used_ms


@dataclass
class _Pending:
    is_acknowledged: bool = False
    snapshot: Any = None


class _Connection:
    """Whichever reader is waiting receives for all of them."""

    def __init__(self, socket: Socket) -> None:
        self.socket = socket
        self._changed = Condition()
        self._pending: dict[Hashable, _Pending] = {}
        self._is_receiving = False

    def snapshot(self, feed: dict[str, Any]) -> Any:
        key, pending = _key(feed["type"], feed), _Pending()
        deadline = time.monotonic() + _TIMEOUT_SECS
        if self._pending.setdefault(key, pending) is not pending:
            raise TransportError("that feed is already being read")
        self.socket.send({"method": "subscribe", "subscription": feed})
        while self._must_receive(pending, deadline):
            try:
                self._take(self.socket.receive(deadline - time.monotonic()))
            finally:
                with self._changed:
                    self._is_receiving = False
                    self._changed.notify_all()
        self.socket.send({"method": "unsubscribe", "subscription": feed})
        del self._pending[key]
        return pending.snapshot

    def _must_receive(self, pending: _Pending, deadline: float) -> bool:
        with self._changed:
            self._changed.wait_for(
                lambda: pending.snapshot is not None or not self._is_receiving, deadline - time.monotonic()
            )
            if pending.snapshot is not None:
                return False
            if self._is_receiving or time.monotonic() > deadline:
                raise TransportError("the stream did not answer")
            self._is_receiving = True
            return True

    def _take(self, message: Any) -> None:
        if message is None:
            raise TransportError("the stream did not answer")
        channel, data = message.get("channel"), message.get("data")
        if channel == "error":
            raise TransportError(f"the stream says {data!r:.200}")
        if channel == "subscriptionResponse":
            feed = data["subscription"]
            if data["method"] == "subscribe" and (pending := self._pending.get(_key(feed["type"], feed))):
                pending.is_acknowledged = True
        elif isinstance(data, dict):
            pending = self._pending.get(_key(channel, data))
            # Before the acknowledgement, it is left over from an earlier subscription.
            if pending and pending.is_acknowledged and pending.snapshot is None:
                pending.snapshot = data


class UserStream:
    """A `Transport` for the request types in `FEEDS`. The caller keeps to `slots`."""

    def __init__(self, connect: Connect, clock: Clock) -> None:
        self.slots = Slots(clock)
        self._connect = connect
        self._elapsed_ms = steady(clock)
        self._lock = Lock()
        self._connection: _Connection | None = None
        self._pinged_ms = 0

    def __call__(self, request: dict[str, Any]) -> Any:
        feed, part = FEEDS[request["type"]]
        with self._lock:
            if self._connection is None:
                self._connection = _Connection(self._connect())
                self._pinged_ms = self._elapsed_ms()
            connection = self._connection
        try:
            snapshot = connection.snapshot(request | {"type": feed})
        except Exception:
            # A snapshot that came late would be taken for the answer to the next read.
            self._drop(connection)
            raise
        return snapshot.get(part) if part else snapshot

    def keep_up(self) -> None:
        self.slots.rank()
        with self._lock:
            connection, now_ms = self._connection, self._elapsed_ms()
            if connection is None or now_ms - self._pinged_ms < _PING_MS:
                return
            self._pinged_ms = now_ms
        try:
            if self.slots.are_in_use():
                connection.socket.send({"method": "ping"})
            else:
                self._drop(connection)
        except Exception:
            self._drop(connection)

    def close(self) -> None:
        if connection := self._connection:
            self._drop(connection)

    def _drop(self, connection: _Connection) -> None:
        with self._lock:
            if self._connection is connection:
                self._connection = None
        connection.socket.close()


def _key(channel: str, fields: dict[str, Any]) -> Hashable:
    return channel, str(fields.get("user")).lower(), fields.get("dex") or "", fields.get("coin")
