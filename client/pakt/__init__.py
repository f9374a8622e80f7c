"""Pakt's SDK. Start with `pakt.connect(profile)`; an owner's operations are in `pakt.owner`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pakt.account import Account
    from pakt.connection import Connection, connect
    from pakt.profile import Profile
    from pakt.results import Result
    from pakt_proto.faults import Code, Fault

__all__ = ["Account", "Code", "Connection", "Fault", "Profile", "Result", "connect"]

# Loaded on first use, so that the command starts quickly.
_HOMES = {
    "Account": "pakt.account",
    "Code": "pakt_proto.faults",
    "Connection": "pakt.connection",
    "Fault": "pakt_proto.faults",
    "Profile": "pakt.profile",
    "Result": "pakt.results",
    "connect": "pakt.connection",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in ("aio", "drafting", "owner"):
        return importlib.import_module(f"pakt.{name}")
    raise AttributeError(f"module 'pakt' has no attribute {name!r}")
