"""Each term of a Pakt that can change, with its name in plain words and the way in which it loosens."""

from collections.abc import Callable
from typing import NamedTuple

from pakt.drafting.wording.reader import Kind
from pakt_enclave.constraints import config, ethereum, guards, invariants, losses, permissions, perpetuals
from pakt_enclave.constraints.stop_loss import RequireStopLoss
from pakt_enclave.constraints.triggers import ProtectiveOrders, SizedTriggers
from pakt_enclave.units import BPS, MICRO, decimal, dollars, duration, percent, usdt


class Number(NamedTuple):
    kind: Kind
    field: str
    label: str
    show: Callable[[int], str]
    # A higher cap is looser, and a higher floor tighter.
    is_cap: bool = True
    # Without the kind there is no such power, rather than no such limit.
    bounds_a_power: bool = False


class Switch(NamedTuple):
    kind: Kind
    what: str
    # Whether the kind allows `what`, or forbids it.
    permits: bool = True


def _count(number: int) -> str:
    return f"{number:,}"


def _rate(micro: int) -> str:
    return percent(micro, of=MICRO)


# In the order in which an owner reads them: loss, size, leverage, and then the rest.
NUMBERS = [
    Number(losses.DailyLossCap, "max_usd_micro", "Daily loss cap", dollars),
    Number(losses.TotalLossCap, "max_usd_micro", "Total loss cap", dollars),
    Number(invariants.EquityFloor, "floor_usd_micro", "Equity floor", dollars, is_cap=False),
    Number(guards.TradeSizeCap, "max_usd_micro", "Largest order", dollars),
    Number(perpetuals.OpenSizeCap, "max_usd_micro", "Largest open", dollars),
    Number(perpetuals.TotalExposureCap, "max_usd_micro", "Most held in all", dollars),
    Number(perpetuals.DailyOpenVolumeCap, "max_usd_micro", "Most opened in a day", dollars),
    Number(invariants.LeverageCap, "max_centi_x", "Leverage cap", lambda centi: f"{decimal(centi, 2)}×"),
    Number(perpetuals.LeverageSettingCap, "max_x", "Cap on the venue's leverage setting", "{}×".format),
    Number(invariants.LiquidityReserve, "min_bps", "Least free margin", percent, is_cap=False),
    Number(invariants.HealthFloor, "min_bps", "Least equity ÷ maintenance margin", percent, is_cap=False),
    Number(invariants.LiquidationDistance, "min_bps", "Least distance to liquidation", percent, is_cap=False),
    Number(perpetuals.FundingRateCap, "max_micro_per_hour", "Cap on hourly funding", _rate),
    Number(guards.EffectiveRateCollar, "min_rate_micro", "Lowest price ÷ attested price", _rate, is_cap=False),
    Number(guards.EffectiveRateCollar, "max_rate_micro", "Highest price ÷ attested price", _rate),
    Number(guards.RateLimit, "max_actions", "Actions in the rate limit's window", _count),
    Number(guards.RateLimit, "window_secs", "The rate limit's window", duration, is_cap=False),
    Number(guards.ExitAllowance, "max_slippage_bps", "An exit's own slippage cap", percent, bounds_a_power=True),
    Number(guards.ExitAllowance, "max_actions", "Exits in a window", _count, bounds_a_power=True),
    Number(ProtectiveOrders, "max_slippage_bps", "A stop's slippage cap", percent, bounds_a_power=True),
    Number(permissions.RestingOrders, "max_orders", "Most resting opens", _count, bounds_a_power=True),
    Number(
        perpetuals.BuilderFee, "max_fee_tenths_bp", "Builder's fee", lambda fee: percent(fee, of=10 * BPS),
        bounds_a_power=True,
    ),
    Number(guards.CollateralMovement, "max_out_usd_micro", "Most tokens sent out by an order", dollars),
    Number(ethereum.DailyTokensOutCap, "max_tokens_micro", "Most sold in a day", usdt),
    Number(ethereum.AllowanceCap, "max_tokens_micro", "Largest allowance", usdt),
    Number(ethereum.GasCostCap, "max_usd_micro", "Gas for a transaction", dollars),
    Number(ethereum.DailyGasCostCap, "max_usd_micro", "Gas in a day", dollars),
    Number(ethereum.PriceFeedAges, "btc_usd_secs", "Oldest BTC price", duration),
    Number(ethereum.PriceFeedAges, "eth_usd_secs", "Oldest ETH price", duration),
    Number(ethereum.PriceFeedAges, "usdt_usd_secs", "Oldest USDT price", duration),
    Number(config.HeartbeatConfig, "max_staleness_secs", "Oldest evidence", duration),
    Number(config.ExpiryConfig, "delta_secs", "Longest life of a signature", duration),
]  # fmt: skip

# A kind that both gives and takes has a row for each.
SWITCHES = [
    Switch(RequireStopLoss, "opening without a stop", permits=False),
    Switch(ProtectiveOrders, "placing and cancelling stops and take-profits"),
    Switch(SizedTriggers, "stops and take-profits for part of a position"),
    Switch(permissions.RestingOrders, "placing and cancelling resting orders"),
    Switch(permissions.IsolatedMargin, "isolated margin"),
    Switch(perpetuals.MarginMode, "opening while a position is isolated", permits=False),
    Switch(perpetuals.LeverageSettingCap, "changing the venue's leverage setting"),
    Switch(perpetuals.BuilderFee, "paying a builder"),
    Switch(guards.ExitAllowance, "exits of any size, with price and rate limits of their own"),
    Switch(guards.ExitAllowance, "exits on the terms of any other order", permits=False),
]

# Neither looser nor tighter: whom the Pakt trusts, pays or trades for.
ADDRESSES: list[tuple[Kind, str, str]] = [
    (permissions.SubAccount, "address", "Sub-account"),
    (perpetuals.BuilderFee, "address", "Builder"),
    (config.OracleConfig, "pubkey", "Key that attests prices"),
    (config.StateSourceConfig, "pubkey", "Key that attests the account"),
    (config.StateSourceConfig, "state_source_id", "Number of the account's source"),
]
