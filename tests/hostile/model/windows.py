from collections import deque

from tests.hostile.model.broken import require

DAY_MS = 86_400_000


class Window:
    """What was spent in a rolling span of true time."""

    def __init__(self):
        self._spent = deque()
        self._total = 0

    def spend(self, amount, span_ms, now_ms):
        """Returns the total, `amount` included."""
        while self._spent and self._spent[0][0] + span_ms <= now_ms:
            self._total -= self._spent.popleft()[1]
        self._spent.append((now_ms, amount))
        self._total += amount
        return self._total


def require_within(tally, promise, kind, used, available):
    """Every limit is stated in this one shape, so that the tally shows which the runs came close to."""
    require(used <= available, promise, kind, "{} is over {}", used, available)
    tally["within 2% of", kind] += used * 50 >= available * 49
