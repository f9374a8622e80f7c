"""The ways to one network's venue: the public API, and shortcuts past its limit on weight."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pakt_attestor.evidence import Call
from pakt_attestor.hyperliquid.budget import Budget, weight_of
from pakt_attestor.hyperliquid.facts import Fact
from pakt_attestor.hyperliquid.mark_stream import MarkStream
from pakt_attestor.hyperliquid.user_stream import ALL_STATES, FEEDS, UserStream
from pakt_proto.clock import Clock
from pakt_venues.hyperliquid.api import Transport

T = TypeVar("T")
# Takes seconds.
Sleep = Callable[[float], object]

# Its reply has the venue's time, so it dates the replies that have none.
STATE = "clearinghouseState"


@dataclass(kw_only=True)
class Route:
    transport: Transport
    clock: Clock
    budget: Budget | None = None
    # Whether the last request got no reply.
    is_down: bool = False
    # For metrics, metered or not.
    weight_asked: int = 0
    # The last reply by this route that had a time.
    last_dated: Fact[Any] | None = None

    def note(self, kind: str, *, served: bool) -> None:
        self.is_down = not served


@dataclass(kw_only=True)
class Shortcut(Route):
    """A node or the stream. It is asked rather than assumed, and left alone for a while if it fails."""

    rest_ms: int
    # By request type, for those whose last request failed.
    _failed_ms: dict[str, int] = field(default_factory=dict)

    def note(self, kind: str, *, served: bool) -> None:
        if served:
            self._failed_ms.pop(kind, None)
        else:
            self._failed_ms[kind] = self.clock()

    def is_worth_asking(self, kind: str) -> bool:
        now_ms = self.clock()
        failures_ms = filter(None, (self._failed_ms.get(kind), self._failed_ms.get(STATE)))
        return not any(0 <= now_ms - failed_ms < self.rest_ms for failed_ms in failures_ms)

    def serves(self, kind: str) -> bool:
        """As far as is known."""
        return kind not in self._failed_ms and STATE not in self._failed_ms


@dataclass(kw_only=True)
class Link(Route):
    """The public API, with all else that a reading of its network uses."""

    sleep: Sleep | None
    # None: requests are made in turn.
    pool: Executor | None = None
    node: Shortcut | None = None
    marks: MarkStream | None = None
    users: UserStream | None = None

    def __post_init__(self) -> None:
        self._stream = self.users and Shortcut(transport=self.users, clock=self.clock, rest_ms=15_000)

    def shortcuts(self, kind: str, user: str, *, insists: bool) -> Iterator[Shortcut]:
        """Those to try for a request, in order. `insists` asks for a slot that `user` has not earned."""
        if self.node and kind != ALL_STATES and self.node.is_worth_asking(kind):
            yield self.node
        may_stream = user and self.stream_serves(kind, user, insists=insists)
        if may_stream and self.users and self._stream and self.users.slots.use(user, insists=insists):
            yield self._stream

    def free_sources_of_marks(self) -> int:
        by_stream = self.marks is not None and self.marks.is_live()
        by_node = self.node is not None and self.node.last_dated and self.node.serves("activeAssetData")
        return len([source for source in (by_stream, by_node) if source])

    def node_serves(self, kind: str) -> bool:
        return self.node is not None and self.node.serves(kind)

    def stream_serves(self, kind: str, user: str, *, insists: bool) -> bool:
        if not (self.users and self._stream and kind in FEEDS and self._stream.is_worth_asking(kind)):
            return False
        return self.users.slots.may_use(user, insists=insists)

    def cost(self, kind: str, user: str, *, insists: bool) -> int:
        """What a request is likely to take from the budget."""
        is_free = self.node_serves(kind) or self.stream_serves(kind, user, insists=insists)
        return 0 if is_free else weight_of(kind)

    def refresh_wait_ms(self, weight: int, call: Call) -> int:
        # A venue that seems down is asked regardless, so that the cache does not hide the outage.
        if self.budget is None or self.is_down or not weight:
            return 0
        return self.budget.wait_until_ample_ms(weight, call.payers)

    def together(self, reads: Sequence[Callable[[], T]]) -> list[T]:
        """Runs reads that do not depend on each other. None is still under way when it returns or raises."""
        if self.pool is None or len(reads) < 2:
            return [read() for read in reads]
        others = [self.pool.submit(read) for read in reads[1:]]
        try:
            first = reads[0]()
        finally:
            wait(others)
        return [first, *(other.result() for other in others)]
