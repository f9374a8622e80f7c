"""What the simulated venues' HTTP servers share."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

MAX_BODY_BYTES = 1 << 20


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """The sandbox's output is for its user."""
