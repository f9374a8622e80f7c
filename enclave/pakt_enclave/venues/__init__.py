"""One package for each venue. Each parses its intents, encodes them and reads its evidence."""
