"""Time outside the enclave. Services take a Clock, so that simulations can supply their own."""

import time
from collections.abc import Callable

Clock = Callable[[], int]


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000
