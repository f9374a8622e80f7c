"""What an owner signs (`steps`, `venue_steps`), how they sign it (`wallets`), and in what order (`flow`)."""
