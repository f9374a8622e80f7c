"""Time outside the enclave. Services take a Clock, so that simulations can supply their own."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal

Clock = Callable[[], int]
Precision = Literal["minutes", "seconds", "milliseconds"]


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


def iso_time(time_ms: int, precision: Precision = "milliseconds") -> str:
    """Such as 2027-01-04T12:23:15.483Z."""
    return _written(time_ms, precision, "T", "Z")


def readable_time(time_ms: int, precision: Precision = "minutes") -> str:
    """Such as 2027-01-04 12:23 UTC."""
    return _written(time_ms, precision, " ", " UTC")


def _written(time_ms: int, precision: Precision, separator: str, zone: str) -> str:
    try:
        return (datetime(1970, 1, 1) + timedelta(milliseconds=time_ms)).isoformat(separator, precision) + zone
    except OverflowError:  # After the year 9999.
        return f"{time_ms} ms"
