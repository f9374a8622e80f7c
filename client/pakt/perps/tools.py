"""The perpetuals tools as SDK methods."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, Self

from pakt.account import Account
from pakt.drafting.editing import Number
from pakt.marks import state_directory
from pakt.perps import (
    arguments,
    closing,
    isolated,
    loss_caps,
    opening,
    orders,
    protecting,
    resuming,
    take_profits,
)
from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.journal import Journal
from pakt.perps.records import (
    AccountSummary,
    Candle,
    Fill,
    FundingRate,
    Instrument,
    Interval,
    MarginMode,
    Market,
    OpenOrder,
    OrderBook,
    Position,
    Positions,
    Report,
    Side,
    TimeInForce,
    to_json,
)
from pakt.perps.stops import with_triggers
from pakt.perps.ticket import Ticket
from pakt.perps.together import together
from pakt.perps.venue import PerpVenue
from pakt.signed_pakt import decoded
from pakt_proto.faults import Fault, invalid

MAX_FUNDING_HOURS = 168
MAX_CANDLES = 500
MAX_FILLS = 200
MAX_BOOK_DEPTH = 20
MAX_REASON_BYTES = 2000
_HOUR_MS = 3_600_000
_UNITS_MS = {"m": 60_000, "h": _HOUR_MS, "d": 24 * _HOUR_MS, "w": 168 * _HOUR_MS}


class Perps:
    """A market is "BTC", "BTC-USD" or "xyz:TSLA". Reads are live, and need no active Pakt.

    A write returns a Report, refused or not. It raises a Fault only when it has submitted nothing.
    Threads may share it: writes in one market take turns.

    A write with an `idempotency_key` takes effect once, however often and from whichever process it is
    called. The keys are kept in `keys_folder`.
    """

    def __init__(
        self,
        account: Account,
        venue: PerpVenue | None = None,
        *,
        sleep: Callable[[float], None] = time.sleep,
        keys_folder: Path | None = None,
    ) -> None:
        self.account, self._sleep = account, sleep
        self._journal = Journal((keys_folder or state_directory()) / account.id.hex() / "keys")
        self._turns: dict[int, threading.Lock] = {}
        # A hint for closing while the account cannot be read. Reads never use it.
        self._last_seen: dict[str, Position | None] = {}
        self.venue = venue or _hyperliquid(account)

    def get_market(self, market: str) -> Market:
        return self.venue.market(self.venue.instrument(market))

    def get_position(self, market: str | None = None) -> Positions:
        """Each open position, or the one in that market, with its triggers if those can be read."""
        self._follow_pakt()
        positions = self.venue.positions(None if market is None else self.venue.instrument(market))
        self._last_seen.update({position.market: position for position in positions})
        try:
            triggers = self.venue.triggers([position.market for position in positions])
        except Fault:
            return positions
        return Positions((with_triggers(position, triggers) for position in positions), positions.notes)

    def get_account(self) -> AccountSummary:
        self._follow_pakt()
        caps, summary = together(partial(loss_caps.read, self.account), self.venue.account)
        return replace(summary, loss_caps=caps)

    def get_orders(self, market: str | None = None) -> list[OpenOrder]:
        """Resting orders and triggers, the owner's included."""
        self._follow_pakt()
        if market is not None:
            return self.venue.open_orders(self.venue.instrument(market))
        assets: list[int] = []
        with suppress(Fault):
            allowed = decoded(self.account.active_pakt().activation.canonical_ssz).policy.assets
            assets = [each for each in allowed or () if isinstance(each, int)]
        return self.venue.all_open_orders(assets)

    def get_fills(self, market: str | None = None, limit: int = 20) -> list[Fill]:
        """Newest first, each with its realised profit and its cause, such as a stop."""
        arguments.require_count(limit, "limit", MAX_FILLS)
        self._follow_pakt()
        return self.venue.fills(None if market is None else self.venue.instrument(market), limit)

    def get_candles(self, market: str, interval: Interval = "1h", count: int = 24) -> list[Candle]:
        """Oldest first. The last is still forming."""
        arguments.require_one_of(interval, "interval", Interval)
        arguments.require_count(count, "count", MAX_CANDLES)
        now_ms = self.account.connection.clock()
        start_ms = max(0, now_ms - count * int(interval[:-1]) * _UNITS_MS[interval[-1]])
        return self.venue.candles(self.venue.instrument(market), interval, start_ms, now_ms)[-count:]

    def get_order_book(self, market: str, depth: int = 10) -> OrderBook:
        arguments.require_count(depth, "depth", MAX_BOOK_DEPTH)
        return self.venue.order_book(self.venue.instrument(market), depth)

    def get_funding_history(self, market: str, hours: int = 24) -> list[FundingRate]:
        """Oldest first."""
        arguments.require_count(hours, "hours", MAX_FUNDING_HOURS)
        start_ms = self.account.connection.clock() - hours * _HOUR_MS + 1
        return self.venue.funding_history(self.venue.instrument(market), start_ms)

    def open_position(
        self,
        market: str,
        side: Side,
        size_usd: Number,
        leverage: int,
        stop_loss_price: Number | None = None,
        take_profit_price: Number | None = None,
        *,
        reason: str,
        limit_price: Number | None = None,
        time_in_force: TimeInForce | None = None,
        margin_mode: MarginMode | None = None,
        idempotency_key: str | None = None,
    ) -> Report:
        """`size_usd` is the notional, not the margin. With a `limit_price` it rests, if the Pakt allows."""
        if side not in ("long", "short"):
            raise invalid('side: must be "long" or "short"')
        if type(leverage) is not int or not 1 <= leverage <= 1000:
            raise invalid("leverage: must be a whole number from 1 to the market's maximum")
        if margin_mode is not None:
            arguments.require_one_of(margin_mode, "margin_mode", MarginMode)
        request = opening.Request(
            side=side,
            size_usd=arguments.amount(size_usd, "size_usd"),
            leverage=leverage,
            margin_mode=margin_mode,
            stop=arguments.optional_amount(stop_loss_price, "stop_loss_price"),
            take_profit=arguments.optional_amount(take_profit_price, "take_profit_price"),
            limit=arguments.limit(limit_price, time_in_force),
        )

        def write(ticket: Ticket) -> None:
            opening.open_position(ticket, request)
            ticket.show_loss_caps()

        return self._write(market, reason, idempotency_key, ("open_position", request), write)

    def close_position(
        self,
        market: str,
        size_usd: Number | None = None,
        *,
        reason: str,
        limit_price: Number | None = None,
        time_in_force: TimeInForce | None = None,
        idempotency_key: str | None = None,
    ) -> Report:
        """All of it, unless `size_usd` is less."""
        size, limit = (
            arguments.optional_amount(size_usd, "size_usd"),
            arguments.limit(limit_price, time_in_force),
        )

        def write(ticket: Ticket) -> None:
            closing.close_position(ticket, size, self._last_seen.get(ticket.instrument.name), limit)

        return self._write(market, reason, idempotency_key, ("close_position", size, limit), write)

    def adjust_stop_loss(
        self,
        market: str,
        new_stop_loss_price: Number,
        *,
        reason: str = "tighten the stop",
        idempotency_key: str | None = None,
    ) -> Report:
        """Tightens only. Places the new stop, and then cancels the old."""
        price = arguments.amount(new_stop_loss_price, "new_stop_loss_price")
        write = partial(protecting.adjust_stop, price=price)
        return self._write(market, reason, idempotency_key, ("adjust_stop_loss", price), write)

    def cancel_stop_loss(
        self, market: str, *, reason: str = "cancel the stop", idempotency_key: str | None = None
    ) -> Report:
        return self._write(market, reason, idempotency_key, ("cancel_stop_loss",), protecting.cancel_stops)

    def set_take_profit(
        self,
        market: str,
        take_profit_price: Number,
        *,
        reason: str = "set the take-profit",
        idempotency_key: str | None = None,
    ) -> Report:
        """For the whole position, in place of any that it has."""
        price = arguments.amount(take_profit_price, "take_profit_price")
        write = partial(take_profits.set_take_profit, price=price)
        return self._write(market, reason, idempotency_key, ("set_take_profit", price), write)

    def cancel_take_profit(
        self, market: str, *, reason: str = "cancel the take-profit", idempotency_key: str | None = None
    ) -> Report:
        write = take_profits.cancel_take_profits
        return self._write(market, reason, idempotency_key, ("cancel_take_profit",), write)

    def cancel_orders(
        self,
        market: str,
        order_ids: Sequence[int] | None = None,
        *,
        reason: str = "cancel orders",
        idempotency_key: str | None = None,
    ) -> Report:
        """Those with these ids, or every limit order in the market. One that is gone spoils no other."""
        ids = None if order_ids is None else arguments.order_ids(order_ids)
        write = partial(orders.cancel_orders, order_ids=ids)
        return self._write(market, reason, idempotency_key, ("cancel_orders", ids), write)

    def adjust_isolated_margin(
        self,
        market: str,
        add_usd: Number | None = None,
        remove_usd: Number | None = None,
        *,
        reason: str,
        idempotency_key: str | None = None,
    ) -> Report:
        added, removed = (
            arguments.optional_amount(add_usd, "add_usd"),
            arguments.optional_amount(remove_usd, "remove_usd"),
        )
        if (added is None) == (removed is None):
            raise invalid("give either add_usd or remove_usd")
        usd = (added or Decimal(0)) - (removed or 0)
        write = partial(isolated.move_margin, usd=usd)
        return self._write(market, reason, idempotency_key, ("adjust_isolated_margin", usd), write)

    def _follow_pakt(self) -> None:
        """The owner may have activated one for another sub-account."""
        self.venue.use_account(self.account.funds_address())

    def _write(
        self,
        market: str,
        reason: str,
        key: str | None,
        request: tuple[Any, ...],
        write: Callable[[Ticket], None],
    ) -> Report:
        """`request` is what a repeat of the key must also ask for."""
        # Checked first, since the witness would only turn it down after the trade.
        encoded = reason.encode(errors="replace")
        if not reason.strip() or len(encoded) > MAX_REASON_BYTES:
            raise invalid(f"reason: must say why, in at most {MAX_REASON_BYTES} bytes")
        instrument = self.venue.instrument(market)
        with self.ticket(instrument, encoded.decode()) as ticket:
            if key is None:
                write(ticket)
            else:
                with self._journal.entry(key, json.dumps([instrument.name, *to_json(request)])) as entry:
                    return resuming.write_once(ticket, entry, write)
        return ticket.report

    @contextmanager
    def ticket(self, instrument: Instrument, reason: str) -> Iterator[Ticket]:
        """The market's turn for one write, whose steps are recorded when it ends."""
        ticket = Ticket(self.account, self.venue, instrument, reason, self._sleep)
        try:
            with self._turns.setdefault(instrument.asset, threading.Lock()):
                yield ticket
                if ticket.report.position or ticket.report.protection == "flat":
                    self._last_seen[instrument.name] = ticket.report.position
        finally:
            ticket.record()

    def close(self) -> None:
        self.venue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _hyperliquid(account: Account) -> HyperliquidVenue:
    connection, profile = account.connection, account.connection.profile
    if not profile.hyperliquid_url:
        raise invalid("the profile has no hyperliquid_url, which the perpetuals tools read and submit to")
    return HyperliquidVenue(
        profile.hyperliquid_url,
        account.own_address(),
        testnet=profile.network == "testnet",
        clock=connection.clock,
    )
