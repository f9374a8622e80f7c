"""The timeline on the page: the verified trail and the venue's fills, in words, a page at a time."""

import threading
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from heapq import merge
from itertools import count, groupby, islice
from typing import Any, Literal, NamedTuple

from pakt.page.wording import plain, reported_result
from pakt.perps.records import Fill, text

Filter = Literal["all", "fills", "stop_outs", "refused", "signed", "owner"]
PAGE_ROWS = 10
# A filter that matches nothing must not read a bot's whole history in one call.
_MAX_SCANNED = 2_000
_DECISIONS: dict[str, tuple[Filter, str, str]] = {
    "signed": ("signed", "Signed", ""),
    "refused": ("refused", "Refused", "bad"),
    "witnessed": ("owner", "Owner", "warn"),
}
_CAUSES: dict[str | None, tuple[tuple[Filter, ...], str, str]] = {
    "stop_loss": (("fills", "stop_outs"), "Stopped out", "bad"),
    "liquidation": (("fills", "stop_outs"), "Liquidated", "bad"),
    "take_profit": (("fills",), "Took profit", "good"),
}


class Row(NamedTuple):
    time_ms: int
    filters: tuple[Filter, ...]
    label: str
    tone: str
    title: str
    detail: str
    # The agent's own words, which nobody has checked.
    reported: list[dict[str, str]]


class Trail:
    """The decisions as of one moment, newest first. Older ones are fetched when first asked for."""

    def __init__(self, events: Iterator[dict[str, Any]], name_of: Callable[[int], str]) -> None:
        self._unread = (_decision(event, name_of) for event in events)
        self._rows = list(islice(self._unread, PAGE_ROWS + 1))
        self._lock = threading.Lock()
        self._failure: Exception | None = None

    def __iter__(self) -> Iterator[Row]:
        for index in count():
            if index == len(self._rows):
                self._fetch_one()
            if index == len(self._rows):
                return
            yield self._rows[index]

    def _fetch_one(self) -> None:
        with self._lock:
            # A generator that has raised looks finished, which would pass for the end of the history.
            if self._failure:
                raise self._failure
            try:
                self._rows += islice(self._unread, 1)
            except Exception as error:
                self._failure = error
                raise


class History(NamedTuple):
    trail: Iterable[Row]
    fills: list[Row]

    def page(self, wanted: Filter, start: int) -> dict[str, Any]:
        """`start` is zero, or an earlier page's `next`."""
        trail = () if wanted in ("fills", "stop_outs") else self.trail
        both = merge(self.fills, trail, key=lambda row: row.time_ms, reverse=True)
        rows: list[dict[str, Any]] = []
        for index, row in enumerate(islice(both, start, None), start):
            matches = wanted == "all" or wanted in row.filters
            if (matches and len(rows) == PAGE_ROWS) or index - start == _MAX_SCANNED:
                return {"rows": rows, "next": index}
            if matches:
                rows.append(row._asdict())
        return {"rows": rows, "next": None}


def fill_rows(fills: Iterable[Fill]) -> list[Row]:
    """An order that filled at several prices in one moment is one row."""
    return [_fill(list(parts)) for _, parts in groupby(fills, lambda fill: (fill.order_id, fill.time_ms))]


def _fill(parts: list[Fill]) -> Row:
    first = parts[0]
    size = sum((part.size for part in parts), Decimal(0))
    price = sum(part.size * part.price for part in parts) / size if size else first.price
    realized = sum(part.realized_pnl_usd for part in parts)
    filters, label, tone = _CAUSES.get(first.cause, (("fills",), "Filled", "good"))
    traded = "Bought" if first.side == "buy" else "Sold"
    title = f"{traded} {text(size)} {first.market} at {round(price, 8).normalize():,f}"
    verb, _, side = first.direction.lower().partition(" ")
    detail = {"open": f"Opened or added to a {side}. ", "close": f"Closed or reduced a {side}. "}.get(
        verb, ""
    )
    if realized:
        detail += f"{'Profit' if realized > 0 else 'Loss'} ${abs(realized):,.2f}. "
    fee = sum(part.fee_usd for part in parts)
    detail += f"{'Fee' if fee >= 0 else 'Rebate'} ${abs(fee):,.2f}."
    if first.cause is None:
        # Only the latest exits' orders are looked up, and a filter must not hide what may be a stop-out.
        filters, detail = ("fills", "stop_outs"), f"{detail} Whether a stop caused it is not known."
    return Row(first.time_ms, filters, label, tone, title, detail, [])


def _decision(event: dict[str, Any], name_of: Callable[[int], str]) -> Row:
    wanted, label, tone = _DECISIONS[event["decision"]]
    reported = [
        {"reason": note["reason"] or note["event"], "result": reported_result(note["result"])}
        for note in event["reported"]
    ]
    refusal = plain(event["refusal"] or "", name_of)
    return Row(event["time_ms"], (wanted,), label, tone, event["action"], refusal, reported)
