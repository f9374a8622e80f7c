"""Every kind of constraint. Defining a class in one of these modules is all that adds a kind."""

from pakt_enclave.constraints import config, ethereum, guards, invariants, perpetuals, protection
from pakt_enclave.constraints.base import BY_NUMBER, Constraint

__all__ = [
    "BY_NUMBER",
    "Constraint",
    "config",
    "ethereum",
    "guards",
    "invariants",
    "perpetuals",
    "protection",
]
