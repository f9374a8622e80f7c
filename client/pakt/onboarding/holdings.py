"""What an account has open at Hyperliquid, read straight from the venue."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from pakt.onboarding.venue import Venue
from pakt.perps.hyperliquid import replies
from pakt.perps.records import Instrument, Position, text
from pakt_proto.faults import Fault, printable
from pakt_venues.hyperliquid import ids, models
from pakt_venues.hyperliquid.fields import BadReply, parse
from pakt_venues.hyperliquid.listings import MAIN_DEX, Dex, DexList, Listing

# A dex's orders cost 20 of the venue's 1,200 weight a minute. Mainnet has about 11 dexes, and testnet over 200.
_MAX_DEXES_READ_WHOLE = 16


class Held(NamedTuple):
    instrument: Instrument
    position: Position

    def __str__(self) -> str:
        held = self.position
        margin = ", isolated" if held.margin_mode == "isolated" else ""
        return f"{held.market}: {held.side} {text(held.size)}, worth ${held.size_usd:,.2f}{margin}"


class Resting(NamedTuple):
    instrument: Instrument
    order: models.Order

    def __str__(self) -> str:
        order = self.order
        kind = str(order.order_type or "").lower()[:40]
        side, size = "buy" if order.side == "B" else "sell", _plain(order.sz)
        price = _plain(order.trigger_px if order.is_trigger else order.limit_px)
        amount = "the whole position" if size == "0" else size
        return printable(f"{order.coin}: {kind} order to {side} {amount} at {price}")


@dataclass
class Holdings:
    positions: list[Held] = field(default_factory=list)
    orders: list[Resting] = field(default_factory=list)
    # In markets that the Pakt does not trade, and so the owner's own.
    others: list[Held | Resting] = field(default_factory=list)
    # What could not be read, and why. Something may be open there.
    unread: list[str] = field(default_factory=list)
    # The numbers of the dexes that have, or may have, something open in the Pakt's markets.
    dexes: set[int] = field(default_factory=set)
    # Those with a position, even one whose row cannot be read.
    held_markets: set[str] = field(default_factory=set)

    @property
    def is_empty(self) -> bool:
        return not (self.positions or self.orders or self.unread)

    def lines(self) -> list[str]:
        return [*map(str, self.positions), *map(str, self.orders), *self.unread]


class Reader:
    """Of the markets with these asset ids, or of every market. One dex that fails hides no other."""

    def __init__(self, venue: Venue, assets: Collection[int] | None) -> None:
        self._venue, self._assets = venue, assets
        self._dex_list: DexList | None = None
        self._listings: dict[int, Listing] = {}

    def read(self, only: Collection[int] | None = None) -> Holdings:
        """`only` takes an earlier reading's `dexes`."""
        holdings = Holdings()
        numbers = self._dex_numbers(holdings) if only is None else only
        for number in sorted(numbers):
            try:
                self._read_dex(holdings, self._dex(number), skip_idle=len(numbers) > _MAX_DEXES_READ_WHOLE)
            except (Fault, BadReply) as error:
                problem = error.message if isinstance(error, Fault) else printable(str(error))
                holdings.unread.append(
                    f"Not known for {f'dex {number}' if number else 'the main dex'}: {problem}"
                )
                holdings.dexes.add(number)
        return holdings

    def _dex_numbers(self, holdings: Holdings) -> Collection[int]:
        if self._assets is not None:
            return {ids.dex_of(asset) for asset in self._assets}
        try:
            return range(self._dexes().count)
        except Fault as fault:
            holdings.unread.append(f"Not known beyond the main dex: {fault.message}")
            return [MAIN_DEX.number]

    def _dexes(self) -> DexList:
        self._dex_list = self._dex_list or self._venue.read("perpDexs", DexList)
        return self._dex_list

    def _dex(self, number: int) -> Dex:
        if number == MAIN_DEX.number:
            return MAIN_DEX
        if number >= self._dexes().count:
            raise BadReply("the venue does not list it")
        return self._dexes()[number]

    def _read_dex(self, holdings: Holdings, dex: Dex, *, skip_idle: bool) -> None:
        def ask(kind: str, parser: Callable[[Any], Any]) -> Any:
            return self._venue.read(kind, parser, user=f"0x{self._venue.user.hex()}", dex=dex.name)

        if skip_idle and dex != MAIN_DEX:
            state = ask("clearinghouseState", replies.dex_state)
            if not (state.account_value or state.positions or state.unreadable):
                return
        # Orders first: one that fills between the two reads then shows as a position, and is not missed.
        try:
            orders = ask("frontendOpenOrders", partial(parse, model=list[models.Order]))
        except Fault as fault:
            # Positions can be closed without them.
            orders = []
            holdings.unread.append(f"Orders on {dex.name or 'the main dex'} are not known: {fault.message}")
            holdings.dexes.add(dex.number)
        state = ask("clearinghouseState", replies.dex_state)
        for market, problem in state.unreadable.items():
            holdings.unread.append(printable(f"A position in {market[:64]} cannot be read: {problem}"))
            holdings.held_markets.add(market)
            holdings.dexes.add(dex.number)
        for position in state.positions:
            holdings.held_markets.add(position.market)
            self._add(holdings, dex, Held(self._instrument(dex, position.market), position))
        for order in orders:
            if ids.is_perp(order.coin):
                self._add(holdings, dex, Resting(self._instrument(dex, order.coin), order))

    def _add(self, holdings: Holdings, dex: Dex, item: Held | Resting) -> None:
        if self._assets is not None and item.instrument.asset not in self._assets:
            holdings.others.append(item)
            return
        holdings.dexes.add(dex.number)
        if isinstance(item, Held):
            holdings.positions.append(item)
        else:
            holdings.orders.append(item)

    def _instrument(self, dex: Dex, coin: str) -> Instrument:
        if dex.number not in self._listings:
            listing = self._venue.read("metaAndAssetCtxs", partial(Listing, dex.number), dex=dex.name)
            self._listings[dex.number] = listing
        asset, size_decimals = self._listings[dex.number].find(coin)
        return Instrument(asset, coin, size_decimals)


def _plain(number: object) -> str:
    try:
        return text(round(Decimal(str(number)), 8))
    except ArithmeticError:
        return "an unknown amount"
