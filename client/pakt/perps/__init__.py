"""Reading and trading perpetuals within a Pakt: `Perps(connection.account())`."""

from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.records import (
    AccountSummary,
    FundingRate,
    LossCap,
    Market,
    Position,
    Report,
    Trigger,
    to_json,
)
from pakt.perps.tools import Perps
from pakt.perps.venue import PerpVenue

__all__ = [
    "AccountSummary",
    "FundingRate",
    "HyperliquidVenue",
    "LossCap",
    "Market",
    "PerpVenue",
    "Perps",
    "Position",
    "Report",
    "Trigger",
    "to_json",
]
