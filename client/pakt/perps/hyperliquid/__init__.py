"""Hyperliquid as a `PerpVenue`."""

from pakt.perps.hyperliquid.venue import HyperliquidVenue

__all__ = ["HyperliquidVenue"]
