"""Loss caps: how far equity may be below its peak once everything is closed at the worst allowed prices."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pakt_enclave.artifact.fields import HYPERLIQUID, Uint
from pakt_enclave.constraints.base import Bound, Lines, Reader
from pakt_enclave.constraints.guards import collar_band, exit_band
from pakt_enclave.constraints.perpetuals import BuilderFee
from pakt_enclave.constraints.protection import ProtectiveOrders, RequireStopLoss, stops_of_position
from pakt_enclave.constraints.samples import Example, Sample, whole_cents
from pakt_enclave.hyperliquid.case import PerpCase
from pakt_enclave.hyperliquid.projection import fees_on
from pakt_enclave.units import BPS, CENT, MICRO, VALUE_PER_MICRO, ceil_div, dollars

if TYPE_CHECKING:
    from pakt_enclave.policy import Policy

_CAVEAT = "A withdrawal counts as a loss, and a deposit forgives as much"


class LossCap(Bound[PerpCase]):
    chains = HYPERLIQUID

    def peak_usd_micro(self, case: PerpCase) -> int:
        raise NotImplementedError

    def measure(self, case: PerpCase) -> int | None:
        if not case.pools:
            return None
        return max(0, self.peak_usd_micro(case) - equity_at_exit_usd_micro(case))

    def loss(self, actual: int) -> str:
        """Rounded up to a cent, unless that would show a breach where there is none."""
        rounded = ceil_div(actual, CENT) * CENT
        return dollars(actual if actual <= self.limit() < rounded else rounded)

    def examples_after_a_fall(self, base: Sample, when: str) -> Iterable[Example]:
        cost = ceil_div(base.cost_to_leave, CENT) * CENT
        lost = whole_cents(self.limit() - base.cost_to_leave)
        order = f"An open that could cost {dollars(cost)} to close, after a loss of"
        yield base.at_limit(f"{order} {dollars(lost)} {when}", lost=lost, position=0)
        more = max(0, lost + CENT)
        yield base.past_limit(f"{order} {dollars(more)} {when}", lost=more, position=0)


class DailyLossCap(LossCap, number=24, kind="daily_loss_cap"):
    max_usd_micro: Annotated[int, Uint(64, 1)]

    def limit(self) -> int:
        return self.max_usd_micro

    def peak_usd_micro(self, case: PerpCase) -> int:
        return case.ledger.equity.highest_in_day_usd_micro()

    def wait_ms(self, case: PerpCase) -> int:
        return case.ledger.equity.wait_ms(equity_at_exit_usd_micro(case) + self.max_usd_micro, case.now_ms)

    def describe(self, actual: int) -> str:
        return (
            f"with everything closed at its worst allowed price, the loss in 24 hours comes to {self.loss(actual)},"
            f" and the cap is {dollars(self.max_usd_micro)}"
        )

    def review(self, reader: Reader) -> Lines:
        return Lines(
            not_allowed=f"New risk that could bring equity more than {dollars(self.max_usd_micro)} under its"
            f" highest of the last 24 hours, counting the cost of closing. {_CAVEAT}"
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        return self.examples_after_a_fall(base, "today")


class TotalLossCap(LossCap, number=25, kind="total_loss_cap"):
    max_usd_micro: Annotated[int, Uint(64, 1)]

    def limit(self) -> int:
        return self.max_usd_micro

    def peak_usd_micro(self, case: PerpCase) -> int:
        return case.ledger.equity.highest_usd_micro

    def describe(self, actual: int) -> str:
        return (
            f"with everything closed at its worst allowed price, the loss under this Pakt comes to {self.loss(actual)},"
            f" and the cap is {dollars(self.max_usd_micro)}"
        )

    def review(self, reader: Reader) -> Lines:
        return Lines(
            not_allowed=f"New risk that could bring equity more than {dollars(self.max_usd_micro)} under its"
            f" highest since you activated this Pakt, counting the cost of closing. {_CAVEAT}"
        )

    def examples(self, base: Sample) -> Iterable[Example]:
        return self.examples_after_a_fall(replace(base, lost_days_ago=2), "two days ago")


def equity_at_exit_usd_micro(case: PerpCase) -> int:
    """Once every open has filled and the agent has left everything, in a market that stands still."""
    equity = sum(pool.equity for pool in case.tradable_pools())
    stops_required = case.policy.find(RequireStopLoss) is not None
    for asset, position in case.account.positions.items():
        if case.policy.allows(asset):
            parts = _parts_by_stop(case, asset) if stops_required else [(abs(position.size), 0)]
            for size, stop_price in parts:
                equity -= _cost_to_leave(case, asset, size, stop_price, long=position.size > 0)
    for leg in case.pending:
        if case.policy.allows(leg.asset):
            stop_price = leg.stop_price if stops_required else 0
            equity -= _cost_to_leave(case, leg.asset, leg.size, stop_price, long=leg.is_buy)
    return equity // VALUE_PER_MICRO


def _parts_by_stop(case: PerpCase, asset: int) -> list[tuple[int, int]]:
    """A position as sizes, each with the trigger of the stop that ends it, or zero if none does.

    Any sized stop may vanish with its take-profit, so the loosest are counted first. Nothing
    outlasts the tightest stop on the whole position.
    """
    position = case.account.positions[asset].size
    mark, left = case.markets[asset].mark, abs(position)
    stops = stops_of_position(case, asset, long=position > 0)
    stops.sort(key=lambda stop: abs(stop.trigger_price - mark), reverse=True)
    whole_prices = [stop.trigger_price for stop in stops if not stop.size]
    whole_price = whole_prices[-1] if whole_prices else 0
    parts = []
    for stop in stops:
        size = min(left, stop.size)
        is_too_late = whole_price and abs(whole_price - mark) < abs(stop.trigger_price - mark)
        parts.append((size, whole_price if is_too_late else stop.trigger_price))
        left -= size
    return [*parts, (left, whole_price)]


def _cost_to_leave(case: PerpCase, asset: int, size: int, stop_price: int, *, long: bool) -> int:
    market, builder = case.markets[asset], case.policy.find(BuilderFee)
    mark = market.mark
    worst = worst_exit_price(case.policy, asset, mark, stop_price, long=long)
    fees = fees_on(size * max(mark, worst), case.account, market, builder.max_fee_tenths_bp if builder else 0)
    return size * abs(mark - worst) + fees


def worst_exit_price(policy: "Policy", asset: int, mark: int, stop_price: int, *, long: bool) -> int:
    """By an exit or by a trigger, whichever may fill worse. Triggers count from the mark without a stop."""
    exit_low, exit_high = exit_band(policy, asset)
    # A reduce-only leg that travels with an open is held to the collar, which may be the wider.
    collar_low, collar_high = collar_band(policy, asset)
    triggers = policy.find(ProtectiveOrders)
    slippage_bps = triggers.max_slippage_bps if triggers else 0
    if long:
        trigger = min(mark, stop_price or mark)
        return min(mark * min(exit_low, collar_low) // MICRO, trigger * (BPS - slippage_bps) // BPS)
    trigger = max(mark, stop_price)
    return max(
        ceil_div(mark * max(exit_high, collar_high), MICRO), ceil_div(trigger * (BPS + slippage_bps), BPS)
    )
