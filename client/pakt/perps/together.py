"""Running reads that do not depend on each other at the same time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")
_THREADS = ThreadPoolExecutor(32, "pakt-read")


def together(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Raises the first one's error before the second's. Only `first`, which runs in this thread, may nest."""
    other = _THREADS.submit(second)
    try:
        return first(), other.result()
    finally:
        wait([other])
