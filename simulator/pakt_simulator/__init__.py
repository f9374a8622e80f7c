"""Loopback venues and the sandbox."""
