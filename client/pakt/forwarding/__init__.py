"""Actions that a bot wrote in Hyperliquid's own JSON: prepared, signed, submitted and repaired.

The SDK adapter and the proxy both speak for a bot through here.
"""
