"""Which of an account's facts are read for a need, and in what order."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pakt_attestor.evidence import unavailable
from pakt_attestor.hyperliquid import account_replies as replies
from pakt_attestor.hyperliquid.accounts import Account, has_outdated_stops
from pakt_attestor.hyperliquid.facts import Fact, Lifetimes
from pakt_attestor.hyperliquid.holdings import MANY_DEXES, Coverage, Holdings, NewDex
from pakt_attestor.hyperliquid.listings import FEW_DEXES, Listings
from pakt_attestor.hyperliquid.reading import JUST_BEFORE_MS, Reading
from pakt_attestor.hyperliquid.routes import STATE
from pakt_attestor.hyperliquid.user_stream import ALL_STATES
from pakt_proto.v1.hyperliquid_pb2 import (
    TRIGGER_STOP_MARKET,
    AccountQuery,
    HyperliquidAccount,
    HyperliquidFreshness,
    OpenOrder,
)
from pakt_venues.hyperliquid.fields import BadReply
from pakt_venues.hyperliquid.ids import dex_of
from pakt_venues.hyperliquid.listings import Dex

_MODE, _FEES, _ORDERS, _SETTING = "userAbstraction", "userFees", "frontendOpenOrders", "activeAssetData"
_UNIFIED = "unifiedAccount"
_TRADING_MODES = ("default", "disabled", _UNIFIED)
# Each costs 20 weight. The enclave assumes 1× for the rest.
_MAX_RESTING_SETTINGS = 10
_TRIES = 4
# No reservation waits for the mode or the fees, so they lose little by an early date.
_SLACK_MS = {_MODE: 10_000, _FEES: 10_000, _ORDERS: JUST_BEFORE_MS, _SETTING: JUST_BEFORE_MS}


class _Wanted(NamedTuple):
    """A slow fact, and how new it must be."""

    kind: str
    # The dex or the asset, if it is of one.
    key: int | None
    lifetime_ms: int
    not_before_ms: int
    # A ticket.
    after: int = 0


# With the request's other fields, and how its reply is read.
_Request = tuple[_Wanted, dict[str, str], Callable[[Any], Any]]


class AccountReader:
    """Assembles one answer from an account's facts, reading those that will not do."""

    def __init__(
        self,
        account: Account,
        listings: Listings,
        lifetimes: Lifetimes,
        reading: Reading,
        query: AccountQuery,
        bounds: HyperliquidFreshness,
        *,
        refresh_after: int = 0,
        extended_ms: int = 0,
    ) -> None:
        """A slow fact that meets a bound of the need may be up to `extended_ms` old."""
        self._account = account
        self._listings = listings
        self._lifetimes = lifetimes
        self._reading = reading
        self._query = query
        self._bounds = bounds
        self._refresh_after = refresh_after
        self._extended_ms = min(extended_ms, lifetimes.extended_ms)
        self._assets = sorted(set(query.assets))
        self._asked = {0, *query.dexes, *map(dex_of, self._assets)}
        self._mode = _Wanted(_MODE, None, lifetimes.mode_ms, bounds.mode_ms)
        self._fees = _Wanted(_FEES, None, lifetimes.fees_ms, bounds.fees_ms)
        # Whether all that a refresh would read was read for this call.
        self.read_now = False

    def weight(self) -> int:
        """Roughly what `read` will take from the budget, judged by the facts at hand."""
        link, user, known = self._reading.link, self._reading.user, self._account.holdings
        holdings = known.value if known else Holdings({0: 0}, {}, None, {})
        insists = len(holdings.equities) > MANY_DEXES
        unified = holdings.spot_usdc_micro is not None
        # A unified account's positions are steady only within one call, which must read the orders too.
        changes = [self._reading.call.ticket] if unified and self._bounds.steady_stops else []
        wanted = [self._mode, self._fees]
        wanted += [self._orders(dex, changes) for dex in self._dexes_with_orders(holdings)]
        wanted += [self._setting(asset) for asset in self._assets if asset not in holdings.positions]
        slow = [link.cost(each.kind, user, insists=insists) for each in wanted if not self._known(each)]

        requests = len(holdings.equities)
        if requests > FEW_DEXES and link.stream_serves(ALL_STATES, user, insists=insists):
            requests = 0
        holdings_weight = link.cost(STATE, user, insists=insists) * (requests + (1 if unified else 0))
        return sum(slow) + holdings_weight * (2 if slow else 1)

    def read(self) -> HyperliquidAccount:
        try:
            for _ in range(_TRIES):
                with suppress(NewDex):
                    facts = self._assemble()
                    if facts and not (self._bounds.steady_stops and has_outdated_stops(facts)):
                        return facts
            raise unavailable("a position kept changing while its stops were read")
        except BadReply as error:
            raise unavailable(f"Hyperliquid's listings are unusable: {error}") from None

    def _assemble(self) -> HyperliquidAccount | None:
        """Positions, then the slow facts together, then positions again. None if it must start over."""
        last_mode = self._account.facts.get((_MODE, None))
        unified = last_mode is not None and last_mode.value == _UNIFIED
        everywhere = unified or self._query.all_dexes
        coverage = Coverage(self._listings, self._reading, None if everywhere else self._asked)

        # Orders show a position's own stops only if it was the same before they were read, and after.
        before = self._holdings(coverage, unified, []).value
        ordered = self._dexes_with_orders(before)
        dexes = [dex for dex in coverage.dexes if dex.number in ordered]
        mode, fees, *rest = self._facts(
            [
                (self._mode, {}, replies.parse_mode),
                (self._fees, {}, replies.parse_taker_rate_e8),
                *[self._orders_request(coverage, dex, before) for dex in dexes],
                *self._setting_requests(coverage, self._assets, before).values(),
            ]
        )
        if (mode.value == _UNIFIED) != unified:
            return None
        orders_by_dex = {dex.number: fact for dex, fact in zip(dexes, rest, strict=False)}
        orders = list(orders_by_dex.values())

        read_by_ms = max(fact.ended_ms for fact in orders)
        # A replica that lags could otherwise lack the fill of a resting order that is already unlisted.
        since_ms = read_by_ms if self._bounds.positions_after_orders else 0
        holdings = self._holdings(coverage, unified, [mode, *orders], since_ms)
        if not self._dexes_with_orders(holdings.value) <= ordered:
            return None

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
        settings = self._add_settings(facts, coverage, holdings)
        is_read_now = all(fact.ticket > self._reading.call.ticket for fact in [*orders, *settings])
        self.read_now = is_read_now and self._reading.can_use(mode, self._lifetimes.mode_ms)
        return facts

    def _dexes_with_orders(self, holdings: Holdings) -> set[int]:
        dexes = set(holdings.equities)
        if not self._query.all_dexes:
            return dexes & self._asked
        if holdings.spot_usdc_micro is not None or len(dexes) <= FEW_DEXES:
            return dexes
        # A standard account's order can fill only on a dex where it has money.
        funded = {dex for dex, equity in holdings.equities.items() if equity}
        return dexes & {*self._asked, *funded, *map(dex_of, holdings.positions)}

    def _add_settings(
        self, facts: HyperliquidAccount, coverage: Coverage, holdings: Fact[Holdings]
    ) -> list[Fact[replies.Setting]]:
        """Returns those of the assets asked for."""
        held = holdings.value.positions
        resting = {order.asset for order in facts.orders if not order.reduce_only}
        assets = self._assets + sorted(resting.difference(held, self._assets))[:_MAX_RESTING_SETTINGS]
        requests = self._setting_requests(coverage, assets, holdings.value)
        settings = dict(zip(requests, self._facts(list(requests.values())), strict=True))
        settings |= {asset: _held_setting(holdings, asset) for asset in assets if asset in held}
        for asset in assets:
            if setting := settings.get(asset):
                leverage, isolated = setting.value
                facts.settings.add(asset=asset, leverage=leverage, isolated=isolated, time_ms=setting.time_ms)
        return [settings[asset] for asset in self._assets if asset in settings]

    # Slow facts

    def _orders(self, dex: int, changes: Iterable[int]) -> _Wanted:
        after = max([self._refresh_after, *changes])
        return _Wanted(_ORDERS, dex, self._lifetimes.orders_ms, self._bounds.orders_ms, after)

    def _setting(self, asset: int) -> _Wanted:
        after = self._refresh_after if asset in self._assets else 0
        not_before_ms = self._bounds.settings_ms.get(asset, 0)
        return _Wanted(_SETTING, asset, self._lifetimes.settings_ms, not_before_ms, after)

    def _orders_request(self, coverage: Coverage, dex: Dex, before: Holdings) -> _Request:
        sightings = before.sightings if self._bounds.steady_stops else {}
        changes = [ticket for asset, (_, ticket) in sightings.items() if dex_of(asset) == dex.number]
        parse = partial(replies.parse_orders, partial(coverage.find, dex))
        return self._orders(dex.number, changes), {"dex": dex.name}, parse

    def _setting_requests(
        self, coverage: Coverage, assets: list[int], holdings: Holdings
    ) -> dict[int, _Request]:
        """For the assets that are flat and can be traded."""
        requests: dict[int, _Request] = {}
        for asset in assets:
            listing = coverage.listings.get(dex_of(asset))
            if listing and asset not in holdings.positions and (coin := listing.live_coin(asset)):
                requests[asset] = self._setting(asset), {"coin": coin}, replies.parse_setting
        return requests

    def _facts(self, requests: list[_Request]) -> list[Fact[Any]]:
        known = {wanted: self._known(wanted) for wanted, _, _ in requests}
        missing = [request for request in requests if known[request[0]] is None]
        read = iter(self._reading.link.together([partial(self._read, *request) for request in missing]))
        facts = {wanted: fact or next(read) for wanted, fact in known.items()}
        return [self._reading.use(fact, self._lifetime_ms(wanted, fact)) for wanted, fact in facts.items()]

    def _known(self, wanted: _Wanted) -> Fact[Any] | None:
        fact = self._account.facts.get((wanted.kind, wanted.key))
        if fact and self._reading.can_use(
            fact, self._lifetime_ms(wanted, fact), wanted.not_before_ms, wanted.after
        ):
            return fact
        return None

    def _read(self, wanted: _Wanted, arguments: dict[str, str], parse: Callable[[Any], Any]) -> Fact[Any]:
        request = {"type": wanted.kind, "user": self._reading.user, **arguments}
        slack_ms = 0 if self._refresh_after else min(_SLACK_MS[wanted.kind], wanted.lifetime_ms)
        fact = self._reading.undated(request, parse, wanted.not_before_ms, slack_ms=slack_ms)
        self._account.facts[wanted.kind, wanted.key] = fact
        return fact

    def _lifetime_ms(self, wanted: _Wanted, fact: Fact[Any]) -> int:
        if wanted.not_before_ms and self._may_extend(wanted.kind, fact.value):
            return max(wanted.lifetime_ms, self._extended_ms)
        return wanted.lifetime_ms

    def _may_extend(self, kind: str, value: Any) -> bool:
        if self._reading.link.node_serves(kind):
            return False
        if kind == _MODE:
            # Any other mode is a fault, which no refresh would lift once the owner has changed it.
            return value in _TRADING_MODES
        if kind == _ORDERS:
            # Stops are cover, and can be cancelled by hand. Where orders rest, reservations wait for this list.
            is_watched = self._bounds.steady_stops or self._bounds.positions_after_orders
            return not (is_watched or _has_stops(value))
        return True

    # Positions

    def _holdings(
        self, coverage: Coverage, unified: bool, earlier: list[Fact[Any]], since_ms: int = 0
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
        after = max([self._refresh_after, *[fact.ticket for fact in earlier]])
        holdings = known = self._account.holdings
        if not (
            holdings
            and self._reading.can_use(holdings, lifetime_ms, not_before_ms, after)
            and list(holdings.value.equities) == list(coverage.listings)
            and (holdings.value.spot_usdc_micro is not None) == unified
        ):
            holdings = coverage.read_holdings(known.value if known else None, unified, not_before_ms)
            self._account.holdings = holdings
            if known:
                for asset in known.value.positions.keys() - holdings.value.positions.keys():
                    self._account.facts[_SETTING, asset] = _held_setting(known, asset)
        # Only the positions that follow the slow facts go into the evidence.
        return self._reading.use(holdings, lifetime_ms) if earlier else holdings


def _has_stops(orders: list[OpenOrder]) -> bool:
    return any(order.trigger == TRIGGER_STOP_MARKET for order in orders)


def _held_setting(holdings: Fact[Holdings], asset: int) -> Fact[replies.Setting]:
    position = holdings.value.positions[asset]
    return Fact(
        (position.leverage, position.isolated), holdings.time_ms, holdings.started_ms, holdings.ticket
    )
