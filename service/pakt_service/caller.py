"""Whose call this thread is serving. In process, and where access is not configured, it is nobody's."""

from contextvars import ContextVar
from typing import NamedTuple


class Tenant(NamedTuple):
    name: str
    # Its part of the evidence budget, above 0 and up to 1.
    evidence_share: float


NOBODY = Tenant("", 1.0)
current_tenant: ContextVar[Tenant] = ContextVar("tenant", default=NOBODY)
