"""What every venue's model shares: an action beside its facts, and rolling windows."""
