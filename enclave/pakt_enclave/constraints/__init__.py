"""Every kind of constraint. A class here, with its place in `coverage`, makes a kind."""
