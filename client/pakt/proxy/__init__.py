"""Hyperliquid's own API on loopback, for a bot whose key is the profile's proposer key.

It is the agent's tool and is trusted for nothing: the enclave judges whatever it proposes.
"""
