"""A batch is answered whole, so its exits wait for its opens. This bounds that wait."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pakt_service.caller import Tenant
from pakt_service.throttles import Slots

# In all, for one batch. A first read of an account fits, when the venue is 100 ms away.
BESIDE_EXITS_SECS = 0.5
# Calls that may outlive their batch, and so escape the limit on its tenant's calls.
_CALLS, _CALLS_PER_TENANT = 64, 32

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(_CALLS, "background")
        self.slots = Slots(_CALLS, _CALLS_PER_TENANT)


class Patience:
    """One batch's."""

    def __init__(self, background: Background) -> None:
        self._background = background
        self._left_secs = BESIDE_EXITS_SECS

    def wait_for(self, call: Callable[[], T], tenant: Tenant) -> T:
        """Raises TimeoutError once it runs out. The call then goes on, so that a retry finds it done."""
        slots = self._background.slots
        if not slots.enter(tenant.name):
            raise TimeoutError
        started = time.monotonic()
        future = self._background.threads.submit(call)
        future.add_done_callback(lambda _: slots.leave(tenant.name))
        try:
            return future.result(max(self._left_secs, 0))
        finally:
            self._left_secs -= time.monotonic() - started
