"""Messages, and the signing and sealing envelopes that every party shares."""
