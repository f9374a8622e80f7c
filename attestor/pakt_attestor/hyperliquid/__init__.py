"""Evidence from Hyperliquid's /info API."""

from pakt_attestor.hyperliquid.facts import Lifetimes
from pakt_attestor.hyperliquid.source import HyperliquidSource
from pakt_venues.hyperliquid.api import HttpTransport, Transport

__all__ = ["HttpTransport", "HyperliquidSource", "Lifetimes", "Transport"]
