"""The table of results, on the terminal and in bench/results.json."""

import json
from pathlib import Path
from typing import NamedTuple

from bench.timing import Times

_RESULTS = Path(__file__).with_name("results.json")
# Ours ÷ baseline: at most this for a time, and at least this for a rate.
_TARGETS = {
    "decision": 0.5,
    "decision_fresh": 0.6,
    "decision_batched": 0.6,
    "decision_large": 4,
    "decision_ethereum": 1.5,
    "round_trip": 2.5,
    "throughput": 1.5,
    "aged": 1.2,
}


class Row(NamedTuple):
    ours: float
    baseline: float
    unit: str = "/s"
    p99: float | None = None

    @staticmethod
    def of(ours: Times, baseline: Times) -> "Row":
        return Row(ours.median_us, baseline.median_us, "µs", ours.p99_us)

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline


class Report:
    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}
        print(f"{'':<20}{'ours':>9}{'p99':>9}{'baseline':>10}{'':<4}{'ratio':>6}  target", flush=True)

    def add(self, rows: dict[str, Row]) -> None:
        for name, row in rows.items():
            p99 = f"{row.p99:,.0f}" if row.p99 else ""
            figures = f"{row.ours:>9,.0f}{p99:>9}{row.baseline:>10,.0f} {row.unit:<3}{row.ratio:>6.2f}"
            print(f"{name:<20}{figures}  {_verdict(name, row)}", flush=True)
        self._rows |= rows
        results = {name: {**row._asdict(), "ratio": row.ratio} for name, row in self._rows.items()}
        _RESULTS.write_text(json.dumps(results, indent=2) + "\n")


def show(figures: dict[str, float]) -> None:
    """Those with no baseline."""
    for name, value in figures.items():
        print(f"{name:<44}{value:>10,.1f}", flush=True)


def _verdict(name: str, row: Row) -> str:
    if name not in _TARGETS:
        return ""
    target = _TARGETS[name]
    sign, met = ("≥", row.ratio >= target) if row.unit == "/s" else ("≤", row.ratio <= target)
    return f"{sign} {target}: {'met' if met else 'NOT met'}"
