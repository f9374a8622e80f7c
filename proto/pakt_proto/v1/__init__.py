"""Stubs generated from proto/schema by `make stubs`."""
