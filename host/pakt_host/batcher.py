"""Lets callers that arrive together share one round trip, while a lone one never waits for company."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(slots=True)
class _Ticket(Generic[T]):
    items: list[T]
    done: bool = False
    error: BaseException | None = None


class Batcher(Generic[T]):
    """Whichever caller finds a lane free does the work of all who are waiting."""

    def __init__(self, work: Callable[[list[T]], None], *, lanes: int, max_items: int) -> None:
        self._work = work
        self._free_lanes = lanes
        self._max_items = max_items
        self._waiting: deque[_Ticket[T]] = deque()
        self._changed = threading.Condition(threading.Lock())

    def run(self, items: list[T]) -> None:
        ticket = _Ticket(items)
        self._waiting.append(ticket)
        while tickets := self._take_turn(ticket):
            error = None
            try:
                self._work([item for each in tickets for item in each.items])
            except BaseException as raised:
                error = raised
            with self._changed:
                for each in tickets:
                    each.done, each.error = True, error
                self._free_lanes += 1
                self._changed.notify_all()
        if ticket.error:
            raise ticket.error

    def _take_turn(self, own: _Ticket[T]) -> list[_Ticket[T]]:
        """The tickets to work on; none once the caller's own is done."""
        with self._changed:
            while not own.done and not (self._free_lanes and self._waiting):
                self._changed.wait()
            if own.done:
                return []
            self._free_lanes -= 1
            tickets = [self._waiting.popleft()]
            room = self._max_items - len(tickets[0].items)
            while self._waiting and len(self._waiting[0].items) <= room:
                tickets.append(self._waiting.popleft())
                room -= len(tickets[-1].items)
            return tickets
