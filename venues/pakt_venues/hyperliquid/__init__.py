"""Hyperliquid: its API, ids and replies."""
