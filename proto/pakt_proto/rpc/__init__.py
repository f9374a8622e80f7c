"""Calling a service over gRPC. The enclave never imports it."""
