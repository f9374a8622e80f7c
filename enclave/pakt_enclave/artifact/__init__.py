"""A Pakt as bytes: its field types, SSZ encoding and root."""
