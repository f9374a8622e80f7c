"""HTTP and JSON in front of the host and the witness. It holds no credential, and is trusted for nothing."""
