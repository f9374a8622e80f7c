"""The kinds that each add a power."""

from pakt.drafting.wording.reader import WHEN_ABSENT, Lines, Reader, review
from pakt_enclave.constraints import permissions, stop_loss, triggers
from pakt_enclave.units import counted


@review.register
def _(rule: permissions.RestingOrders, reader: Reader) -> Lines:
    allowed = (
        f"Up to {counted(rule.max_orders, 'resting open')}, at any price away from the market, and cancelling or"
        " modifying any resting order in these assets, yours included. A resting order outlives its signature,"
        " a disable and this Pakt"
    )
    if reader.policy.find(stop_loss.RequireStopLoss):
        return Lines(
            f"{allowed}. Its stop becomes active only once it has filled completely",
            "A scheduled cancel, a resting reduce-only order, or modifying an open",
        )
    return Lines(
        f"{allowed}. The agent may also schedule a cancel of every order on the account, stops included"
    )


@review.register
def _(rule: triggers.SizedTriggers, reader: Reader) -> Lines:
    if reader.policy.find(stop_loss.RequireStopLoss):
        return Lines(
            "Stops and take-profits for part of a position, beside the required stop",
            "A stop or take-profit that rests as a limit order once it fires",
        )
    return Lines("Stops and take-profits for part of a position, at market or with a limit that may not fill")


@review.register
def _(rule: permissions.IsolatedMargin, reader: Reader) -> Lines:
    return Lines(
        "Isolated margin and isolated-only markets, and moving margin into and out of such a position."
        " It can be liquidated on its own, and counts with the rest for exposure and loss"
    )


@review.register
def _(rule: permissions.SubAccount, reader: Reader) -> Lines:
    return Lines(
        f"Trading the funds of the sub-account 0x{rule.address.hex()}", "Trading the main account's funds"
    )


WHEN_ABSENT[permissions.RestingOrders] = lambda _: Lines(
    not_allowed="Resting limit orders, or cancelling yours"
)
WHEN_ABSENT[permissions.IsolatedMargin] = lambda _: Lines(
    not_allowed="Switching a market to isolated margin, or moving an isolated position's margin"
)
WHEN_ABSENT[permissions.SubAccount] = lambda _: Lines(not_allowed="Trading for a sub-account or a vault")
