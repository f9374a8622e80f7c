"""The evidence service and the witness."""
