"""A line on the terminal that counts long work. Logs and pipes get nothing."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_EVERY_SECS = 0.5
_ERASE_LINE = "\r\x1b[K"


def counted(items: Iterable[T], describe: Callable[[int], str]) -> Iterator[T]:
    """Work that ends within half a second shows nothing."""
    if not sys.stderr.isatty():
        yield from items
        return
    due, is_shown = time.monotonic() + _EVERY_SECS, False
    try:
        for count, item in enumerate(items, 1):
            if time.monotonic() >= due:
                print(_ERASE_LINE + describe(count), end="", file=sys.stderr, flush=True)
                due, is_shown = time.monotonic() + _EVERY_SECS, True
            yield item
    finally:
        if is_shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
