"""USDT approvals and Gateway orders on Ethereum mainnet."""
