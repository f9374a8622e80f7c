"""Limits on positions, losses and stops."""

from pakt.drafting.wording.reader import WHEN_ABSENT, Lines, Reader, review, when_absent
from pakt_enclave.constraints import invariants, losses, permissions, perpetuals, stop_loss, triggers
from pakt_enclave.units import (
    BPS,
    CENT,
    MICRO,
    decimal,
    dollars,
    percent,
)

_CAVEAT = "A withdrawal counts as a loss, and a deposit forgives as much"


@review.register
def _(rule: perpetuals.MarginMode, reader: Reader) -> Lines:
    return Lines(not_allowed="Opening on isolated margin, or while any position is isolated")


@review.register
def _(rule: invariants.LeverageCap, reader: Reader) -> Lines:
    times = f"{decimal(rule.max_centi_x, 2)}×"
    return Lines(
        f"Exposure of up to {times} equity ({dollars(rule.max_centi_x * CENT * 100)} for every $100)",
        f"Opening past {times} equity",
    )


@review.register
def _(rule: invariants.LiquidityReserve, reader: Reader) -> Lines:
    return Lines(
        not_allowed=f"An open that leaves less than {percent(rule.min_bps)} of equity free of margin"
    )


@review.register
def _(rule: invariants.HealthFloor, reader: Reader) -> Lines:
    return Lines(
        not_allowed=f"An open that leaves equity under {percent(rule.min_bps)} of maintenance margin"
        " (the venue liquidates at 100%)"
    )


@review.register
def _(rule: invariants.EquityFloor, reader: Reader) -> Lines:
    return Lines(not_allowed=f"An open that leaves equity under {dollars(rule.floor_usd_micro)}")


@review.register
def _(rule: losses.DailyLossCap, reader: Reader) -> Lines:
    return Lines(
        not_allowed=f"New risk that could bring equity more than {dollars(rule.max_usd_micro)} under its"
        f" highest of the last 24 hours, counting the cost of closing. {_CAVEAT}"
    )


@review.register
def _(rule: losses.TotalLossCap, reader: Reader) -> Lines:
    return Lines(
        not_allowed=f"New risk that could bring equity more than {dollars(rule.max_usd_micro)} under its"
        f" highest since you activated this Pakt, counting the cost of closing. {_CAVEAT}"
    )


@review.register
def _(rule: perpetuals.AllowedSides, reader: Reader) -> Lines:
    forbidden = {"long", "short"}.difference(rule.sides)
    where = reader.where(rule)
    return Lines(
        f"Opening {' or '.join(rule.sides)}{where}",
        "".join(f"Opening {side}{where}" for side in forbidden),
    )


@when_absent(perpetuals.AllowedSides)
def _(reader: Reader) -> Lines:
    return Lines(f"Opening long or short{reader.elsewhere(perpetuals.AllowedSides)}")


@review.register
def _(rule: perpetuals.OpenSizeCap, reader: Reader) -> Lines:
    size, where = dollars(rule.max_usd_micro), reader.where(rule)
    return Lines(f"Opens of up to {size} each{where}", f"An open of more than {size}{where}")


@review.register
def _(rule: perpetuals.TotalExposureCap, reader: Reader) -> Lines:
    size = dollars(rule.max_usd_micro)
    held = "Positions and resting opens" if reader.has(permissions.RestingOrders) else "Positions"
    return Lines(f"{held} worth up to {size} in all", f"Opening past {size} of exposure")


@review.register
def _(rule: perpetuals.DailyOpenVolumeCap, reader: Reader) -> Lines:
    size = dollars(rule.max_usd_micro)
    return Lines(
        f"Up to {size} of opens in any 24 hours, filled or not; closes do not count",
        f"More than {size} of opens in any 24 hours",
    )


@review.register
def _(rule: perpetuals.LeverageSettingCap, reader: Reader) -> Lines:
    where = reader.where(rule)
    modes = "cross or isolated" if reader.has(permissions.IsolatedMargin) else "cross"
    return Lines(
        f"Changing the venue's {modes} leverage setting{where}, up to {rule.max_x}×",
        f"Setting the venue's leverage above {rule.max_x}×{where}, or opening while it is",
    )


@when_absent(perpetuals.LeverageSettingCap)
def _(reader: Reader) -> Lines:
    return Lines(
        not_allowed=f"Changing the venue's leverage setting{reader.elsewhere(perpetuals.LeverageSettingCap)}"
    )


@review.register
def _(rule: invariants.LiquidationDistance, reader: Reader) -> Lines:
    return Lines(
        not_allowed=f"An open that brings a liquidation price within {percent(rule.min_bps)} of its mark"
    )


@review.register
def _(rule: perpetuals.FundingRateCap, reader: Reader) -> Lines:
    rate = percent(rule.max_micro_per_hour, of=MICRO)
    return Lines(not_allowed=f"Opening while funding costs that side more than {rate} an hour")


@review.register
def _(rule: perpetuals.BuilderFee, reader: Reader) -> Lines:
    return Lines(
        f"Paying the builder 0x{rule.address.hex()} up to {percent(rule.max_fee_tenths_bp, of=10 * BPS)} of each order",
        "Paying any other builder, or a higher fee",
    )


@review.register
def _(rule: triggers.ProtectiveOrders, reader: Reader) -> Lines:
    slippage = percent(rule.max_slippage_bps)
    whole = "" if reader.has(triggers.SizedTriggers) else " for a whole order or position,"
    return Lines(
        f"Placing and cancelling stops and take-profits, yours included,{whole}"
        f" at any trigger price and with a limit within {slippage} of it",
        "A stop or take-profit that could add to a position",
    )


@when_absent(triggers.ProtectiveOrders)
def _(reader: Reader) -> Lines:
    but = ", other than by a scheduled cancel" if reader.has(permissions.RestingOrders) else ""
    return Lines(not_allowed=f"Placing stops and take-profits, or cancelling yours{but}")


@review.register
def _(rule: stop_loss.RequireStopLoss, reader: Reader) -> Lines:
    return Lines(
        not_allowed="An open without a full-size stop before liquidation, opening while a position lacks one,"
        " or removing or loosening one. A stop can still fail to fill"
    )


@when_absent(perpetuals.MarginMode)
def _(reader: Reader) -> Lines:
    return (
        Lines() if reader.has(permissions.IsolatedMargin) else Lines(not_allowed="Opening on isolated margin")
    )


WHEN_ABSENT[invariants.LeverageCap] = lambda _: Lines("Exposure with no cap on its ratio to equity")
WHEN_ABSENT[perpetuals.BuilderFee] = lambda _: Lines(not_allowed="Paying a builder fee")
WHEN_ABSENT[stop_loss.RequireStopLoss] = lambda _: Lines("Opening without a stop")
