"""Probes of what Pakt assumes of Hyperliquid. Run `make conformance URL=...` from the checkout's root."""
