"""Rolling windows in bounded space."""

from bisect import bisect_right

from msgspec import Struct, field

from pakt_proto.limits import WINDOW_GRACE_MS

DAY_MS = 86_400_000
_EXACT_ENTRIES = 16
_BUCKETS = 48


class Window(Struct, array_like=True, frozen=True, gc=False):
    """Amounts spent, oldest first. Each leaves a little late, in case the host's clock ran fast."""

    times_ms: list[int] = field(default_factory=list)
    amounts: list[int] = field(default_factory=list)

    def spent(self, span_ms: int, now_ms: int) -> int:
        return sum(self.amounts[self._first_within(span_ms, now_ms) :])

    def after_spending(self, amount: int, span_ms: int, now_ms: int) -> "Window":
        first = self._first_within(span_ms, now_ms)
        times_ms, amounts = self.times_ms[first:], self.amounts[first:]
        bucket_ms = (span_ms + WINDOW_GRACE_MS) // _BUCKETS
        # A busy window merges neighbours under the later time, so usage can leave late but never early.
        if len(times_ms) >= _EXACT_ENTRIES and times_ms[-1] // bucket_ms >= now_ms // bucket_ms:
            amounts[-1] += amount
            times_ms[-1] = max(times_ms[-1], now_ms)
        else:
            amounts.append(amount)
            times_ms.append(max(times_ms[-1], now_ms) if times_ms else now_ms)
        return Window(times_ms, amounts)

    def wait_ms(self, excess: int, span_ms: int, now_ms: int) -> int:
        """How long until `excess` has left the window; zero if waiting cannot free that much."""
        for index in range(self._first_within(span_ms, now_ms), len(self.amounts)):
            excess -= self.amounts[index]
            if excess <= 0:
                return self.times_ms[index] + span_ms + WINDOW_GRACE_MS - now_ms
        return 0

    def no_later_than(self, now_ms: int) -> "Window":
        return Window([min(time_ms, now_ms) for time_ms in self.times_ms], self.amounts)

    def _first_within(self, span_ms: int, now_ms: int) -> int:
        return bisect_right(self.times_ms, now_ms - span_ms - WINDOW_GRACE_MS)
