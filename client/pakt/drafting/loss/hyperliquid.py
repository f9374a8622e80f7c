"""What an agent can lose on Hyperliquid. Each limit gives a bound of its own, and the least one holds."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from pakt.drafting.loss.costs import Costs, distinct_assets, sides_of, trigger_slippage, worst_costs
from pakt.drafting.loss.figures import Bound, Figures, Loss, days_left, least, rounded_up, shown, times
from pakt_enclave.constraints.base import Constraint, Policy
from pakt_enclave.constraints.config import ExpiryConfig
from pakt_enclave.constraints.guards import ExitAllowance, RateLimit, SizeCap, TradeSizeCap
from pakt_enclave.constraints.invariants import EquityFloor, LeverageCap
from pakt_enclave.constraints.losses import DailyLossCap, TotalLossCap
from pakt_enclave.constraints.permissions import IsolatedMargin, RestingOrders
from pakt_enclave.constraints.perpetuals import (
    DailyOpenVolumeCap,
    OpenSizeCap,
    TotalExposureCap,
)
from pakt_enclave.constraints.stop_loss import RequireStopLoss
from pakt_enclave.constraints.triggers import ProtectiveOrders
from pakt_enclave.model.windows import DAY_MS
from pakt_enclave.units import ceil_div, dollars
from pakt_proto.limits import WINDOW_GRACE_MS

# How far the venue lets a market trigger slip, perhaps whatever its limit price says.
_VENUE_SLIPPAGE = Fraction(1, 10)
_WHOLE_ACCOUNT = "the whole account"


def worst_loss(policy: Policy, equity: int | None, now_ms: int) -> Loss:
    costs = worst_costs(policy)
    kept = _kept_by_floor(policy, costs)
    # Keyed by what the owner reads as the reason. The first of equal bounds is the one named.
    lasting: dict[str, Bound] = {
        _WHOLE_ACCOUNT: equity,
        EquityFloor.kind: None if equity is None else max(0, equity - kept),
        TotalLossCap.kind: times(_cap(policy, TotalLossCap), costs.per_counted),
    }
    daily = lasting | {
        DailyLossCap.kind: times(_cap(policy, DailyLossCap), costs.per_counted),
        DailyOpenVolumeCap.kind: _by_volume(policy, costs, equity, _cap(policy, DailyOpenVolumeCap)),
        RateLimit.kind: _by_rate(policy, costs, equity),
    }
    day = least(*daily.values())
    lasting["valid_until"] = times(day, days_left(policy, now_ms))
    by_trading = Figures(day, least(*lasting.values()))
    # A short position has no worst price, so no limit keeps a market move from taking all the rest.
    beyond = Figures(*(_rest(equity, lost) for lost in by_trading))

    exposure = _largest_exposure(policy, equity)
    unbounded = f"all but {shown(kept)} of the account" if kept else _WHOLE_ACCOUNT
    unknown = f"{unbounded} ({EquityFloor.kind})" if kept else unbounded
    lines = [
        f"By trading: in a day, up to {_binding(daily, unknown)}. In all, up to {_binding(lasting, unknown)}."
        " That is every order at the worst allowed price, with fees, while the market stands still.",
        _beyond_line(policy, beyond, exposure),
        "The limits stop new risk and close nothing. The agent can also close positions that it did not open"
        " under this Pakt, at the same worst prices, and that cost is not counted here.",
    ]
    return Loss(
        by_trading, beyond, lines, _in_short(by_trading, equity, unbounded), _beyond_in_short(exposure)
    )


def _in_short(by_trading: Figures, equity: int | None, unbounded: str) -> str:
    day, in_all = (unbounded if amount is None else shown(amount) for amount in by_trading)
    text = f"Up to {day} in a day, and {in_all} in all"
    if day == in_all:
        text = f"Up to {day}, even in a day"
    return text if equity is None else f"{text}, on an account of {dollars(equity)}"


def _beyond_in_short(exposure: Bound) -> str:
    text = "A market move can take the whole account"
    if exposure is None:
        return text
    return f"{text}. At full size, each 1% costs {shown(Fraction(exposure, 100))}"


def _cap(policy: Policy, kind: type[Constraint[Any]]) -> int | None:
    return getattr(policy.find(kind), "max_usd_micro", None)


def _largest_size(policy: Policy, *kinds: type[SizeCap]) -> Bound:
    """The cap that these kinds put on the asset where they allow most."""
    caps = [
        least(*(cap.limit() for kind in kinds for cap in policy.applying_to(kind, asset)))
        for asset in distinct_assets(policy)
    ]
    return None if None in caps else max(cap for cap in caps if cap is not None)


def _largest_exposure(policy: Policy, equity: int | None) -> Bound:
    cap = policy.find(LeverageCap)
    leverage = Fraction(cap.max_centi_x, 100) if cap else None
    return least(_cap(policy, TotalExposureCap), times(equity, leverage))


def _in_flight(policy: Policy, equity: int | None) -> Bound:
    """The most that is held, or signed and yet to fill. Exposure counts only an asset's larger side."""
    sides = max(len(sides_of(policy, asset)) for asset in distinct_assets(policy))
    return times(_largest_exposure(policy, equity), sides)


def _kept_by_floor(policy: Policy, costs: Costs) -> int:
    """The last open leaves equity on the floor, and what is then in flight must still be left."""
    floor = policy.find(EquityFloor)
    leaving = times(_in_flight(policy, floor.floor_usd_micro), costs.leaving) if floor else None
    if floor is None or leaving is None:
        return 0
    return max(0, -rounded_up(leaving - floor.floor_usd_micro))


def _by_volume(policy: Policy, costs: Costs, equity: int | None, opens: Bound) -> Bound:
    """A day's opens, and those in flight from the day before, each opened and left at the worst price."""
    earlier = _in_flight(policy, equity)
    return None if opens is None or earlier is None else (opens + earlier) * costs.round_trip


def _by_rate(policy: Policy, costs: Costs, equity: int | None) -> Bound:
    rate = policy.find(RateLimit)
    if rate is None:
        return None
    # What fills in a day may have been signed a signature's lifetime before it.
    span_ms = DAY_MS + policy.require(ExpiryConfig).delta_secs * 1000 + WINDOW_GRACE_MS
    windows = ceil_div(span_ms, policy.rate_window_ms)
    opens = windows * (rate.max_actions // 2 if policy.find(RequireStopLoss) else rate.max_actions)
    open_size = _largest_size(policy, TradeSizeCap, OpenSizeCap)
    by_opens = _by_volume(policy, costs, equity, times(open_size, opens))
    # Orders that rest can be hoarded on earlier days, and all fill on this one.
    if policy.find(ExitAllowance) or policy.find(ProtectiveOrders) or policy.find(RestingOrders):
        return by_opens
    # Here each exit is an order like any other, within the same rate limit and size cap.
    traded = times(_largest_size(policy, TradeSizeCap), windows * rate.max_actions)
    return least(by_opens, times(traded, max(costs.opening, costs.leaving)))


def _rest(equity: int | None, lost: Bound) -> Bound:
    return None if equity is None or lost is None else max(0, equity - rounded_up(lost))


def _binding(bounds: Mapping[str, Bound], unknown: str) -> str:
    amount = least(*bounds.values())
    if amount is None:
        return unknown
    reason = next(reason for reason, bound in bounds.items() if bound == amount)
    return f"{shown(amount)} ({reason})"


def _beyond_line(policy: Policy, beyond: Figures, exposure: Bound) -> str:
    line = "Beyond that: the rest of the account, even in a day."
    if beyond.day is not None and beyond.in_all is not None:
        line += f" That is {shown(beyond.day)} on top of the day's figure, or {shown(beyond.in_all)} on top of the total."

    further_slippage = _VENUE_SLIPPAGE - trigger_slippage(policy)
    may_slip = policy.find(ProtectiveOrders) is not None and further_slippage > 0
    causes = [_market_move(policy)]
    if policy.find(RequireStopLoss):
        causes.append("an open that fills in part and loses its stop")
    if policy.find(RestingOrders):
        causes.append("a resting order that fills as the market passes it, even after a disable")
    if policy.find(IsolatedMargin):
        causes.append("a small move against an isolated position at high leverage")
    if may_slip:
        causes.append("a trigger that slips the venue's full 10%")
    line += f" It can be lost through {', '.join(causes)}, liquidation or funding."

    if exposure is not None:
        line += f" On the largest exposure, {shown(exposure)}, each 1% move costs {shown(Fraction(exposure, 100))}."
        if may_slip:
            line += f" Such a trigger costs {shown(exposure * further_slippage)} more than is counted above."
    return line


def _market_move(policy: Policy) -> str:
    if not policy.find(RequireStopLoss):
        return "a market move (no stop is required)"
    if policy.find(DailyLossCap) or policy.find(TotalLossCap):
        return "a market move (a loss cap counts it only as far as the stops)"
    return "a market move (a stop may be any distance away)"
