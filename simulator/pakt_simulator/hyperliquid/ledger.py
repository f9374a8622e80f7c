"""The records that the venue remembers. All but `Account` and `Ledger` are immutable."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal, TypeAlias

from pakt_simulator.hyperliquid.markets import Asset
from pakt_simulator.hyperliquid.values import ZERO

AccountMode: TypeAlias = Literal["default", "disabled", "unifiedAccount", "portfolioMargin", "dexAbstraction"]

DEFAULT_LEVERAGE = 10
HISTORY_LENGTH = 2_000


@dataclass(frozen=True, slots=True)
class Position:
    size: Decimal
    entry_price: Decimal
    isolated_raw_usd: Decimal | None = None
    funding_since_open: Decimal = ZERO
    funding_since_change: Decimal = ZERO


@dataclass(frozen=True, slots=True)
class Leverage:
    value: int
    cross: bool


@dataclass(frozen=True, slots=True)
class Agent:
    address: str
    valid_until: int | None = None


@dataclass(frozen=True, slots=True)
class Trigger:
    price: Decimal
    is_market: bool
    tpsl: Literal["tp", "sl"]


@dataclass(frozen=True, slots=True)
class Order:
    oid: int
    coin: str
    is_buy: bool
    price: Decimal
    size: Decimal
    original_size: Decimal
    time: int
    reduce_only: bool = False
    tif: str | None = None
    cloid: str | None = None
    trigger: Trigger | None = None
    position_tpsl: bool = False
    waiting_for: int | None = None  # the parent of a child that is not active yet
    siblings: tuple[int, ...] = ()
    builder_fee: int = 0
    unknown_type: str | None = None  # an `orderType` that is not simulated: it is listed, and never trades
    liquidation: Literal["market", "backstop"] | None = None

    @property
    def in_book(self) -> bool:
        return self.trigger is None and self.unknown_type is None

    def accepts(self, price: Decimal) -> bool:
        return price <= self.price if self.is_buy else price >= self.price

    @property
    def direction(self) -> int:
        return 1 if self.is_buy else -1

    @property
    def fires_above(self) -> bool:
        return self.trigger is not None and self.is_buy == (self.trigger.tpsl == "sl")


@dataclass(frozen=True, slots=True)
class ClosedOrder:
    id: int
    order: Order
    status: str
    time: int


@dataclass(frozen=True, slots=True)
class Fill:
    id: int
    order: Order
    price: Decimal
    size: Decimal
    start_position: Decimal
    closed_pnl: Decimal
    fee: Decimal
    builder_fee: Decimal
    crossed: bool
    time: int


@dataclass(frozen=True, slots=True)
class FundingPayment:
    id: int
    coin: str
    size: Decimal
    rate: Decimal
    paid: Decimal
    hours: int
    time: int


@dataclass(slots=True)
class Account:
    mode: AccountMode = "default"
    raw_usd: dict[str, Decimal] = field(default_factory=dict)  # by dex: cross value less Σ size·mark
    positions: dict[str, Position] = field(default_factory=dict)
    leverages: dict[str, Leverage] = field(default_factory=dict)
    orders: dict[int, Order] = field(default_factory=dict)
    agents: dict[str, Agent] = field(default_factory=dict)  # by slot name; "" is the unnamed slot
    builders: dict[str, int] = field(default_factory=dict)
    funding_paid: dict[str, Decimal] = field(default_factory=dict)  # by coin, ever
    volume: Decimal = ZERO
    cancel_time: int | None = None
    cancels_fired: tuple[int, ...] = ()
    master: str | None = None  # of a sub-account
    sub_accounts: dict[str, str] = field(default_factory=dict)  # addresses by name
    spot_usdc: Decimal = ZERO  # of a standard account

    def copy(self) -> "Account":
        return replace(
            self,
            raw_usd=self.raw_usd.copy(),
            positions=self.positions.copy(),
            leverages=self.leverages.copy(),
            orders=self.orders.copy(),
            agents=self.agents.copy(),
            builders=self.builders.copy(),
            funding_paid=self.funding_paid.copy(),
            sub_accounts=self.sub_accounts.copy(),
        )

    @property
    def unified(self) -> bool:
        return self.mode in ("unifiedAccount", "portfolioMargin")

    def size(self, coin: str) -> Decimal:
        position = self.positions.get(coin)
        return position.size if position else ZERO

    def reducible(self, coin: str, is_buy: bool) -> Decimal:
        """How much an order on this side trades before it opens anything."""
        return max(ZERO, -self.size(coin) if is_buy else self.size(coin))

    def leverage(self, asset: Asset) -> Leverage:
        """A position keeps its margin mode when its market turns isolated-only."""
        chosen = self.leverages.get(asset.name) or Leverage(min(DEFAULT_LEVERAGE, asset.max_leverage), True)
        if position := self.positions.get(asset.name):
            cross = position.isolated_raw_usd is None
        else:
            cross = chosen.cross and not asset.isolated_only
        return chosen if cross == chosen.cross else Leverage(chosen.value, cross)

    def credit(self, dex: str, amount: Decimal) -> None:
        self.raw_usd[dex] = self.raw_usd.get(dex, ZERO) + amount


@dataclass(slots=True)
class Ledger:
    """Everything that outlives the process. Each table is keyed by address or by coin."""

    last_id: int = 0
    accounts: dict[str, Account] = field(default_factory=dict)
    nonces: dict[str, tuple[int, ...]] = field(default_factory=dict)
    fills: dict[str, tuple[Fill, ...]] = field(default_factory=dict)
    closed_orders: dict[str, tuple[ClosedOrder, ...]] = field(default_factory=dict)
    marks: dict[str, Decimal] = field(default_factory=dict)
    funding: dict[str, tuple[tuple[int, Decimal], ...]] = field(default_factory=dict)  # (since, rate)
    payments: dict[str, tuple[FundingPayment, ...]] = field(default_factory=dict)
    funded_hour: int | None = None  # in hours since 1970

    def copy(self) -> "Ledger":
        """Shares the accounts: see `State.edit`."""
        return Ledger(
            self.last_id,
            self.accounts.copy(),
            self.nonces.copy(),
            self.fills.copy(),
            self.closed_orders.copy(),
            self.marks.copy(),
            self.funding.copy(),
            self.payments.copy(),
            self.funded_hour,
        )
