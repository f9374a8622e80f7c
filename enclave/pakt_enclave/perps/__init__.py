"""A perpetuals account on any venue: positions, pending orders, margin pools and reservations.

Prices and sizes are in 10^-8 (`_e8`), so their product is a value in 10^-16 dollars (`_e16`).
"""
