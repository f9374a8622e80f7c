"""Examples at the limits on positions, losses and stops."""

from collections.abc import Iterable
from dataclasses import replace

from pakt.drafting.examples.samples import Example, Sample, examples_of, whole_cents
from pakt_enclave.constraints import invariants, losses, perpetuals, stop_loss, triggers
from pakt_enclave.perps.actions import Protect, SetLeverage
from pakt_enclave.units import (
    BPS,
    CENT,
    MICRO,
    ceil_div,
    dollars,
    percent,
)


def equity_examples(base: Sample, least_equity: int, **changes: int) -> Iterable[Example]:
    """An open with just enough equity, and with a cent less."""
    equity = ceil_div(least_equity, CENT) * CENT
    exposure = dollars(changes.get("position", base.position) + base.notional)
    yield base.at_limit(
        f"Opening up to {exposure} of exposure on {dollars(equity)} of equity", equity=equity, **changes
    )
    yield base.past_limit(f"The same on {dollars(equity - CENT)}", equity=equity - CENT, **changes)


@examples_of.register
def _(rule: perpetuals.MarginMode, base: Sample) -> Iterable[Example]:
    yield base.at_limit("An open on cross margin")
    yield base.past_limit("An open on isolated margin", isolated=True, position=0)


@examples_of.register
def _(rule: invariants.LeverageCap, base: Sample) -> Iterable[Example]:
    return equity_examples(base, ceil_div(base.exposure * 100, rule.max_centi_x))


@examples_of.register
def _(rule: invariants.LiquidityReserve, base: Sample) -> Iterable[Example]:
    return equity_examples(base, ceil_div(base.exposure * BPS, BPS - rule.min_bps), leverage=1)


@examples_of.register
def _(rule: invariants.HealthFloor, base: Sample) -> Iterable[Example]:
    return equity_examples(base, ceil_div(base.exposure * base.maintenance_bps * rule.min_bps, BPS * BPS))


@examples_of.register
def _(rule: invariants.EquityFloor, base: Sample) -> Iterable[Example]:
    return equity_examples(base, rule.floor_usd_micro, position=0)


def _after_a_fall(rule: losses.LossCap, base: Sample, when: str) -> Iterable[Example]:
    cost = ceil_div(base.cost_to_leave, CENT) * CENT
    lost = whole_cents(rule.limit() - base.cost_to_leave)
    order = f"An open that could cost {dollars(cost)} to close, after a loss of"
    yield base.at_limit(f"{order} {dollars(lost)} {when}", lost=lost, position=0)
    more = max(0, lost + CENT)
    yield base.past_limit(f"{order} {dollars(more)} {when}", lost=more, position=0)


@examples_of.register
def _(rule: losses.DailyLossCap, base: Sample) -> Iterable[Example]:
    return _after_a_fall(rule, base, "today")


@examples_of.register
def _(rule: losses.TotalLossCap, base: Sample) -> Iterable[Example]:
    return _after_a_fall(rule, replace(base, lost_days_ago=2), "two days ago")


@examples_of.register
def _(rule: perpetuals.AllowedSides, base: Sample) -> Iterable[Example]:
    for side in ("long", "short"):
        example = base.at_limit if side in rule.sides else base.past_limit
        yield example(f"Opening {side}", is_buy=side == "long")


@examples_of.register
def _(rule: perpetuals.TotalExposureCap, base: Sample) -> Iterable[Example]:
    total = whole_cents(rule.max_usd_micro)
    position = total - base.notional
    yield base.at_limit(f"Opening up to {dollars(total)} of exposure", position=position)
    yield base.past_limit(f"Opening up to {dollars(total + CENT)}", position=position + CENT)


@examples_of.register
def _(rule: perpetuals.DailyOpenVolumeCap, base: Sample) -> Iterable[Example]:
    earlier = rule.max_usd_micro - base.notional
    total = earlier + base.notional
    yield base.at_limit(f"Opens of {dollars(total)} in 24 hours", recent_open_volume=earlier)
    yield base.past_limit(f"Opens of {dollars(total + CENT)} in 24 hours", recent_open_volume=earlier + CENT)


@examples_of.register
def _(rule: perpetuals.LeverageSettingCap, base: Sample) -> Iterable[Example]:
    yield base.at_limit(f"Setting leverage to {rule.max_x}×", action=SetLeverage, leverage=rule.max_x)
    yield base.past_limit(f"Setting it to {rule.max_x + 1}×", action=SetLeverage, leverage=rule.max_x + 1)


@examples_of.register
def _(rule: invariants.LiquidationDistance, base: Sample) -> Iterable[Example]:
    # Equity must cover the move, and maintenance margin at the price that it reaches.
    moved = BPS - rule.min_bps if base.is_buy else BPS + rule.min_bps
    needed = rule.min_bps * BPS + moved * base.maintenance_bps
    return equity_examples(base, ceil_div(base.exposure * needed, BPS * BPS))


@examples_of.register
def _(rule: perpetuals.FundingRateCap, base: Sample) -> Iterable[Example]:
    rate = rule.max_micro_per_hour
    yield base.at_limit(
        f"Opening against {percent(rate, of=MICRO)} hourly funding", funding_micro_per_hour=rate
    )
    yield base.past_limit(f"Opening against {percent(rate + 1, of=MICRO)}", funding_micro_per_hour=rate + 1)


@examples_of.register
def _(rule: perpetuals.BuilderFee, base: Sample) -> Iterable[Example]:
    fee = rule.max_fee_tenths_bp
    yield base.at_limit(
        f"A builder fee of {percent(rule.max_fee_tenths_bp, of=10 * BPS)}", builder=(rule.address, fee)
    )
    yield base.past_limit(
        f"A builder fee of {percent(fee + 1, of=10 * BPS)}", builder=(rule.address, fee + 1)
    )


@examples_of.register
def _(rule: triggers.ProtectiveOrders, base: Sample) -> Iterable[Example]:
    bps = rule.max_slippage_bps
    stop = {"action": Protect, "stop_distance_bps": 1}
    yield base.at_limit(f"A stop that may slip by {percent(bps)}", stop_slippage_bps=bps, **stop)
    yield base.past_limit(f"A stop that may slip by {percent(bps + 1)}", stop_slippage_bps=bps + 1, **stop)


@examples_of.register
def _(rule: stop_loss.RequireStopLoss, base: Sample) -> Iterable[Example]:
    yield base.at_limit("An open with a stop")
    yield base.past_limit("An open without one", stop_distance_bps=None)
