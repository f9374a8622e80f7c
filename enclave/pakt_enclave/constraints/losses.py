"""Loss caps: how far equity may be below its peak once everything is closed at the worst allowed prices."""

from collections import defaultdict
from typing import Annotated, ClassVar

from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.bounds import Bound
from pakt_enclave.constraints.guards import collar_band, exit_band
from pakt_enclave.constraints.perpetuals import BuilderFee
from pakt_enclave.constraints.triggers import ProtectiveOrders
from pakt_enclave.fields import HYPERLIQUID, Uint
from pakt_enclave.perps import stops
from pakt_enclave.perps.projection import fees_e16
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.units import BPS, CENT, MICRO, ceil_div, dollars, micro_down


class LossCap(Bound[ProposedPerps]):
    chains = HYPERLIQUID
    period: ClassVar[str]

    def peak_usd_micro(self, proposed: ProposedPerps) -> int:
        raise NotImplementedError

    def measure(self, proposed: ProposedPerps, policy: Policy) -> int | None:
        if not proposed.funds:
            return None
        return max(0, self.peak_usd_micro(proposed) - equity_at_exit_usd_micro(proposed, policy))

    def describe(self, actual: int, proposed: ProposedPerps) -> str:
        whole_cents = ceil_div(actual, CENT) * CENT
        # Rounded up, unless that would show a breach where there is none.
        shown = actual if actual <= self.limit() < whole_cents else whole_cents
        return (
            f"with everything closed at its worst allowed price, the loss {self.period} comes to {dollars(shown)},"
            f" and the cap is {dollars(self.limit())}"
        )


class DailyLossCap(LossCap, number=24, kind="daily_loss_cap"):
    period = "in 24 hours"

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def peak_usd_micro(self, proposed: ProposedPerps) -> int:
        return proposed.equity.highest_in_day_usd_micro()

    def wait_ms(self, actual: int, proposed: ProposedPerps) -> int:
        excess_usd_micro = actual - self.max_usd_micro
        return proposed.equity.wait_ms(self.peak_usd_micro(proposed) - excess_usd_micro, proposed.now_ms)


class TotalLossCap(LossCap, number=25, kind="total_loss_cap"):
    period = "under this Pakt"

    max_usd_micro: Annotated[int, Uint(64, 1)]

    def peak_usd_micro(self, proposed: ProposedPerps) -> int:
        return proposed.equity.highest_usd_micro


def equity_at_exit_usd_micro(proposed: ProposedPerps, policy: Policy) -> int:
    """Once every open has filled and the agent has left everything, in a market that stands still."""
    stops_required = proposed.facts.scope.requires_stops
    # Sizes by asset, side and the stop that they count from.
    to_leave: dict[tuple[int, bool, int], int] = defaultdict(int)
    for asset, position in proposed.account.positions.items():
        parts = stops.parts_by_stop(proposed, asset) if stops_required else [(abs(position.size_e8), 0)]
        for size_e8, stop_e8 in parts:
            to_leave[asset, position.size_e8 > 0, stop_e8] += size_e8
    equity_e16 = sum([pool.equity_e16 + pool.withheld_e16 for pool in proposed.tradable_pools()])
    builder = policy.find(BuilderFee)
    builder_fee = builder.max_fee_tenths_bp if builder else 0
    for leg in proposed.account.resting_opens:
        # Evidence does not say whether it pays the builder.
        equity_e16 -= ceil_div(leg.size_e8 * leg.price_e8 * builder_fee, 10 * BPS)
    for leg in proposed.pending:
        stop_e8 = leg.stop_e8 if stops_required else 0
        to_leave[leg.asset, leg.is_buy, stop_e8] += leg.size_e8
        if stop_e8 and leg.rests and policy.allows(leg.asset):
            # The way to its stop starts at its own price, if that lies between.
            mark_e8 = proposed.markets[leg.asset].mark_e8
            low_e8, high_e8 = sorted((stop_e8, mark_e8))
            if low_e8 < leg.price_e8 < high_e8 and (stop_e8 < mark_e8) == leg.is_buy:
                equity_e16 += leg.size_e8 * abs(mark_e8 - leg.price_e8)

    for (asset, long, stop_e8), size_e8 in to_leave.items():
        if policy.allows(asset):
            market = proposed.markets[asset]
            worst_e8 = worst_exit_price(policy, asset, market.mark_e8, stop_e8, long=long)
            equity_e16 -= size_e8 * abs(market.mark_e8 - worst_e8)
            equity_e16 -= fees_e16(
                size_e8 * max(market.mark_e8, worst_e8), proposed.account, market, builder_fee
            )
    return micro_down(equity_e16)


def worst_exit_price(policy: Policy, asset: int, mark_e8: int, stop_e8: int, *, long: bool) -> int:
    """By an exit or by a trigger, whichever may fill worse. Triggers count from the mark without a stop."""
    # A reduce-only leg that travels with an open is held to the collar, which may be the wider.
    exits, collar = exit_band(policy, asset), collar_band(policy, asset)
    triggers = policy.find(ProtectiveOrders)
    slippage_bps = triggers.max_slippage_bps if triggers else 0
    if long:
        by_exit_e8 = mark_e8 * min(exits.low_micro, collar.low_micro) // MICRO
        by_trigger_e8 = min(mark_e8, stop_e8 or mark_e8) * (BPS - slippage_bps) // BPS
        return min(by_exit_e8, by_trigger_e8)
    by_exit_e8 = ceil_div(mark_e8 * max(exits.high_micro, collar.high_micro), MICRO)
    by_trigger_e8 = ceil_div(max(mark_e8, stop_e8) * (BPS + slippage_bps), BPS)
    return max(by_exit_e8, by_trigger_e8)
