"""What the perpetuals tools read and report, in no venue's own terms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

Side = Literal["long", "short"]
MarginMode = Literal["cross", "isolated"]
# Immediate-or-cancel; good till cancelled; and the latter, but rejected if it would fill at once.
TimeInForce = Literal["ioc", "gtc", "post_only"]
FillCause = Literal["order", "stop_loss", "take_profit", "liquidation"]
Interval = Literal["1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "8h", "12h", "1d", "3d", "1w"]
# What became of one action. "accepted" is for those that do not trade. The enclave refuses; the venue rejects.
Fate = Literal[
    "filled",
    "partly_filled",
    "not_filled",
    "resting",
    "accepted",
    "refused",
    "rejected",
    "not_executed",
    "unknown",
]


def text(number: Decimal) -> str:
    """Without exponent or trailing zeros."""
    return f"{number.normalize() + 0:f}"


def to_json(value: Any) -> Any:
    """Decimals become strings."""
    if isinstance(value, Decimal):
        return text(value)
    if isinstance(value, (list, tuple)):
        return [to_json(item) for item in value]
    if names := getattr(value, "__dataclass_fields__", None):
        return {name: to_json(getattr(value, name)) for name in names}
    return value


@dataclass(frozen=True, slots=True)
class Instrument:
    # The id by which a Pakt names it.
    asset: int
    name: str
    size_decimals: int


@dataclass(frozen=True, slots=True)
class Market:
    market: str
    asset: int
    # None when the book is empty.
    mid: Decimal | None
    mark: Decimal
    # Positive: longs pay.
    funding_bps_per_hour: Decimal
    open_interest: Decimal
    open_interest_usd: Decimal
    max_leverage: int
    size_decimals: int
    # Why the enclave signs no open in it.
    unsupported: str | None
    # An open then needs isolated_margin in the Pakt.
    isolated_only: bool = False


@dataclass(frozen=True, slots=True)
class Leverage:
    """A market's setting, which its next open gets."""

    value: int
    mode: MarginMode

    def __str__(self) -> str:
        return f"{self.value}×" + (" isolated" if self.mode == "isolated" else "")


@dataclass(frozen=True, slots=True)
class Candle:
    start_ms: int
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal
    # In the market's own units.
    volume: Decimal


@dataclass(frozen=True, slots=True)
class Level:
    price: Decimal
    size: Decimal
    orders: int


@dataclass(frozen=True, slots=True)
class OrderBook:
    market: str
    time_ms: int
    # Best first.
    bids: tuple[Level, ...]
    asks: tuple[Level, ...]


@dataclass(frozen=True, slots=True)
class Fill:
    time_ms: int
    market: str
    order_id: int
    side: Literal["buy", "sell"]
    # The venue's words, such as "Open Long" or "Close Short".
    direction: str
    size: Decimal
    price: Decimal
    # Before the fee.
    realized_pnl_usd: Decimal
    fee_usd: Decimal
    # None if it is not known.
    cause: FillCause | None


@dataclass(frozen=True, slots=True)
class Trigger:
    """A live reduce-only stop or take-profit."""

    order_id: int
    market: str
    protects: Side
    kind: Literal["stop_loss", "take_profit"]
    trigger_price: Decimal
    # None: the whole position, whatever its size.
    size: Decimal | None
    is_market: bool
    # Tied to the position, and not to an order or to nothing.
    on_position: bool = False
    # Triggers that were placed together have the same.
    placed_ms: int = 0


@dataclass(frozen=True, slots=True)
class OpenOrder:
    order_id: int
    market: str
    side: Literal["buy", "sell"]
    # "other" is a type that the tools do not know, or a trigger that can open a position.
    kind: Literal["limit", "stop_loss", "take_profit", "other"]
    # What is left of it. None: the whole position.
    size: Decimal | None
    limit_price: Decimal | None
    trigger_price: Decimal | None
    reduce_only: bool
    # The order that must fill completely before this one is live.
    waits_for: int | None
    placed_ms: int


@dataclass(frozen=True, slots=True)
class Position:
    market: str
    side: Side
    # Positive.
    size: Decimal
    size_usd: Decimal
    entry_price: Decimal
    mark: Decimal
    unrealized_pnl_usd: Decimal
    margin_used_usd: Decimal
    leverage: int
    margin_mode: MarginMode
    # None: no price liquidates it.
    liquidation_price: Decimal | None
    liquidation_distance_pct: Decimal | None
    # These two are None when the open orders were not read.
    triggers: tuple[Trigger, ...] | None = None
    covered_by_stop: bool | None = None


class Positions(list[Position]):
    """`notes` names what is left out because it could not be read."""

    def __init__(self, positions: Iterable[Position] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(positions)
        self.notes = tuple(notes)


@dataclass(frozen=True, slots=True)
class LossCap:
    """The host's word. `used_usd` includes what it would cost to leave every position at its worst."""

    kind: str
    limit_usd: Decimal
    used_usd: Decimal
    remaining_usd: Decimal
    message: str


@dataclass(frozen=True, slots=True)
class MarginPool:
    """Collateral that backs some markets and no others."""

    name: str
    equity_usd: Decimal
    available_margin_usd: Decimal
    margin_used_usd: Decimal
    exposure_usd: Decimal


@dataclass(frozen=True, slots=True)
class AccountSummary:
    address: str
    mode: str
    equity_usd: Decimal
    available_margin_usd: Decimal
    margin_used_usd: Decimal
    exposure_usd: Decimal
    pools: tuple[MarginPool, ...]
    # What the figures leave out.
    notes: tuple[str, ...]
    # None if they could not be read.
    loss_caps: tuple[LossCap, ...] | None = None


@dataclass(frozen=True, slots=True)
class FundingRate:
    time_ms: int
    funding_bps_per_hour: Decimal


@dataclass(frozen=True, slots=True)
class Violation:
    # The rule.
    kind: str
    limit: str
    actual: str
    message: str


@dataclass(frozen=True, slots=True)
class Execution:
    """What came of one action. For an order with triggers, of the order."""

    fate: Fate
    filled_size: Decimal = Decimal(0)
    average_price: Decimal | None = None
    # The venue's error, or how the fate was learnt.
    detail: str = ""
    violations: tuple[Violation, ...] = ()
    retry_after_ms: int | None = None
    # Of an order that rests.
    order_id: int | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One decision of the enclave, and what came of it."""

    event: str
    # Empty if the enclave made no decision.
    receipt_id: str
    status: Fate
    detail: str


@dataclass(slots=True)
class Report:
    """The result of one write."""

    market: str
    # False unless the request took effect, at least in part, and was not undone.
    ok: bool = False
    status: str = ""
    message: str = ""
    filled_size: Decimal = Decimal(0)
    average_price: Decimal | None = None
    # Of the order that this write left resting.
    order_id: int | None = None
    # The ids that `cancel_orders` removed.
    cancelled: list[int] = field(default_factory=list)
    # An earlier call with the same idempotency key did this, and it was not done again.
    replayed: bool = False
    # After a fill or a change: whether a live stop covers what is held.
    protection: Literal["covered", "flat", "none", "unconfirmed"] | None = None
    # As last read; None if flat or unread.
    position: Position | None = None
    # After an open; None if they could not be read.
    loss_caps: tuple[LossCap, ...] | None = None
    # Why the status is "refused".
    violations: list[Violation] = field(default_factory=list)
    # How long until the same request may do what this one did not, if waiting would help.
    retry_after_ms: int | None = None
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
