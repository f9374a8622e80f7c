"""Every kind of constraint. A class in one of these modules, with its place in `coverage`, makes a kind."""

from pakt_enclave.constraints import coverage
from pakt_enclave.constraints.base import BY_NUMBER, Constraint

__all__ = ["BY_NUMBER", "Constraint", "coverage"]
