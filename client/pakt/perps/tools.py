"""The perpetuals tools as SDK methods."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from decimal import Decimal
from typing import Self

from pakt.account import Account
from pakt.drafting.editing import Number, exact
from pakt.perps import closing, loss_caps, opening, protecting
from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.records import (
    AccountSummary,
    FundingRate,
    Instrument,
    Market,
    Position,
    Positions,
    Report,
    Side,
)
from pakt.perps.stops import with_triggers
from pakt.perps.ticket import Ticket
from pakt.perps.venue import PerpVenue
from pakt_proto.faults import Fault, invalid

MAX_FUNDING_HOURS = 168
MAX_REASON_BYTES = 2000
_HOUR_MS = 3_600_000


class Perps:
    """A market is "BTC", "BTC-USD" or "xyz:TSLA". Reads are live, and need no active Pakt.

    A write returns a Report, refused or not. It raises a Fault only when it has submitted nothing.
    Threads may share it: writes in one market take turns.
    """

    def __init__(
        self, account: Account, venue: PerpVenue | None = None, *, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self.account, self._sleep = account, sleep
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
        return replace(self.venue.account(), loss_caps=loss_caps.read(self.account))

    def get_funding_history(self, market: str, hours: int = 24) -> list[FundingRate]:
        """Oldest first."""
        if type(hours) is not int or not 1 <= hours <= MAX_FUNDING_HOURS:
            raise invalid(f"hours: must be a whole number from 1 to {MAX_FUNDING_HOURS}")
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
    ) -> Report:
        """`size_usd` is the notional, not the margin."""
        if side not in ("long", "short"):
            raise invalid('side: must be "long" or "short"')
        if type(leverage) is not int or not 1 <= leverage <= 1000:
            raise invalid("leverage: must be a whole number from 1 to the market's maximum")
        size = _amount(size_usd, "size_usd")
        stop = None if stop_loss_price is None else _amount(stop_loss_price, "stop_loss_price")
        take_profit = None if take_profit_price is None else _amount(take_profit_price, "take_profit_price")
        with self._ticket(market, reason) as ticket:
            opening.open_position(ticket, side, size, leverage, stop, take_profit)
        ticket.show_loss_caps()
        return ticket.report

    def close_position(self, market: str, size_usd: Number | None = None, *, reason: str) -> Report:
        """All of it, unless `size_usd` is less."""
        size = None if size_usd is None else _amount(size_usd, "size_usd")
        with self._ticket(market, reason) as ticket:
            closing.close_position(ticket, size, self._last_seen.get(ticket.instrument.name))
        return ticket.report

    def adjust_stop_loss(
        self, market: str, new_stop_loss_price: Number, *, reason: str = "tighten the stop"
    ) -> Report:
        """Tightens only. Places the new stop, and then cancels the old."""
        price = _amount(new_stop_loss_price, "new_stop_loss_price")
        with self._ticket(market, reason) as ticket:
            protecting.adjust_stop(ticket, price)
        return ticket.report

    def cancel_stop_loss(self, market: str, *, reason: str = "cancel the stop") -> Report:
        with self._ticket(market, reason) as ticket:
            protecting.cancel_stops(ticket)
        return ticket.report

    def _follow_pakt(self) -> None:
        """The owner may have activated one for another sub-account."""
        self.venue.use_account(self.account.funds_address())

    def _ticket(self, market: str, reason: str) -> AbstractContextManager[Ticket]:
        # Checked first, since the witness would only turn it down after the trade.
        encoded = reason.encode(errors="replace")
        if not reason.strip() or len(encoded) > MAX_REASON_BYTES:
            raise invalid(f"reason: must say why, in at most {MAX_REASON_BYTES} bytes")
        return self.ticket(self.venue.instrument(market), encoded.decode())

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


def _amount(number: Number, name: str) -> Decimal:
    if value := exact(number, name):
        return Decimal(value.numerator) / value.denominator
    raise invalid(f"{name}: must be more than 0")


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
