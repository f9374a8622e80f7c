"""What attestor and client share for reading a venue: the HTTP client, and Hyperliquid's ids and replies."""
