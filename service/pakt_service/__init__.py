"""What the host and the attestor share: gRPC serving, access, TLS, metrics and settings."""
