"""The venue's limit on request weight, over a sliding minute."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

from pakt_attestor.evidence import Payer
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, retry_later
from pakt_service.caches import Recent

# The venue counts a request when it arrives, a little after we do.
_WINDOW_MS = 61_000
# At the default lifetimes and limit, what remains keeps one dex's marks current.
_SHARE_OF_OTHER_READS = 0.6
# Positions alone. Such a read is not turned away on account of what others may yet spend.
_SMALL_READ = 20
# A payer's marks come first too.
_PAYERS_OTHER_READS = 0.75
# Room for one whole first read. A smaller share gets this much, over a longer window.
_SMALLEST_PAYER_LIMIT = 160
_MAX_PAYERS = 20_000
_LIGHT_REQUESTS = frozenset({"clearinghouseState", "spotClearinghouseState", "l2Book"})


def weight_of(request_type: str) -> int:
    return 2 if request_type in _LIGHT_REQUESTS else 20


class _Allowance:
    def __init__(self, name: str, limit: int) -> None:
        self.name = name
        self.limit = limit
        self.window_ms = _WINDOW_MS
        # By reads under way.
        self.claimed = 0
        self._spent = 0
        self._entries: deque[tuple[int, int]] = deque()

    def room(self, now_ms: int) -> int:
        while self._entries and self._entries[0][0] <= now_ms - self.window_ms:
            self._spent -= self._entries.popleft()[1]
        return self.limit - self._spent

    def require(self, weight: int, now_ms: int) -> None:
        if self.room(now_ms) < weight:
            per_minute = self.limit * _WINDOW_MS / self.window_ms
            message = f"the attestor's Hyperliquid budget is spent: {round(per_minute, 2):g} weight a minute for {self.name}"
            raise retry_later(Code.EVIDENCE_UNAVAILABLE, message, self.wait_ms(weight, now_ms))

    def wait_ms(self, weight: int, now_ms: int) -> int:
        """Until it has that much room, if nothing more is spent."""
        missing, wait_ms = weight - self.room(now_ms), 0
        for time_ms, spent in self._entries:
            if missing <= 0:
                break
            missing -= spent
            wait_ms = time_ms + self.window_ms - now_ms
        return max(wait_ms, 1) if weight > self.room(now_ms) else 0

    def add(self, entry: tuple[int, int]) -> None:
        self._entries.append(entry)
        self._spent += entry[1]

    def remove(self, entry: tuple[int, int]) -> None:
        if entry in self._entries:
            self._entries.remove(entry)
            self._spent -= entry[1]


Charge = tuple[tuple[int, int], tuple[_Allowance, ...]]


class Budget:
    """A request is charged to every allowance that applies to it, and needs room in each.

    Payers divide what is not kept for marks, so all their shares can be spent at once.
    """

    def __init__(self, weight_per_minute: int, clock: Clock) -> None:
        self._all = _Allowance("all reads", weight_per_minute)
        self._other = _Allowance("reads other than marks", int(weight_per_minute * _SHARE_OF_OTHER_READS))
        self._payers = Recent(_MAX_PAYERS, _payer_allowances)
        self._clock = clock
        self._lock = Lock()

    @contextmanager
    def claim(self, weight: int, payers: Sequence[Payer] = ()) -> Iterator[None]:
        """Admits a read of many requests only if it can finish, lest a crowd each get halfway."""
        with self._lock:
            now, allowances = self._clock(), self._allowances(payers, for_marks=False)
            # A read too big to admit whole goes as far as it can, and the next one resumes it.
            weight = min(weight, self._other.limit // 2, *(allowance.limit for allowance in allowances))
            for allowance in allowances:
                allowance.require(weight + (allowance.claimed if weight > _SMALL_READ else 0), now)
            for allowance in allowances:
                allowance.claimed += weight
        try:
            yield
        finally:
            with self._lock:
                for allowance in allowances:
                    allowance.claimed -= weight

    def spend(self, weight: int, *, for_marks: bool, payers: Sequence[Payer] = ()) -> Charge:
        with self._lock:
            now, allowances = self._clock(), self._allowances(payers, for_marks=for_marks)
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

    def wait_until_ample_ms(self, weight: int, payers: Sequence[Payer] = ()) -> int:
        """Until a read that could be skipped would leave enough for those that cannot."""
        with self._lock:
            now = self._clock()
            return max(
                allowance.wait_ms(weight + min(allowance.limit, self._other.limit) // 2, now)
                for allowance in self._allowances(payers, for_marks=False)
            )

    def room(self) -> int:
        with self._lock:
            return self._all.room(self._clock())

    def _allowances(self, payers: Sequence[Payer], *, for_marks: bool) -> tuple[_Allowance, ...]:
        pairs = [(self._all, self._other)]
        for name, share in payers:
            # Set each time, because shares change as tenants come and go.
            whole, other = self._payers[name]
            per_minute = max(self._other.limit, 1) * share
            whole.limit = max(int(per_minute), _SMALLEST_PAYER_LIMIT)
            other.limit = int(whole.limit * _PAYERS_OTHER_READS)
            whole.window_ms = other.window_ms = int(_WINDOW_MS * max(whole.limit / per_minute, 1))
            pairs.append((whole, other))
        return tuple(each for pair in pairs for each in pair[: 1 if for_marks else 2])


def _payer_allowances(_: str) -> tuple[_Allowance, _Allowance]:
    return _Allowance("this caller's share", 0), _Allowance("this caller's reads other than marks", 0)
