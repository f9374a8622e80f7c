"""One connection to `/ws`, and the time that its messages take."""

import asyncio
import json
import time
from contextlib import suppress

from aiohttp import WSMsgType, web

from pakt_simulator.hyperliquid.session import Session
from pakt_simulator.hyperliquid.values import Json
from pakt_simulator.hyperliquid.venue import Venue

BLOCK_SECONDS = 0.05
IDLE_SECONDS = 60


class Connection:
    def __init__(self, venue: Venue, socket: web.WebSocketResponse) -> None:
        self._venue, self._socket = venue, socket
        self._session = Session(venue)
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
        with suppress(ConnectionError):
            while not self._venue.websocket_down() and time.monotonic() - self._sent_at < IDLE_SECONDS:
                self._send(self._session.updates())
                await asyncio.sleep(BLOCK_SECONDS)
            await self._socket.close()

    def _receive(self, text: str) -> None:
        def answer() -> None:
            self._send(self._session.replies(text))

        asyncio.get_running_loop().call_later(self._venue.latency_ms() / 2000, answer)

    def _send(self, messages: list[Json]) -> None:
        for message in messages:
            self._sent_at = time.monotonic()
            self._in_flight.put_nowait((self._sent_at + self._venue.stream_delay_ms() / 1000, message))

    async def _deliver(self) -> None:
        with suppress(ConnectionError):
            while True:
                arrives_at, message = await self._in_flight.get()
                await asyncio.sleep(arrives_at - time.monotonic())
                await self._socket.send_str(json.dumps(message, separators=(",", ":")))
