"""Timing several things in turns, so that a change in the machine's speed falls on all alike."""

import time
from collections.abc import Callable, Iterable, Mapping
from statistics import median, quantiles
from typing import NamedTuple

Call = Callable[[], object]
# Short against a machine's drift, and long enough that a turn runs mostly on a warm CPU cache.
_TURN = 20


class Times(NamedTuple):
    median_us: float
    p99_us: float


def summarize(samples_us: list[float]) -> Times:
    return Times(median(samples_us), quantiles(samples_us, n=100, method="inclusive")[98])


def interleaved(calls: Mapping[str, Iterable[Call]], turns: int) -> dict[str, Times]:
    """Each iterable's calls are shared evenly among the turns. Producing a call is not timed."""
    queues = {name: list(each) for name, each in calls.items()}
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(turns):
        for name, queue in queues.items():
            for call in queue[len(queue) * turn // turns : len(queue) * (turn + 1) // turns]:
                started = time.perf_counter_ns()
                call()
                samples[name].append((time.perf_counter_ns() - started) / 1000)
    return {name: summarize(each) for name, each in samples.items()}


def turns_for(count: int) -> int:
    return max(1, count // _TURN)
