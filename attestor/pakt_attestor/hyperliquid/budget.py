"""The venue's limit on request weight, over a sliding minute."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from pakt_attestor.evidence import unavailable
from pakt_proto.clock import Clock

# The venue counts a request when it arrives, a little after we do.
_WINDOW_MS = 61_000
# At the default lifetimes and limit, what remains keeps one dex's marks current.
_SHARE_OF_OTHER_READS = 0.6
# Positions alone. Such a read is not turned away on account of what others may yet spend.
_SMALL_READ = 20
_LIGHT_REQUESTS = frozenset({"clearinghouseState", "spotClearinghouseState"})


def weight_of(request_type: str) -> int:
    return 2 if request_type in _LIGHT_REQUESTS else 20


class _Allowance:
    def __init__(self, name: str, limit: int) -> None:
        self.name = name
        self.limit = limit
        self._spent = 0
        self._entries: deque[tuple[int, int]] = deque()

    def room(self, now_ms: int) -> int:
        while self._entries and self._entries[0][0] <= now_ms - _WINDOW_MS:
            self._spent -= self._entries.popleft()[1]
        return self.limit - self._spent

    def require(self, weight: int, now_ms: int) -> None:
        if self.room(now_ms) < weight:
            raise unavailable(
                f"the attestor's Hyperliquid budget is spent: {self.limit} weight a minute for {self.name}"
            )

    def add(self, entry: tuple[int, int]) -> None:
        self._entries.append(entry)
        self._spent += entry[1]

    def remove(self, entry: tuple[int, int]) -> None:
        if entry in self._entries:
            self._entries.remove(entry)
            self._spent -= entry[1]


Charge = tuple[tuple[int, int], tuple[_Allowance, ...]]


class Budget:
    """A request is charged to every allowance that applies to it, and needs room in each."""

    def __init__(self, weight_per_minute: int, clock: Clock) -> None:
        self._all = _Allowance("all reads", weight_per_minute)
        self._other = _Allowance("reads other than marks", int(weight_per_minute * _SHARE_OF_OTHER_READS))
        self._clock = clock
        self._lock = Lock()
        self._claimed = 0

    @contextmanager
    def claim(self, weight: int) -> Iterator[None]:
        """Admits a read of many requests only if it can finish, lest a crowd each get halfway."""
        # A read too big to admit whole goes as far as it can, and the next one resumes it.
        weight = min(weight, self._other.limit // 2)
        with self._lock:
            now = self._clock()
            for allowance in (self._all, self._other):
                allowance.require(weight + (self._claimed if weight > _SMALL_READ else 0), now)
            self._claimed += weight
        try:
            yield
        finally:
            with self._lock:
                self._claimed -= weight

    def spend(self, weight: int, *, for_marks: bool) -> Charge:
        allowances = (self._all,) if for_marks else (self._all, self._other)
        with self._lock:
            now = self._clock()
            for allowance in allowances:
                allowance.require(weight, now)
            for allowance in allowances:
                allowance.add((now, weight))
        return (now, weight), allowances

    def refund(self, charge: Charge) -> None:
        entry, allowances = charge
        with self._lock:
            for allowance in allowances:
                allowance.remove(entry)

    def is_ample(self, weight: int) -> bool:
        """Whether a read that could be skipped would leave enough for those that cannot."""
        with self._lock:
            now = self._clock()
            return min(self._all.room(now), self._other.room(now)) - weight >= self._other.limit // 2
