"""The table of results, on the terminal and in bench/results.json."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from bench.timing import Times

_RESULTS = Path(__file__).with_name("results.json")
# Ours ÷ baseline, or ours where there is none: at least this for a rate, and at most this for the rest.
_TARGETS = {
    "decision": 0.7,
    "decision_fresh": 0.6,
    "decision_batched": 0.6,
    "decision_large": 4,
    "decision_ethereum": 1.5,
    "round_trip": 1.75,
    "throughput": 3.5,
    "throughput_unary": 1.5,
    "exit_p99": 250,
    "exits_lost": 0,
    "proxy_order_adds": 1500,
    "proxy_read_adds": 1000,
    "http_adds": 1500,
    "aged": 1.2,
}


class Row(NamedTuple):
    ours: float
    baseline: float | None
    unit: str = "/s"
    p99: float | None = None

    @staticmethod
    def of(ours: Times, baseline: Times) -> "Row":
        return Row(ours.median_us, baseline.median_us, "µs", ours.p99_us)

    @property
    def ratio(self) -> float | None:
        return None if self.baseline is None else self.ours / self.baseline


class Report:
    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}
        print(f"{'':<20}{'ours':>9}{'p99':>9}{'baseline':>10}{'':<4}{'ratio':>6}  target", flush=True)

    def add(self, measured: Mapping[str, Row | float]) -> None:
        """A bare number is only shown."""
        rows = {name: row for name, row in measured.items() if isinstance(row, Row)}
        for name, row in rows.items():
            p99 = f"{row.p99:,.0f}" if row.p99 else ""
            baseline, ratio = ("", "") if row.ratio is None else (f"{row.baseline:,.0f}", f"{row.ratio:.2f}")
            figures = f"{row.ours:>9,.0f}{p99:>9}{baseline:>10} {row.unit:<3}{ratio:>6}"
            print(f"{name:<20}{figures}  {_verdict(name, row)}", flush=True)
        show({name: value for name, value in measured.items() if not isinstance(value, Row)})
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
    figure = row.ours if row.ratio is None else row.ratio
    sign, met = ("≥", figure >= target) if row.unit == "/s" else ("≤", figure <= target)
    return f"{sign} {target}: {'met' if met else 'NOT met'}"
