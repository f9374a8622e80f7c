"""The agent's tools over MCP. They prepare, submit and explain; only the enclave decides."""
