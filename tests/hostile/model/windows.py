from collections import deque

from tests.hostile.model.broken import require

DAY_MS = 86_400_000


class Window:
    """What was spent, and when, in true time."""

    def __init__(self):
        self._spent = deque()

    def total(self, span_ms, now_ms):
        total = 0
        for time_ms, amount in reversed(self._spent):
            if time_ms + span_ms <= now_ms:
                break
            total += amount
        return total

    def spend(self, amount, span_ms, now_ms):
        """Returns the total, `amount` included."""
        self._spent.append((now_ms, amount))
        return self.total(span_ms, now_ms)


def require_within(tally, promise, kind, used, available):
    """Every limit is stated in this one shape, so that the tally shows which the runs came close to."""
    require(used <= available, promise, kind, "{} is over {}", used, available)
    tally["within 2% of", kind] += used * 50 >= available * 49
