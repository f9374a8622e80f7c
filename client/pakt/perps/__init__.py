"""Reading and trading perpetuals within a Pakt: `Perps(connection.account())`."""

from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.records import (
    AccountSummary,
    Candle,
    Fill,
    FundingRate,
    LossCap,
    Market,
    OpenOrder,
    OrderBook,
    Position,
    Report,
    Trigger,
    to_json,
)
from pakt.perps.tools import Perps
from pakt.perps.venue import PerpVenue

__all__ = [
    "AccountSummary",
    "Candle",
    "Fill",
    "FundingRate",
    "HyperliquidVenue",
    "LossCap",
    "Market",
    "OpenOrder",
    "OrderBook",
    "PerpVenue",
    "Perps",
    "Position",
    "Report",
    "Trigger",
    "to_json",
]
