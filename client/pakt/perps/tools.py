"""The perpetuals tools as SDK methods."""

from typing import Self

from pakt.account import Account
from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.records import AccountSummary, FundingRate, Market, Position
from pakt.perps.stops import with_triggers
from pakt.perps.venue import PerpVenue
from pakt_proto.faults import invalid
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_WALLET

MAX_FUNDING_HOURS = 168
_HOUR_MS = 3_600_000


class Perps:
    """A market is "BTC", "BTC-USD" or "xyz:TSLA". Reads are live, and need no active Pakt."""

    def __init__(self, account: Account, venue: PerpVenue | None = None) -> None:
        self.account = account
        self.venue = venue or _hyperliquid(account)

    def get_market(self, market: str) -> Market:
        return self.venue.market(self.venue.instrument(market))

    def get_position(self, market: str | None = None) -> list[Position]:
        """Each open position, or the one in that market, with its stops and take-profits."""
        positions = self.venue.positions(None if market is None else self.venue.instrument(market))
        triggers = self.venue.triggers([position.market for position in positions])
        return [with_triggers(position, triggers) for position in positions]

    def get_account(self) -> AccountSummary:
        return self.venue.account()

    def get_funding_history(self, market: str, hours: int = 24) -> list[FundingRate]:
        """Oldest first."""
        if type(hours) is not int or not 1 <= hours <= MAX_FUNDING_HOURS:
            raise invalid(f"hours: must be a whole number from 1 to {MAX_FUNDING_HOURS}")
        start_ms = self.account.connection.clock() - hours * _HOUR_MS + 1
        return self.venue.funding_history(self.venue.instrument(market), start_ms)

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
    if account.name.kind != ACCOUNT_KIND_WALLET:
        user = account.name.owner
    elif profile.key_address and profile.owner and profile.account == account.name:
        user = profile.key_address
    else:
        user = account.context(marks_only=True).context.venue_account
    return HyperliquidVenue(
        profile.hyperliquid_url, user, testnet=profile.network == "testnet", clock=connection.clock
    )
