"""One connection to /ws. An action that is posted goes to the enclave, and all else to the venue's own socket."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType, web

from pakt.proxy.aliases import Alias
from pakt.proxy.exchange import Exchange
from pakt.proxy.reporting import log
from pakt_proto.faults import Fault
from pakt_proto.nesting import load_json


class Relay:
    """The venue is dialled when first needed, so that a bot can still post a cancel while its feeds are down."""

    def __init__(
        self,
        bot: web.WebSocketResponse,
        dial: Callable[[], Awaitable[ClientWebSocketResponse]],
        exchange: Exchange,
    ) -> None:
        self._bot, self._dial, self._exchange = bot, dial, exchange
        self._alias = Alias(exchange.proposer, exchange.user)
        self._outbox: asyncio.Queue[str] = asyncio.Queue()
        self._to_venue: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        try:
            async for message in self._bot:
                if message.type == WSMsgType.TEXT:
                    await self._take(message.data)
        finally:
            for task in self._tasks:
                task.cancel()

    async def _take(self, text: str) -> None:
        try:
            message = load_json(text)
        except ValueError as error:
            return await self._send({"channel": "error", "data": f"Error parsing JSON: {error}"})
        match message:
            case {"method": "post", "id": post_id, "request": {"type": "action", "payload": payload}}:
                self._start(self._post(post_id, payload))
            case {"method": "post", "request": {"type": "info", "payload": query}}:
                request = {"type": "info", "payload": self._alias.for_account(query)}
                self._forward({"method": "post", "id": message.get("id"), "request": request})
            case {"method": "subscribe" | "unsubscribe" as method, "subscription": subscription}:
                self._forward({"method": method, "subscription": self._alias.subscription(subscription)})
            case {"method": "ping"} if self._to_venue:
                self._forward({"method": "ping"})
            case {"method": "ping"}:
                await self._send({"channel": "pong"})
            case _:
                await self._send({"channel": "error", "data": "Not a subscribe, unsubscribe, post or ping."})
        return None

    async def _post(self, post_id: Any, payload: Any) -> None:
        try:
            response = {"type": "action", "payload": await self._exchange.reply_to(payload)}
        except Fault as fault:
            response = {"type": "error", "payload": f"503 Service Unavailable: {fault}"}
        except Exception:
            # As over HTTP. Unanswered, the bot would wait for good.
            log.exception("a post failed")
            response = {"type": "error", "payload": "500 Internal Server Error"}
        await self._send({"channel": "post", "data": {"id": post_id, "response": response}})

    def _forward(self, message: Any) -> None:
        self._outbox.put_nowait(json.dumps(message))
        self._to_venue = self._to_venue or self._start(self._relay())

    async def _relay(self) -> None:
        """When the venue's socket ends so does the bot's, whose client then subscribes again."""
        with suppress(ClientError, OSError, ValueError):
            async with await self._dial() as venue:
                self._start(self._drain(venue))
                async for message in venue:
                    if message.type == WSMsgType.TEXT:
                        for text in self._alias.as_asked(message.data):
                            await self._bot.send_str(text)
        await self._bot.close()

    async def _drain(self, venue: ClientWebSocketResponse) -> None:
        with suppress(ConnectionError):
            while True:
                await venue.send_str(await self._outbox.get())

    async def _send(self, message: Any) -> None:
        with suppress(ConnectionError):
            await self._bot.send_str(json.dumps(message))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
