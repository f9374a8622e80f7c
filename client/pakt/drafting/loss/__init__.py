"""The most that an owner can lose under a Pakt. docs/reference/review.md gives the method."""

from pakt.drafting.loss import ethereum, hyperliquid
from pakt.drafting.loss.figures import Loss, rounded_up
from pakt.drafting.values import Json, json_integer
from pakt_enclave.constraints.base import Policy
from pakt_enclave.fields import ETHEREUM
from pakt_enclave.units import dollars


def worst_loss(policy: Policy, equity: int | None, now_ms: int) -> Loss:
    """`equity` is in micro-dollars."""
    on_chain = ethereum.worst_loss if policy.chain in ETHEREUM else hyperliquid.worst_loss
    return on_chain(policy, equity, now_ms)


def loss_summary(loss: Loss, equity: int | None) -> Json:
    """The loss as keys of the review's summary."""
    amounts = {
        "max_daily_loss_usd_micro": loss.by_trading.day,
        "max_loss_usd_micro": loss.by_trading.in_all,
        "further_daily_loss_usd_micro": loss.beyond.day,
        "further_loss_usd_micro": loss.beyond.in_all,
    }
    basis = [] if equity is None else [f"These figures are for an account of {dollars(equity)}."]
    return {
        "max_loss": "\n".join([*loss.lines, *basis]),
        "equity_usd_micro": None if equity is None else json_integer(equity),
    } | {key: None if amount is None else json_integer(rounded_up(amount)) for key, amount in amounts.items()}
