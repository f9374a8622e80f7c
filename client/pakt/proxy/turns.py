"""The order in which requests go out: each market's as they came, but cancels and exits ahead of opens."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from pakt.forwarding.requests import Request, legs_of
from pakt_enclave.perps.actions import Exit
from pakt_proto.faults import Code, Fault

_THREADS = 8
_MAX_WAITING = 1_000


class _Turn(NamedTuple):
    nonce: int
    assets: frozenset[int]
    # Of the orders that it places.
    cloids: frozenset[str]


class Turns:
    """For one event loop. The work runs in threads, and goes on if its caller gives up."""

    def __init__(self) -> None:
        # Its own threads keep the way out open however many opens are stuck.
        self._urgent = ThreadPoolExecutor(_THREADS, "pakt-exits")
        self._ordinary = ThreadPoolExecutor(_THREADS, "pakt-opens")
        self._unanswered: dict[asyncio.Future[Any], _Turn] = {}

    def take(self, request: Request, work: Callable[[], Any]) -> asyncio.Future[Any]:
        is_urgent = request.is_cancel or isinstance(request.parts[0], Exit)
        if len(self._unanswered) >= _MAX_WAITING * (2 if is_urgent else 1):
            raise Fault(Code.OVERLOADED, f"over {_MAX_WAITING:,} requests are waiting; nothing was signed")
        cloids = frozenset(leg["c"] for leg in legs_of(request.action) if "c" in leg)
        turn = _Turn(request.nonce, frozenset(request.assets), cloids)
        named = {target.oid for target in request.targets}

        def must_follow(earlier: _Turn) -> bool:
            # A cancel that overtook its own order would find nothing, and leave that order on the book.
            if earlier.nonce == turn.nonce or not earlier.cloids.isdisjoint(named):
                return True
            if is_urgent:
                return False
            # An action with no market, a scheduled cancel, is about all of them.
            return not turn.assets or not turn.assets.isdisjoint(earlier.assets)

        ahead = [future for future, earlier in self._unanswered.items() if must_follow(earlier)]
        threads = self._urgent if is_urgent else self._ordinary
        future = asyncio.ensure_future(_after(ahead, threads, work) if ahead else _now(threads, work))
        self._unanswered[future] = turn
        future.add_done_callback(self._unanswered.pop)
        return asyncio.shield(future)

    async def close(self) -> None:
        """Lets what was accepted finish, since an open may still need its stop."""
        await asyncio.gather(*self._unanswered, return_exceptions=True)
        self._urgent.shutdown()
        self._ordinary.shutdown()


def _now(threads: ThreadPoolExecutor, work: Callable[[], Any]) -> asyncio.Future[Any]:
    return asyncio.wrap_future(threads.submit(work))


async def _after(
    ahead: list[asyncio.Future[Any]], threads: ThreadPoolExecutor, work: Callable[[], Any]
) -> Any:
    await asyncio.wait(ahead)
    return await _now(threads, work)
