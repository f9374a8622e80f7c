"""Evidence from Hyperliquid's /info API."""

from pakt_venues.hyperliquid.api import HttpTransport, Transport

from pakt_attestor.hyperliquid.reading import Lifetimes
from pakt_attestor.hyperliquid.source import HyperliquidSource

__all__ = ["HttpTransport", "HyperliquidSource", "Lifetimes", "Transport"]
