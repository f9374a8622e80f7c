"""What `pakt api` is started with."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pakt_api.drafting import LOOKUP_WEIGHT, Venue
from pakt_proto.faults import invalid
from pakt_proto.rpc.addresses import is_loopback_host
from pakt_proto.rpc.client import Endpoint
from pakt_venues.hyperliquid.api import HttpTransport

# A full page of markets: the list of dexes and sixteen of them.
DEFAULT_WEIGHT_PER_MINUTE = 340
_ORIGIN = re.compile(r"(https?)://(\[[0-9a-f:]+\]|[a-z0-9._-]+)(?::([0-9]{1,5}))?")


@dataclass(frozen=True)
class Settings:
    host: Endpoint
    witness: Endpoint
    listen: str = "127.0.0.1:0"
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    cors_origins: Sequence[str] = ()
    venue: Venue | None = None

    def __post_init__(self) -> None:
        for origin in self.cors_origins:
            _check_origin(origin)
        if self.venue:
            HttpTransport(self.venue.url).close()  # It refuses a bad URL now, and connects to nothing.
            if self.venue.weight_per_minute < 3 * LOOKUP_WEIGHT:
                raise invalid(
                    f"weight_per_minute must be at least {3 * LOOKUP_WEIGHT}, to look up any market"
                )


def _check_origin(origin: str) -> None:
    """Any other spelling would never match what a browser sends."""
    match = _ORIGIN.fullmatch(origin)
    if not match or (match[1], match[3]) in (("http", "80"), ("https", "443")):
        raise invalid(
            f"cors_origins: {origin!r} must be like https://app.example.com,"
            " in lower case, with no path, wildcard or default port"
        )
    if match[1] == "http" and not is_loopback_host(match[2]):
        raise invalid(f"cors_origins: {origin} is beyond loopback, so it must be https")
