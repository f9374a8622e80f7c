"""What the perpetuals tools need from a venue."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from pakt.perps.records import (
    AccountSummary,
    Candle,
    Execution,
    Fill,
    FundingRate,
    Instrument,
    Interval,
    Leverage,
    Market,
    OpenOrder,
    OrderBook,
    Positions,
    Side,
    TimeInForce,
    Trigger,
)


@dataclass(frozen=True, slots=True)
class TriggerOrder:
    is_stop: bool
    trigger_price: Decimal
    limit_price: Decimal


@dataclass(frozen=True, slots=True)
class Order:
    """Its triggers are of its own size, and wait for all of it to fill."""

    instrument: Instrument
    is_buy: bool
    size: Decimal
    limit_price: Decimal
    reduce_only: bool
    # 16 random bytes, by which the venue is asked about it.
    client_id: bytes
    triggers: tuple[TriggerOrder, ...] = ()
    # An address, and its fee in tenths of a basis point.
    builder: tuple[bytes, int] | None = None
    time_in_force: TimeInForce = "ioc"

    @property
    def side(self) -> Side:
        """Of the position that it would open."""
        return "long" if self.is_buy else "short"


@dataclass(frozen=True, slots=True)
class PositionTriggers:
    """A stop, a take-profit or one of each, the stop first. They may replace the position's earlier ones."""

    instrument: Instrument
    is_buy: bool
    triggers: tuple[TriggerOrder, ...]
    # Of the first.
    client_id: bytes
    # With a size they stand alone, and replace nothing. Without, they follow the whole position.
    size: Decimal | None = None


@dataclass(frozen=True, slots=True)
class Cancel:
    """An order that is already gone counts as cancelled."""

    instrument: Instrument
    order_ids: tuple[int, ...]
    # The venue then spares any trigger, so the enclave signs it without evidence.
    resting_only: bool = False


@dataclass(frozen=True, slots=True)
class SetLeverage:
    instrument: Instrument
    leverage: Leverage


@dataclass(frozen=True, slots=True)
class MoveMargin:
    instrument: Instrument
    is_long: bool
    # Into the isolated position; negative for out of it.
    usd: Decimal


Action = Order | PositionTriggers | Cancel | SetLeverage | MoveMargin


class PerpVenue(Protocol):
    """One account at one venue. Reads are live, and raise Fault(unavailable) when they fail."""

    minimum_order_usd: Decimal
    max_cancels: int
    # Whose state is read.
    address: bytes

    def use_account(self, address: bytes) -> None:
        """From now on, read this address: the account's own, or the sub-account that its Pakt names."""

    def instrument(self, market: str) -> Instrument:
        """From a name as people write it."""

    def market(self, instrument: Instrument) -> Market: ...

    def mid(self, instrument: Instrument) -> Decimal:
        """Cheaper to read than the market."""

    def positions(self, instrument: Instrument | None = None) -> Positions:
        """Without their triggers."""

    def triggers(self, markets: Sequence[str]) -> list[Trigger]:
        """Of the markets with these exact names, leaving out any of an unknown type or that wait for another order."""

    def open_orders(self, instrument: Instrument) -> list[OpenOrder]: ...

    def all_open_orders(self, assets: Collection[int]) -> list[OpenOrder]:
        """Wherever the account has funds or positions, and wherever those assets trade."""

    def fills(self, instrument: Instrument | None, limit: int) -> list[Fill]:
        """Newest first."""

    def candles(
        self, instrument: Instrument, interval: Interval, start_ms: int, end_ms: int
    ) -> list[Candle]: ...

    def order_book(self, instrument: Instrument, depth: int) -> OrderBook: ...

    def account(self) -> AccountSummary: ...

    def funding_history(self, instrument: Instrument, start_ms: int) -> list[FundingRate]: ...

    def leverage(self, instrument: Instrument) -> Leverage: ...

    def accepts_builder(self, address: bytes, fee_tenths_bp: int) -> bool: ...

    def tick(self, price: Decimal, size_decimals: int) -> Decimal:
        """The step between valid prices near this one."""

    def intent(self, action: Action, nonce: int, expires_ms: int) -> dict[str, Any]:
        """What to ask the enclave to sign."""

    def submit(self, action: Action, submission: Any) -> Execution:
        """Never raises: the fate is "unknown" when the venue may have acted.

        Submitting the same signature again must not execute it again.
        """

    def look_up(self, action: Action) -> Execution | None:
        """What the venue did with it; None if it shows no sign of it."""

    def close(self) -> None: ...
