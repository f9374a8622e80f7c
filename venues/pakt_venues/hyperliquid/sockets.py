"""Hyperliquid's websocket, as JSON messages in both directions."""

import json
from collections.abc import Callable
from typing import Any, Protocol

import websocket

from pakt_venues.http import TransportError, decode_json

_CONNECT_SECS = 3
MAX_MESSAGE_BYTES = 4 << 20


class Socket(Protocol):
    """Any exception means that the connection is lost. One thread may send while another receives."""

    def send(self, message: dict[str, Any]) -> None: ...

    def receive(self, timeout_secs: float) -> Any:
        """The next message, or None if there is none in that time."""

    def close(self) -> None: ...


Connect = Callable[[], Socket]


class WebSocket:
    """Like the HTTP client, it uses no proxy, follows no redirect, and keeps the URL out of its errors."""

    def __init__(self, url: str) -> None:
        try:
            self._socket = websocket.create_connection(
                url,
                timeout=_CONNECT_SECS,
                redirect_limit=0,
                http_no_proxy=["*"],
                suppress_origin=True,
                skip_utf8_validation=True,
            )
        except (websocket.WebSocketException, OSError) as error:
            raise TransportError(f"cannot open the websocket ({type(error).__name__})") from None

    def send(self, message: dict[str, Any]) -> None:
        self._socket.send(json.dumps(message))

    def receive(self, timeout_secs: float) -> Any:
        self._socket.settimeout(max(timeout_secs, 0.001))
        try:
            opcode, body = self._socket.recv_data()
        except websocket.WebSocketTimeoutException:
            return None
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise TransportError("the venue closed the websocket")
        if len(body) > MAX_MESSAGE_BYTES:
            raise TransportError(f"a message is over the limit of {MAX_MESSAGE_BYTES} bytes")
        # The venue has been seen to greet a client in plain text.
        return decode_json(body) if body.startswith(b"{") else {}

    def close(self) -> None:
        self._socket.shutdown()  # type: ignore[no-untyped-call]
