"""An Ethereum wallet: its transactions, its attested facts, and what it has reserved and spent."""
