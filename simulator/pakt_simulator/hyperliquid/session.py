"""What one websocket connection is subscribed to and is sent, and the same connection in process."""

import json
from collections import deque
from http import HTTPStatus
from typing import Any

from pydantic_core import from_json

from pakt_simulator.hyperliquid.errors import MALFORMED, VenueHang, VenueHttpError, one_line
from pakt_simulator.hyperliquid.feeds import Subscription
from pakt_simulator.hyperliquid.values import Json
from pakt_simulator.hyperliquid.venue import Venue

MAX_SUBSCRIPTIONS = 1_000
MAX_USERS = 10
REPEAT_MS = 1_000  # views are sent again this often, even if nothing has changed


class Session:
    def __init__(self, venue: Venue) -> None:
        self._venue = venue
        self._subscriptions: dict[str, Subscription] = {}
        self._revision, self._published_ms = venue.revision, venue.clock_ms()

    def updates(self) -> list[Json]:
        """What has become due since the last call."""
        venue, now_ms = self._venue, self._venue.clock_ms()
        is_due = venue.revision != self._revision or not 0 <= now_ms - self._published_ms < REPEAT_MS
        if not is_due or venue.stream_is_silent():
            return []
        self._revision, self._published_ms = venue.revision, now_ms
        return [message for each in list(self._subscriptions.values()) for message in venue.feed(each)]

    def replies(self, text: str) -> list[Json]:
        if self._venue.stream_is_silent():
            return []
        try:
            message = from_json(text)
            match message["method"]:
                case "ping":
                    return [{"channel": "pong"}]
                case "post":
                    return self._post(message["id"], message["request"])
                case "subscribe":
                    return self._subscribe(message["subscription"])
                case "unsubscribe":
                    return self._unsubscribe(message["subscription"])
            raise ValueError("unknown method")
        except MALFORMED as error:
            return [
                _error(f"Error parsing JSON into valid websocket request: {text[:500]} ({one_line(error)})")
            ]

    def _subscribe(self, request: Json) -> list[Json]:
        key = _key(request)
        if key in self._subscriptions:
            return [_error(f"Already subscribed: {key}")]
        if len(self._subscriptions) >= MAX_SUBSCRIPTIONS:
            return [_error(f"Cannot subscribe to more than {MAX_SUBSCRIPTIONS} channels.")]
        # The venue counts by IP address. Here every client is on loopback, so each connection counts alone.
        requests = [request, *(each.request for each in self._subscriptions.values())]
        if len({each["user"].lower() for each in requests if "user" in each}) > MAX_USERS:
            return [_error(f"Cannot track more than {MAX_USERS} total users.")]
        subscription = Subscription(request)
        first_messages = self._venue.feed(subscription)
        self._subscriptions[key] = subscription
        return [_acknowledged("subscribe", request), *first_messages]

    def _unsubscribe(self, request: Json) -> list[Json]:
        if self._subscriptions.pop(_key(request), None) is None:
            return [_error(f"Already unsubscribed: {_key(request)}")]
        return [_acknowledged("unsubscribe", request)]

    def _post(self, post_id: int, request: Json) -> list[Json]:
        kind, payload = request["type"], request["payload"]
        reply: Any
        try:
            if kind == "info":
                data = self._venue.info(payload, over_websocket=True)
                reply = {"type": payload["type"], "data": data}
            elif kind == "action":
                reply = self._venue.exchange(payload, over_websocket=True)
            else:
                raise ValueError('a post is of type "info" or "action"')
        except VenueHang:
            return []
        except VenueHttpError as error:
            kind, reply = "error", f"{error.status} {HTTPStatus(error.status).phrase}: {error}"
        return [{"channel": "post", "data": {"id": post_id, "response": {"type": kind, "payload": reply}}}]


class LocalSocket:
    """A client's end, on the venue's clock. It never waits: a message has either arrived or it has not."""

    def __init__(self, venue: Venue) -> None:
        self._venue = venue
        self._session = Session(venue)
        # Each message with the time at which it arrives.
        self._in_flight: deque[tuple[float, Json]] = deque()
        self._require_up()

    def send(self, message: Json) -> None:
        self._require_up()
        self._dispatch(self._session.replies(json.dumps(message)))

    def receive(self, timeout_secs: float) -> Json | None:
        self._require_up()
        self._dispatch(self._session.updates())
        if self._in_flight and self._in_flight[0][0] <= self._venue.clock_ms():
            return self._in_flight.popleft()[1]
        return None

    def close(self) -> None:
        self._in_flight.clear()

    def _dispatch(self, messages: list[Json]) -> None:
        arrives_ms = self._venue.clock_ms() + self._venue.stream_delay_ms()
        self._in_flight.extend((arrives_ms, message) for message in messages)

    def _require_up(self) -> None:
        if self._venue.websocket_down():
            raise ConnectionError("simulated outage")


def _key(request: Json) -> str:
    return json.dumps({name: value for name, value in request.items() if value is not None}, sort_keys=True)


def _acknowledged(method: str, request: Json) -> Json:
    return {"channel": "subscriptionResponse", "data": {"method": method, "subscription": request}}


def _error(message: str) -> Json:
    return {"channel": "error", "data": message}
