"""Timing several things in turns, so that a change in the machine's speed falls on all alike."""

import time
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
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


def interleaved(calls: Mapping[str, Iterable[Call]], turns: Mapping[str, int] = {}) -> dict[str, Times]:
    """Each name's turns are spread over the whole run. `turns` has the calls in a turn, where not the usual."""
    schedule = []
    for name, each in calls.items():
        queue, length = list(each), turns.get(name, _TURN)
        schedule += [
            (start / len(queue), name, queue[start : start + length])
            for start in range(0, len(queue), length)
        ]
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _, name, turn in sorted(schedule, key=itemgetter(0)):
        for call in turn:
            started = time.perf_counter_ns()
            call()
            samples[name].append((time.perf_counter_ns() - started) / 1000)
    return {name: summarize(each) for name, each in samples.items()}
