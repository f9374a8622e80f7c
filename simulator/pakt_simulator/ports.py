"""A sandbox's ports, kept across restarts so that profiles made from it go on working."""

import socket
import sys
from urllib.parse import urlsplit


class Ports:
    def __init__(self, addresses: dict[str, str | None]) -> None:
        """Of the last run, by party: each a URL or HOST:PORT."""
        self._addresses = addresses

    def of(self, party: str) -> int:
        """Zero, for any free port, if it had none or another program has taken it."""
        address = self._addresses.get(party)
        port = urlsplit(address if "//" in address else f"//{address}").port if address else None
        if port is None:
            return 0
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            print(
                f"pakt: port {port} is taken, so the {party} gets another. Copy its new address from the"
                " sandbox's profile.json to any profile of your own",
                file=sys.stderr,
            )
            return 0
        return port

    def listen_flags(self, party: str) -> list[str]:
        port = self.of(party)
        return ["--listen", f"127.0.0.1:{port}"] if port else []
