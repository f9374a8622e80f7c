"""Rolling windows in bounded space."""

from msgspec import Struct, field

from pakt_proto.limits import WINDOW_GRACE_MS

DAY_MS = 86_400_000
_EXACT_ENTRIES = 16
_BUCKETS = 48


class Window(Struct, array_like=True, gc=False):
    """Amounts spent, oldest first."""

    times_ms: list[int] = field(default_factory=list)
    amounts: list[int] = field(default_factory=list)


def spent(window: Window, span_ms: int, now_ms: int) -> int:
    """Drops what has left the window, and returns the rest."""
    times = window.times_ms
    while times and times[0] + span_ms + WINDOW_GRACE_MS <= now_ms:
        del times[0], window.amounts[0]
    return sum(window.amounts)


def spend(window: Window, span_ms: int, now_ms: int, amount: int) -> None:
    spent(window, span_ms, now_ms)
    times = window.times_ms
    bucket_ms = (span_ms + WINDOW_GRACE_MS) // _BUCKETS
    # A busy window merges neighbours under the later time, so usage can leave late but never early.
    if len(times) >= _EXACT_ENTRIES and times[-1] // bucket_ms == now_ms // bucket_ms:
        times[-1] = now_ms
        window.amounts[-1] += amount
    else:
        times.append(now_ms)
        window.amounts.append(amount)


def wait_ms(window: Window, span_ms: int, now_ms: int, excess: int) -> int:
    """How long until `excess` has left the window; zero if waiting cannot free that much."""
    for time_ms, amount in zip(window.times_ms, window.amounts, strict=True):
        excess -= amount
        if excess <= 0:
            return time_ms + span_ms + WINDOW_GRACE_MS - now_ms
    return 0
