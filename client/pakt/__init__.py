"""Pakt SDK."""
