"""What selling a wallet's USDT can lose, with USDT at $1. The equity is its USDT, without its ether."""

from fractions import Fraction

from pakt.drafting.loss.figures import Bound, Figures, Loss, days_left, least, shown, times
from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.ethereum import DailyGasCostCap, DailyTokensOutCap
from pakt_enclave.constraints.guards import EffectiveRateCollar
from pakt_enclave.units import MICRO, percent
from pakt_proto.ethereum import USDT


def worst_loss(policy: Policy, equity: int | None, now_ms: int) -> Loss:
    lowest_rate = max(collar.min_rate_micro for collar in policy.applying_to(EffectiveRateCollar, USDT))
    received = Fraction(lowest_rate, MICRO)
    daily_cap, days = policy.find(DailyTokensOutCap), days_left(policy, now_ms)
    sold_a_day = least(equity, daily_cap.max_tokens_micro if daily_cap else None)
    sold = Figures(sold_a_day, least(equity, times(sold_a_day, days)))
    daily_gas = policy.require(DailyGasCostCap).max_usd_micro
    gas = Figures(daily_gas, times(daily_gas, days))

    lost_in_a_day, day_in_words = _by_trading(sold.day, gas.day, lowest_rate)
    lost_in_all, all_in_words = _by_trading(sold.in_all, gas.in_all, lowest_rate)
    beyond = Figures(times(sold.day, received), times(sold.in_all, received))
    day, in_all = ("the rest of the wallet's USDT" if amount is None else shown(amount) for amount in beyond)
    lines = [
        f"By trading: in a day, up to {day_in_words}. In all, up to {all_in_words}."
        " That is every order at the worst allowed rate, and gas at its cap, while prices stand still.",
        f"Beyond that: in a day, up to {day}. In all, up to {in_all}. If the attestor or Gateway lies or"
        " fails, what was sold is lost: Pakt guarantees neither the BTC nor a refund. BTC can also fall.",
    ]
    return Loss(
        Figures(lost_in_a_day, lost_in_all),
        beyond,
        lines,
        f"Up to {day_in_words} in a day; in all, {all_in_words}",
        f"If the attestor or Gateway lies or fails, up to {day} in a day; in all, {in_all}",
    )


def _by_trading(sold: Bound, gas: Bound, lowest_rate: int) -> tuple[Bound, str]:
    """The sum, and the words for it, which say as much as is known."""
    discount = times(sold, 1 - Fraction(lowest_rate, MICRO))
    on_orders = f"{percent(MICRO - lowest_rate, of=MICRO)} of the wallet's USDT"
    if discount is not None:
        on_orders = f"{shown(discount)} on orders"
    on_gas = "all of its ether on gas" if gas is None else f"{shown(gas)} on gas"
    if discount is None or gas is None:
        return None, f"{on_orders} and {on_gas}"
    return discount + gas, f"{shown(discount + gas)} ({on_orders}, {on_gas})"
