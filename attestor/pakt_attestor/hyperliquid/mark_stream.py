"""Every dex's marks from the websocket, at no weight.

The feed of marks has no time, so each of its messages is dated by the last order book that came before it
on the same connection. A stream that is delayed, or in which either feed stops, thus yields only old marks.
"""

import base64
import logging
import zlib
from typing import Any

from pakt_attestor.evidence import next_ticket
from pakt_attestor.hyperliquid.budget import steady
from pakt_attestor.hyperliquid.facts import Fact
from pakt_proto.clock import Clock
from pakt_venues.http import TransportError, decode_json
from pakt_venues.hyperliquid.fields import field, integer, parse
from pakt_venues.hyperliquid.sockets import MAX_MESSAGE_BYTES, Connect, Socket

_log = logging.getLogger(__name__)
_FEEDS = ({"type": "l2Book", "coin": "BTC", "fast": True}, {"type": "fastAssetCtxs"})
# The feed sends about once a second, so a message may show a state that much older than the book before it.
_FEED_PERIOD_MS = 1_000
_LIVE_MS = 3_000
# Without a current mark for this long, the connection is replaced.
_SILENT_MS = 10_000
_PING_MS = 20_000
_FIRST_PAUSE_MS = 1_000
_LONGEST_PAUSE_MS = 60_000

# By coin, as the venue wrote them.
Marks = dict[str, Any]


class MarkStream:
    """One thread calls `listen`. Any may look at the rest."""

    def __init__(self, connect: Connect, clock: Clock) -> None:
        self.latest: Fact[Marks] | None = None
        # The dexes that have had a mark, and a ticket from when the last of them appeared.
        self._dex_names: set[str] = set()
        self.new_dex_ticket = 0
        self._connect = connect
        self._clock = clock
        self._elapsed_ms = steady(clock)
        self._socket: Socket | None = None
        self._connect_at_ms = 0
        self._pause_ms = 0
        self._heard_ms = 0
        self._pinged_ms = 0
        self._marks: Marks = {}
        self._book_ms = 0

    def is_live(self) -> bool:
        latest = self.latest
        return latest is not None and latest.is_within(_LIVE_MS, self._clock())

    def listen(self, timeout_secs: float) -> bool:
        """Takes one message. False if none came, or there is no connection."""
        try:
            if self._socket is None and self._elapsed_ms() >= self._connect_at_ms:
                self._open()
            if self._socket is None:
                return False
            message = self._socket.receive(timeout_secs)
            if message is not None:
                self._take(message)
            self._keep_alive(self._socket, is_drained=message is None)
            return message is not None
        except Exception as error:
            # After the snapshot the feed sends only changes, so one that is lost spoils all that follow.
            self.close()
            self._pause_ms = min(2 * self._pause_ms or _FIRST_PAUSE_MS, _LONGEST_PAUSE_MS)
            self._connect_at_ms = self._elapsed_ms() + self._pause_ms
            _log.info("marks are polled until Hyperliquid's stream is back: %s", error)
            return False

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _open(self) -> None:
        self._marks = {}
        self._book_ms = 0
        self._socket = self._connect()
        self._heard_ms = self._pinged_ms = self._elapsed_ms()
        for feed in _FEEDS:
            self._socket.send({"method": "subscribe", "subscription": feed})

    def _keep_alive(self, socket: Socket, *, is_drained: bool) -> None:
        now_ms = self._elapsed_ms()
        if self.is_live():
            self._heard_ms = now_ms
            self._pause_ms = 0
        # Messages that are waiting may yet bring it up to date.
        elif now_ms - self._heard_ms > _SILENT_MS * (1 if is_drained else 2):
            raise TransportError("it is silent, or far behind")
        if now_ms - self._pinged_ms >= _PING_MS:
            self._pinged_ms = now_ms
            socket.send({"method": "ping"})

    def _take(self, message: Any) -> None:
        match message.get("channel"):
            case "l2Book":
                self._book_ms = min(integer(field(message, "data", dict), "time", 1), self._clock())
            case "fastAssetCtxs":
                self._take_marks(_inflated(field(message, "data", str)))
            case "error":
                raise TransportError(f"the venue says {message.get('data')!r:.200}")

    def _take_marks(self, changes: dict[str, Any]) -> None:
        marks = {coin: prices["markPx"] for coin, prices in changes.items() if "markPx" in prices}
        names = {coin.partition(":")[0] for coin in marks.keys() - self._marks.keys() if ":" in coin}
        if not names <= self._dex_names:
            self._dex_names |= names
            self.new_dex_ticket = next_ticket()
        self._marks = self._marks | marks
        if self._book_ms:
            # Ticket zero: it was not asked for, so it never counts as read for a call.
            self.latest = Fact(self._marks, self._book_ms - _FEED_PERIOD_MS, self._book_ms, ticket=0)


def _inflated(data: str) -> dict[str, Any]:
    # Cut off at the limit, it is no longer JSON.
    body = zlib.decompressobj(wbits=-15).decompress(base64.b64decode(data), MAX_MESSAGE_BYTES)
    return parse(decode_json(body), dict)
