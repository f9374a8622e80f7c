"""The venue's limit on request weight, over a sliding minute."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from threading import Lock

from pakt_attestor.evidence import Payer
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, retry_later
from pakt_service.caches import Recent

# The venue counts a request when it arrives, a little after we do.
_WINDOW_MS = 61_000
# The share for all but marks, while those are polled.
_OTHER_READS_WHILE_POLLING = 0.6
# While the stream or a node gives them, what remains pays for two polls if that stops.
_OTHER_READS_WHILE_MARKS_ARE_FREE = 0.94
# And no burst is so large that the polls after those two must wait for it to leave the window.
_BURST_SHARE = 0.85
_BURST_WINDOW_MS = 45_000
_LATELY_MINUTES = 5
_SIDE_MARKS = 0.25
# Positions alone. Such a read is not turned away on account of what others may yet spend.
_SMALL_READ = 20
# An account that has cost this much in a minute must leave this share to the others.
_HEAVY_ACCOUNT = 240
_LEFT_BY_HEAVY_ACCOUNTS = 0.25
# A payer's marks come first too.
_PAYERS_OTHER_READS = 0.75
# Room for one whole first read. A smaller share gets this much, over a longer window.
_SMALLEST_PAYER_LIMIT = 160
_MAX_SPENDERS = 20_000
_LIGHT_REQUESTS = frozenset({"clearinghouseState", "spotClearinghouseState", "l2Book"})


class Purpose(Enum):
    """What a request is for. Each may spend less of the budget than the one before."""

    MAIN_MARKS = auto()
    # On a HIP-3 dex.
    EXIT_MARKS = auto()
    ACCOUNT = auto()
    # On a HIP-3 dex, and not for an exit.
    SIDE_MARKS = auto()


# The share of the whole budget that each must leave while marks are polled.
# 15% pays for a minute of one dex's marks at the slowest pace.
_KEPT_FROM = {
    Purpose.MAIN_MARKS: 0,
    Purpose.EXIT_MARKS: 0.15,
    Purpose.ACCOUNT: 0.18,
    Purpose.SIDE_MARKS: 0.45,
}


def weight_of(request_type: str) -> int:
    return 2 if request_type in _LIGHT_REQUESTS else 20


def steady(clock: Clock) -> Clock:
    """For measuring spans: a clock that is never put back. Call it from one thread at a time."""
    if clock is wall_clock_ms:
        return lambda: time.monotonic_ns() // 1_000_000
    last_ms, elapsed_ms = clock(), 0

    def elapsed() -> int:
        nonlocal last_ms, elapsed_ms
        now_ms = clock()
        elapsed_ms += max(now_ms - last_ms, 0)
        last_ms = now_ms
        return elapsed_ms

    return elapsed


class Allowance:
    def __init__(self, name: str, limit: int, window_ms: int = _WINDOW_MS) -> None:
        self.name = name
        self.limit = limit
        self.window_ms = window_ms
        # By reads under way.
        self.claimed = 0
        # For purposes that come before the one at hand.
        self.kept = 0
        self._spent = 0
        self._entries: deque[tuple[int, int]] = deque()

    def room(self, now_ms: int) -> int:
        while self._entries and self._entries[0][0] <= now_ms - self.window_ms:
            self._spent -= self._entries.popleft()[1]
        return self.limit - self._spent

    def require(self, weight: int, now_ms: int) -> None:
        weight += self.kept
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


Charge = tuple[tuple[int, int], tuple[Allowance, ...]]


class Budget:
    """A request is charged to every allowance that applies to it, and needs room in each.

    Payers divide what is not kept for marks, so all their shares can be spent at once.
    """

    def __init__(
        self, weight_per_minute: int, clock: Clock, free_sources_of_marks: Callable[[], int]
    ) -> None:
        self._all = Allowance("all reads", weight_per_minute)
        self._other = Allowance("reads other than marks", 0)
        self._burst = Allowance("a burst of reads", 0, _BURST_WINDOW_MS)
        side = Allowance("HIP-3 marks that no exit needs", int(weight_per_minute * _SIDE_MARKS))
        # It never binds. It keeps a lull between two bursts from being taken for room to spare.
        most = int(weight_per_minute * _OTHER_READS_WHILE_MARKS_ARE_FREE)
        lately = Allowance("reads other than marks", _LATELY_MINUTES * most, _LATELY_MINUTES * _WINDOW_MS)
        for_accounts = (self._all, self._other, self._burst, lately)
        self._by_purpose = {
            Purpose.MAIN_MARKS: (self._all,),
            Purpose.EXIT_MARKS: (self._all,),
            Purpose.ACCOUNT: for_accounts,
            Purpose.SIDE_MARKS: (*for_accounts, side),
        }
        self._payers = Recent(_MAX_SPENDERS, _payer_allowances)
        self._users = Recent(_MAX_SPENDERS, _user_allowance)
        self._last_user = ""
        self._contested_until_ms = 0
        self._free_sources_of_marks = free_sources_of_marks
        self._clock = steady(clock)
        self._lock = Lock()

    @contextmanager
    def claim(self, weight: int, payers: Sequence[Payer], user: str = "") -> Iterator[None]:
        """Admits a read of many requests only if it can finish, lest a crowd each get halfway."""
        with self._lock:
            now, allowances = self._clock(), self._allowances(Purpose.ACCOUNT, payers)
            # A read too big to admit whole goes as far as it can, and the next one resumes it.
            weight = min(weight, self._other.limit // 2, *(allowance.limit for allowance in allowances))
            is_large = weight > _SMALL_READ
            if user:
                self._require_turn(user, now)
            for allowance in allowances:
                allowance.require(weight + (allowance.claimed if is_large else 0), now)
            for allowance in allowances:
                allowance.claimed += weight
        try:
            yield
        finally:
            with self._lock:
                for allowance in allowances:
                    allowance.claimed -= weight

    def spend(self, weight: int, purpose: Purpose, payers: Sequence[Payer], user: str = "") -> Charge:
        with self._lock:
            now, allowances = self._clock(), self._allowances(purpose, payers)
            for allowance in allowances:
                allowance.require(weight, now)
            if user:
                own = self._users[user]
                own.room(now)  # Forgets what has left its window.
                allowances += (own,)
            for allowance in allowances:
                allowance.add((now, weight))
        return (now, weight), allowances

    def refund(self, charge: Charge) -> None:
        entry, allowances = charge
        with self._lock:
            for allowance in allowances:
                allowance.remove(entry)

    def wait_until_ample_ms(self, weight: int, payers: Sequence[Payer]) -> int:
        """Until a read that could be skipped would leave enough for those that cannot."""
        with self._lock:
            now = self._clock()
            return max(
                allowance.wait_ms(weight + min(allowance.limit, self._other.limit) // 2, now)
                for allowance in self._allowances(Purpose.ACCOUNT, payers)
            )

    def would_leave(self, share: float, weight: int, purpose: Purpose, payers: Sequence[Payer]) -> bool:
        """Whether that share of every allowance would remain."""
        with self._lock:
            now = self._clock()
            return all(
                allowance.room(now) - allowance.claimed - weight >= allowance.limit * share
                for allowance in self._allowances(purpose, payers)
            )

    def room(self) -> int:
        with self._lock:
            return self._all.room(self._clock())

    def _require_turn(self, user: str, now_ms: int) -> None:
        """An account may have the whole budget only while no other asks for any."""
        if self._last_user not in ("", user):
            self._contested_until_ms = now_ms + _LATELY_MINUTES * _WINDOW_MS
        self._last_user = user
        room = min(self._other.room(now_ms), self._all.room(now_ms) - self._all.kept)
        is_low = room < self._other.limit * _LEFT_BY_HEAVY_ACCOUNTS
        if is_low and now_ms < self._contested_until_ms:
            self._users[user].require(1, now_ms)

    def _allowances(self, purpose: Purpose, payers: Sequence[Payer]) -> tuple[Allowance, ...]:
        # Limits are set each time: they depend on the purpose, and the stream and tenants come and go.
        sources = self._free_sources_of_marks()
        # Where the stream and a node can stand in for each other, no polls need be provided for.
        self._burst.limit = self._all.limit if sources > 1 else int(self._all.limit * _BURST_SHARE)
        if sources:
            self._other.limit = int(self._all.limit * _OTHER_READS_WHILE_MARKS_ARE_FREE)
            self._all.kept = 0
        else:
            self._other.limit = int(self._all.limit * _OTHER_READS_WHILE_POLLING)
            self._all.kept = int(self._all.limit * _KEPT_FROM[purpose])
        allowances = self._by_purpose[purpose]
        for name, share in payers:
            whole, other = self._payers[name]
            per_minute = max(self._other.limit, 1) * share
            whole.limit = max(int(per_minute), _SMALLEST_PAYER_LIMIT)
            other.limit = int(whole.limit * _PAYERS_OTHER_READS)
            whole.window_ms = other.window_ms = int(_WINDOW_MS * max(whole.limit / per_minute, 1))
            allowances += (whole,) if purpose in (Purpose.MAIN_MARKS, Purpose.EXIT_MARKS) else (whole, other)
        return allowances


def _payer_allowances(_: str) -> tuple[Allowance, Allowance]:
    return Allowance("this caller's share", 0), Allowance("this caller's reads other than marks", 0)


def _user_allowance(_: str) -> Allowance:
    return Allowance("one account, while others need the rest", _HEAVY_ACCOUNT)
