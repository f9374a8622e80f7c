"""What the page reads straight from Hyperliquid. It shares the venue's rate limit with the agent."""

import json
import threading
from collections import deque
from decimal import Decimal
from typing import Any

from pakt.onboarding.venue import Venue
from pakt.page.equity import Point
from pakt.page.history import Row, fill_rows
from pakt.perps import to_json
from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.records import AccountSummary
from pakt.perps.stops import with_triggers
from pakt.profile import Profile
from pakt_proto.clock import Clock
from pakt_venues.hyperliquid.api import Api

_TIMEOUT_SECS = 5
_MAX_FILLS = 2_000
# A day of readings.
_MAX_POINTS = 5_760


class _AskOnce(Api):
    """Balances, positions, stops and orders rest on the same few replies, so one reading shares them."""

    def __init__(self, url: str) -> None:
        super().__init__(url, _TIMEOUT_SECS)
        self.replies: dict[str, Any] = {}

    def info(self, request: dict[str, Any]) -> Any:
        key, replies = json.dumps(request), self.replies
        if key not in replies:
            replies[key] = super().info(request)
        return replies[key]


class Funds:
    """Of the address that the profile's Pakt trades, which may be a sub-account's."""

    def __init__(self, profile: Profile, clock: Clock) -> None:
        venue = Venue(profile)
        assert profile.hyperliquid_url
        self._assets = profile.markets if isinstance(profile.markets, list) else None
        self._clock = clock
        self._api = _AskOnce(profile.hyperliquid_url)
        self._perps = HyperliquidVenue(self._api, venue.user, testnet=not venue.is_mainnet, clock=clock)
        self._reading = threading.Lock()
        self._points: deque[Point] = deque(maxlen=_MAX_POINTS)

    def holdings(self) -> dict[str, Any]:
        with self._reading:
            self._api.replies = {}
            time_ms = self._clock()
            account, positions = self._perps.account(), self._perps.positions()
            triggers = self._perps.triggers([position.market for position in positions])
            orders = self._perps.all_open_orders(self._assets or ())
            markets = [self._perps.registry.market(asset).name for asset in self._assets or ()] or None
        self._points.append(Point(time_ms, float(_tradable_equity(account, markets))))
        protecting = [with_triggers(position, triggers) for position in positions]
        shown = {trigger.order_id for position in protecting for trigger in position.triggers or ()}
        return {
            # None: the Pakt allows any, or its markets are not known.
            "markets": markets,
            "account": to_json(account),
            "positions": to_json(protecting),
            "orders": to_json([order for order in orders if order.order_id not in shown]),
        }

    def equity_points(self) -> list[Point]:
        """One for each reading, oldest first."""
        return list(self._points)

    def fills(self) -> list[Row]:
        with self._reading:
            self._api.replies = {}
            return fill_rows(self._perps.fills(None, _MAX_FILLS))

    def close(self) -> None:
        self._perps.close()


def _tradable_equity(account: AccountSummary, markets: list[str] | None) -> Decimal:
    """As the loss caps count it: without the dexes that the Pakt cannot trade."""
    if markets is None or account.mode == "unified":
        return account.equity_usd
    dexes = {market.rpartition(":")[0] or "main" for market in markets}
    return sum((pool.equity_usd for pool in account.pools if pool.name in dexes), Decimal(0))
