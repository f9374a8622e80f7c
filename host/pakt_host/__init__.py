"""The untrusted host: gRPC service, enclave supervisor and relay."""
