"""gRPC plumbing shared by the services and the SDK. The enclave never imports it."""
