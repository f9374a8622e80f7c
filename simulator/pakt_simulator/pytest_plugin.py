"""Fixtures for a provider's own tests. Every pytest run loads this, so it imports Pakt only on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pakt_simulator.clock import SharedClock
    from pakt_simulator.hyperliquid import Venue
    from pakt_simulator.sandbox import Sandbox
    from pakt_simulator.trader import Trader


class _Pool:
    """Keeps one sandbox running from test to test, for as long as it can be put back as it was."""

    def __init__(self, directories: pytest.TempPathFactory) -> None:
        self._directories = directories
        self._running = ExitStack()
        self._sandbox: Sandbox | None = None
        self._options: dict[str, Any] = {}

    def take(self, options: dict[str, Any]) -> Sandbox:
        from copy import deepcopy

        from pakt_simulator.controls import serve_controls
        from pakt_simulator.sandbox import Sandbox

        if self._sandbox and options == self._options and _restore(self._sandbox):
            return self._sandbox
        self.close()
        self._options = deepcopy(options)
        self._sandbox = self._running.enter_context(Sandbox(self._directories.mktemp("pakt"), **options))
        serve_controls(self._sandbox)
        return self._sandbox

    def close(self) -> None:
        self._sandbox = None
        self._running.close()


def _restore(sandbox: Sandbox) -> bool:
    from pakt_simulator.controls import is_serving

    # Neither time nor a chain can be wound back.
    if sandbox.clock.offset_ms or sandbox.ethereum:
        return False
    sandbox.venue.reset()
    return is_serving(sandbox)


@pytest.fixture(scope="session")
def _pakt_pool(tmp_path_factory: pytest.TempPathFactory) -> Iterator[_Pool]:
    pool = _Pool(tmp_path_factory)
    yield pool
    pool.close()


@pytest.fixture
def pakt_sandbox_options() -> dict[str, Any]:
    """Override it to pass keyword arguments to the Sandbox, such as {"testnet": True}."""
    return {}


@pytest.fixture
def pakt_sandbox(_pakt_pool: _Pool, pakt_sandbox_options: dict[str, Any]) -> Sandbox:
    """A simulated deployment on loopback, with default marks, full fills, no outage and the real time."""
    return _pakt_pool.take(pakt_sandbox_options)


@pytest.fixture
def pakt_trader(pakt_sandbox: Sandbox) -> Trader:
    """A new account with $1,000, under the balanced Pakt."""
    return pakt_sandbox.add_trader()


@pytest.fixture
def pakt_traders(pakt_sandbox: Sandbox) -> Callable[..., list[Trader]]:
    """pakt_traders(count, pakt="balanced", deposit=1000, kind="delegated") makes that many accounts."""
    from pakt_simulator.controls import add_traders

    return partial(add_traders, pakt_sandbox)


@pytest.fixture
def pakt_venue(pakt_sandbox: Sandbox) -> Venue:
    """The simulated Hyperliquid: set_mark, set_fill, queue_fills, set_position, position and more."""
    return pakt_sandbox.venue


@pytest.fixture
def pakt_clock(pakt_sandbox: Sandbox) -> SharedClock:
    """pakt_clock() is every party's time in milliseconds, and pakt_clock.advance(seconds) moves it."""
    return pakt_sandbox.clock


@pytest.fixture
def pakt_outage(pakt_sandbox: Sandbox) -> Callable[..., AbstractContextManager[None]]:
    """`with pakt_outage("venue"):`, or "host" or "attestor". The venue's also takes `mode` and `types`."""
    from pakt_simulator import controls

    @contextmanager
    def outage(party: Any, *, mode: Any = None, types: Any = None) -> Iterator[None]:
        with ExitStack() as ending:
            if party == "venue":
                pakt_sandbox.venue.set_outage(types or "all", mode or "error")
                ending.callback(pakt_sandbox.venue.set_outage, None)
            elif party in ("host", "attestor") and not (mode or types):
                controls.kill(pakt_sandbox, party)
                ending.callback(controls.revive, pakt_sandbox, party)
            else:
                raise ValueError('pakt_outage takes "venue", or "host" or "attestor" without mode or types')
            yield

    return outage
