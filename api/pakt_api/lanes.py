"""Bounded queues, one for each kind of work that must not crowd out another."""

import asyncio
import ipaddress
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pakt_proto.faults import Code, retry_later
from pakt_service.throttles import Slots


class Lane:
    """Holds `total` requests, of which `each` may be from one source, and lets `at_once` of them run."""

    def __init__(self, what: str, *, total: int, each: int, at_once: int) -> None:
        self._what = what
        self._slots = Slots(total, each)
        self._running = asyncio.Semaphore(at_once)

    @asynccontextmanager
    async def turn(self, remote: str | None) -> AsyncIterator[None]:
        source = _source(remote)
        if not self._slots.enter(source):
            raise retry_later(Code.OVERLOADED, f"too many {self._what} are under way", 1000)
        try:
            async with self._running:
                yield
        finally:
            self._slots.leave(source)


def _source(remote: str | None) -> object:
    """An IPv4 address, or an IPv6 /64: one subscriber has all of that."""
    if remote is None or ":" not in remote:
        return remote
    address = ipaddress.IPv6Address(remote)
    return address.ipv4_mapped or address.packed[:8]
