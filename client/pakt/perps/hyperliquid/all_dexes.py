"""An account's state on every dex in one message, which only the websocket offers, and at no weight."""

import asyncio
from typing import Any

from pakt_venues.http import TransportError, decode_json
from pakt_venues.hyperliquid.fields import bad, field, parse

_CHANNEL = "allDexsClearinghouseState"


def snapshot(info_url: str, user: str, timeout_secs: float) -> dict[str, Any]:
    """Each dex's clearinghouseState, by its name. Call it in a thread that has no event loop."""
    import aiohttp  # Slow to import, and needed only where there are many dexes.

    async def first_message() -> Any:
        async with (
            asyncio.timeout(timeout_secs),
            aiohttp.ClientSession() as session,
            session.ws_connect(info_url.removesuffix("/info") + "/ws") as socket,
        ):
            await socket.send_json({"method": "subscribe", "subscription": {"type": _CHANNEL, "user": user}})
            async for frame in socket:
                is_json = frame.type is aiohttp.WSMsgType.TEXT and frame.data.startswith("{")
                message = decode_json(frame.data.encode()) if is_json else {}
                if message.get("channel") == "error":
                    raise TransportError("the subscription was refused")
                if message.get("channel") == _CHANNEL:
                    return field(message, "data", dict)
        raise TransportError("the websocket closed")

    try:
        data = asyncio.run(first_message())
    except (aiohttp.ClientError, OSError) as error:
        raise TransportError(f"the websocket failed ({type(error).__name__})") from None
    if field(data, "user", str).lower() != user:
        raise bad("user", data["user"], user)
    return dict(parse(data.get("clearinghouseStates"), list[tuple[str, Any]], "clearinghouseStates"))
