"""Each safeguard, how to take it out of a forked process, and what must then fail."""
