"""One connection to `/ws`: subscriptions, `post` and `ping`."""

import asyncio
import json
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from aiohttp import WSMsgType, web
from pydantic_core import from_json

from pakt_simulator.hyperliquid.errors import MALFORMED, VenueHang, VenueHttpError, one_line
from pakt_simulator.hyperliquid.feeds import Subscription
from pakt_simulator.hyperliquid.values import Json
from pakt_simulator.hyperliquid.venue import Venue

MAX_SUBSCRIPTIONS = 1_000
MAX_USERS = 10
BLOCK_SECONDS = 0.05
REPEAT_SECONDS = 1  # views are sent again this often, even if nothing has changed
IDLE_SECONDS = 60


class Connection:
    def __init__(self, venue: Venue, socket: web.WebSocketResponse) -> None:
        self._venue, self._socket = venue, socket
        self._subscriptions: dict[str, Subscription] = {}
        # Each message with the time at which it arrives.
        self._in_flight: asyncio.Queue[tuple[float, Json]] = asyncio.Queue()
        self._sent_at = time.monotonic()

    async def serve(self) -> None:
        tasks = [asyncio.create_task(self._publish()), asyncio.create_task(self._deliver())]
        try:
            with suppress(ConnectionError):
                async for message in self._socket:
                    if message.type == WSMsgType.TEXT:
                        self._receive(message.data)
        finally:
            for task in tasks:
                task.cancel()

    async def _publish(self) -> None:
        revision, published_at = self._venue.revision, time.monotonic()
        with suppress(ConnectionError):
            while not self._venue.websocket_down() and time.monotonic() - self._sent_at < IDLE_SECONDS:
                if self._venue.revision != revision or time.monotonic() - published_at >= REPEAT_SECONDS:
                    revision, published_at = self._venue.revision, time.monotonic()
                    for subscription in list(self._subscriptions.values()):
                        self._send(self._venue.feed(subscription))
                await asyncio.sleep(BLOCK_SECONDS)
            await self._socket.close()

    def _receive(self, text: str) -> None:
        if latency_ms := self._venue.latency_ms():
            asyncio.get_running_loop().call_later(latency_ms / 2000, lambda: self._send(self._replies(text)))
        else:
            self._send(self._replies(text))

    def _send(self, messages: list[Json]) -> None:
        for message in messages:
            self._sent_at = time.monotonic()
            if not self._venue.stream_is_silent():
                self._in_flight.put_nowait((self._sent_at + self._venue.stream_delay_ms() / 1000, message))

    async def _deliver(self) -> None:
        with suppress(ConnectionError):
            while True:
                arrives_at, message = await self._in_flight.get()
                await asyncio.sleep(arrives_at - time.monotonic())
                await self._socket.send_str(json.dumps(message, separators=(",", ":")))

    def _replies(self, text: str) -> list[Json]:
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


def _key(request: Json) -> str:
    return json.dumps({name: value for name, value in request.items() if value is not None}, sort_keys=True)


def _acknowledged(method: str, request: Json) -> Json:
    return {"channel": "subscriptionResponse", "data": {"method": method, "subscription": request}}


def _error(message: str) -> Json:
    return {"channel": "error", "data": message}
