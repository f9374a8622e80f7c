"""One account's facts, and the order in which they are read."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from pakt_attestor.evidence import unavailable
from pakt_attestor.hyperliquid import account_replies as replies
from pakt_attestor.hyperliquid.budget import weight_of
from pakt_attestor.hyperliquid.markets import Markets
from pakt_attestor.hyperliquid.reading import Fact, Gate, Lifetimes, Reading
from pakt_proto.v1.hyperliquid_pb2 import (
    TRIGGER_STOP_MARKET,
    AccountQuery,
    HyperliquidAccount,
    HyperliquidFreshness,
    OpenOrder,
    Position,
)
from pakt_venues.hyperliquid.fields import BadReply
from pakt_venues.hyperliquid.ids import dex_of
from pakt_venues.hyperliquid.listings import MAIN_DEX, Dex, Listing, UnknownCoin

T = TypeVar("T")

_UNIFIED = "unifiedAccount"
# Each costs 20 weight. The enclave assumes 1× for the rest.
_MAX_RESTING_SETTINGS = 10
_MAX_DOCUMENTS = 4
_TRIES_FOR_STEADY_STOPS = 3


class Document(NamedTuple):
    """Evidence as it was assembled for a query."""

    query: AccountQuery
    facts: HyperliquidAccount
    made_ms: int
    lapses_ms: int

    def meets(self, bounds: HyperliquidFreshness) -> bool:
        facts, settings_ms = self.facts, bounds.settings_ms
        return (
            facts.positions_time_ms >= bounds.positions_ms
            and facts.orders_time_ms >= bounds.orders_ms
            and facts.mode_time_ms >= bounds.mode_ms
            and facts.fees_time_ms >= bounds.fees_ms
            and not (bounds.positions_after_orders and facts.positions_time_ms < facts.orders_read_by_ms)
            and not (bounds.steady_stops and _has_outdated_stops(facts))
            and all(setting.time_ms >= settings_ms.get(setting.asset, 0) for setting in facts.settings)
        )


class Holdings(NamedTuple):
    """Read as one fact, so that money moved between dexes is not seen on both for a lifetime."""

    equities: dict[int, int]
    positions: dict[int, Position]
    # None unless the account is unified.
    spot_usdc_micro: int | None
    # What tells each position from any other, and the ticket of the first read that showed it.
    sightings: dict[int, tuple[replies.Identity, int]]


class Account:
    """Only the reader inside the gate changes it. Anyone may look at `documents`."""

    __slots__ = ("documents", "facts", "gate", "holdings", "refresh_due_ms")

    def __init__(self) -> None:
        self.gate = Gate()
        self.facts: dict[Hashable, Fact[Any]] = {}
        self.holdings: Fact[Holdings] | None = None
        self.documents: tuple[Document, ...] = ()
        # When a refresh that the budget put off was promised for; zero if none was.
        self.refresh_due_ms = 0

    def document(self, query: AccountQuery, bounds: HyperliquidFreshness, now_ms: int) -> Document | None:
        for document in self.documents:
            if document.made_ms <= now_ms < document.lapses_ms and document.query == query:
                return document if document.meets(bounds) else None
        return None

    def publish(self, document: Document) -> None:
        """Documents with other positions go, so that no query is answered with what has been superseded."""
        time_ms = document.facts.positions_time_ms
        others = [
            other
            for other in self.documents
            if other.query != document.query and other.facts.positions_time_ms == time_ms
        ]
        self.documents = (document, *others)[:_MAX_DOCUMENTS]


class AccountReader:
    """Assembles one answer from an account's facts, reading those that will not do."""

    def __init__(
        self,
        account: Account,
        markets: Markets,
        lifetimes: Lifetimes,
        reading: Reading,
        query: AccountQuery,
        bounds: HyperliquidFreshness,
        refresh_after: int,
    ) -> None:
        self._account = account
        self._markets = markets
        self._lifetimes = lifetimes
        self._reading = reading
        self._query = query
        self._bounds = bounds
        self._refresh_after = refresh_after
        self._user = "0x" + query.user.hex()
        self._assets = sorted(set(query.assets))
        self._listings: dict[int, Listing] = {}
        # Whether all that a refresh would read was read for this call.
        self.read_now = False

    def weight(self) -> int:
        """Roughly what `read` will cost, judged by the facts at hand."""
        lifetimes, bounds, known = self._lifetimes, self._bounds, self._account.holdings
        dexes = known.value.equities if known else (0,)
        held = known.value.positions if known else {}
        wanted: list[tuple[str, int | None, int, int]] = [
            ("userAbstraction", None, lifetimes.mode_ms, bounds.mode_ms),
            ("userFees", None, lifetimes.fees_ms, bounds.fees_ms),
        ]
        wanted += [
            ("frontendOpenOrders", dex, lifetimes.orders_ms, bounds.orders_ms)
            for dex in dexes
            if dex == 0 or self._query.all_dexes or dex in self._query.dexes
        ]
        wanted += [
            ("activeAssetData", asset, lifetimes.settings_ms, bounds.settings_ms.get(asset, 0))
            for asset in self._assets
            if asset not in held
        ]
        return weight_of("clearinghouseState") * (len(dexes) + 1) + sum(
            weight_of(kind)
            for kind, key, lifetime_ms, not_before_ms in wanted
            if not (fact := self._account.facts.get((kind, key)))
            or not self._reading.can_use(fact, lifetime_ms, not_before_ms)
        )

    def read(self) -> HyperliquidAccount:
        try:
            for _ in range(_TRIES_FOR_STEADY_STOPS):
                facts = self._assemble()
                if not (self._bounds.steady_stops and _has_outdated_stops(facts)):
                    return facts
            raise unavailable("a position kept changing while its stops were read")
        except BadReply as error:
            raise unavailable(f"Hyperliquid's listings are unusable: {error}") from None

    def _assemble(self) -> HyperliquidAccount:
        lifetimes, bounds = self._lifetimes, self._bounds
        mode = self._fact("userAbstraction", {}, replies.parse_mode, lifetimes.mode_ms, bounds.mode_ms)
        fees = self._fact("userFees", {}, replies.parse_taker_rate_e8, lifetimes.fees_ms, bounds.fees_ms)
        unified = mode.value == _UNIFIED
        asked = {0, *self._query.dexes, *map(dex_of, self._assets)}
        dexes = self._usdc_dexes(asked, everywhere=unified or self._query.all_dexes)
        # Orders show a position's own stops only if it was the same before they were read, and after.
        before = self._holdings(dexes, unified, [mode]).value.sightings if bounds.steady_stops else {}
        orders_by_dex = {
            dex.number: self._orders(dex, before)
            for dex in dexes
            if self._query.all_dexes or dex.number in asked
        }
        orders = list(orders_by_dex.values())
        read_by_ms = max(fact.ended_ms for fact in orders)
        # A replica that lags could otherwise lack the fill of a resting order that is already unlisted.
        since_ms = read_by_ms if bounds.positions_after_orders else 0
        holdings = self._holdings(dexes, unified, [mode, *orders], since_ms)
        oldest_ticket = min(fact.ticket for fact in orders)
        facts = HyperliquidAccount(
            mode=mode.value,
            mode_time_ms=mode.time_ms,
            taker_rate_e8=fees.value,
            fees_time_ms=fees.time_ms,
            orders=[order for fact in orders for order in fact.value],
            orders_time_ms=min(fact.time_ms for fact in orders),
            orders_read_by_ms=read_by_ms,
            positions=holdings.value.positions.values(),
            spot_usdc_micro=holdings.value.spot_usdc_micro or 0,
            positions_time_ms=holdings.time_ms,
        )
        for position in facts.positions:
            _, first_seen = holdings.value.sightings[position.asset]
            own_orders = orders_by_dex.get(dex_of(position.asset))
            position.steady = own_orders is not None and first_seen < own_orders.ticket
        for number, equity in holdings.value.equities.items():
            facts.dexes.add(dex=number, cross_equity_usd_micro=equity)
        resting = {order.asset for order in facts.orders if not order.reduce_only}
        flat = sorted(resting.difference(holdings.value.positions, self._assets))
        for asset in self._assets + flat[:_MAX_RESTING_SETTINGS]:
            if setting := self._setting(asset, holdings):
                leverage, isolated = setting.value
                facts.settings.add(asset=asset, leverage=leverage, isolated=isolated, time_ms=setting.time_ms)
                if asset in self._assets:
                    oldest_ticket = min(oldest_ticket, setting.ticket)
        self.read_now = oldest_ticket > self._reading.call.ticket
        return facts

    def _fact(
        self,
        kind: str,
        arguments: dict[str, str],
        parse: Callable[[Any], T],
        lifetime_ms: int,
        not_before_ms: int,
        after: int = 0,
        key: Hashable = None,
    ) -> Fact[T]:
        fact = self._account.facts.get((kind, key))
        if fact is None or not self._reading.can_use(fact, lifetime_ms, not_before_ms, after):
            request = {"type": kind, "user": self._user, **arguments}
            fact = self._account.facts[kind, key] = self._reading.undated(request, parse, not_before_ms)
        return self._reading.use(fact, lifetime_ms)

    def _usdc_dexes(self, asked: set[int], everywhere: bool) -> list[Dex]:
        dexes = [MAIN_DEX]
        if everywhere or len(asked) > 1:
            listed = self._markets.dexes(self._reading)
            dexes = [listed[number] for number in range(listed.count) if everywhere or number in asked]
        for dex in dexes:
            listing = self._markets.listing(self._reading, dex)
            if listing.is_usdc:
                self._listings[dex.number] = listing
            elif dex is MAIN_DEX:
                raise BadReply("the main dex's collateral is not USDC")
        return [dex for dex in dexes if dex.number in self._listings]

    def _find(self, dex: Dex, coin: str) -> tuple[int, int]:
        try:
            return self._listings[dex.number].find(coin)
        except UnknownCoin:
            # It may have been listed since.
            self._listings[dex.number] = self._markets.listing(self._reading, dex, self._reading.call.ticket)
            return self._listings[dex.number].find(coin)

    def _orders(self, dex: Dex, sightings: dict[int, tuple[replies.Identity, int]]) -> Fact[list[OpenOrder]]:
        changes = [ticket for asset, (_, ticket) in sightings.items() if dex_of(asset) == dex.number]
        return self._fact(
            "frontendOpenOrders",
            {"dex": dex.name},
            partial(replies.parse_orders, partial(self._find, dex)),
            self._lifetimes.orders_ms,
            self._bounds.orders_ms,
            max([self._refresh_after, *changes]),
            key=dex.number,
        )

    def _holdings(
        self, dexes: list[Dex], unified: bool, earlier: list[Fact[Any]], since_ms: int = 0
    ) -> Fact[Holdings]:
        """Positions follow `earlier` both in our order and in the venue's time, as replies can lag."""
        bounds, lifetime_ms = self._bounds, self._lifetimes.positions_ms
        not_before_ms = max(
            since_ms,
            bounds.positions_ms,
            *[fact.time_ms for fact in earlier],
            # A held asset's setting comes with its position.
            *[bounds.settings_ms.get(asset, 0) for asset in self._assets],
        )
        after = max(self._refresh_after, *[fact.ticket for fact in earlier])
        known = self._account.holdings
        if (
            known
            and self._reading.can_use(known, lifetime_ms, not_before_ms, after)
            and list(known.value.equities) == [dex.number for dex in dexes]
            and (known.value.spot_usdc_micro is not None) == unified
        ):
            return self._reading.use(known, lifetime_ms)
        holdings = self._account.holdings = self._read_holdings(dexes, unified, not_before_ms)
        if known:
            for asset in known.value.positions.keys() - holdings.value.positions.keys():
                self._account.facts["activeAssetData", asset] = _held_setting(known, asset)
        return self._reading.use(holdings, lifetime_ms)

    def _read_holdings(self, dexes: list[Dex], unified: bool, not_before_ms: int) -> Fact[Holdings]:
        states, equities, positions, sightings = [], {}, {}, {}
        known = self._account.holdings.value.sightings if self._account.holdings else {}
        if unified:
            # An entry price can be repeated, so only a read of this same call vouches for the position.
            known = {asset: seen for asset, seen in known.items() if seen[1] > self._reading.call.ticket}
        for dex in dexes:
            parse = partial(replies.parse_state, partial(self._find, dex), unified)
            states.append(self._reading.state(self._user, dex.name, parse, not_before_ms))
            equities[dex.number], held = states[-1].value
            for asset, (position, identity) in held.items():
                positions[asset] = position
                is_unchanged = asset in known and known[asset][0] == identity
                sightings[asset] = known[asset] if is_unchanged else (identity, states[-1].ticket)
        spot = None
        if unified:
            request = {"type": "spotClearinghouseState", "user": self._user}
            spot = self._reading.ask(request, replies.parse_spot_usdc_micro)
        time_ms = min(state.time_ms for state in states)
        return Fact(
            Holdings(equities, positions, spot, sightings), time_ms, states[0].started_ms, states[0].ticket
        )

    def _setting(self, asset: int, holdings: Fact[Holdings]) -> Fact[replies.Setting] | None:
        if asset in holdings.value.positions:
            return _held_setting(holdings, asset)
        listing = self._listings.get(dex_of(asset))
        if listing is None:
            return None
        coin = listing.live_coin(asset)
        if coin is None:
            return None
        return self._fact(
            "activeAssetData",
            {"coin": coin},
            replies.parse_setting,
            self._lifetimes.settings_ms,
            self._bounds.settings_ms.get(asset, 0),
            self._refresh_after if asset in self._assets else 0,
            key=asset,
        )


def _has_outdated_stops(facts: HyperliquidAccount) -> bool:
    stopped = {order.asset for order in facts.orders if order.trigger == TRIGGER_STOP_MARKET}
    return any(position.asset in stopped and not position.steady for position in facts.positions)


def _held_setting(holdings: Fact[Holdings], asset: int) -> Fact[replies.Setting]:
    position = holdings.value.positions[asset]
    return Fact(
        (position.leverage, position.isolated), holdings.time_ms, holdings.started_ms, holdings.ticket
    )
