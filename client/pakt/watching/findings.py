"""The rules, as functions of what has been read. A condition lasts, and an event happens once."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from pakt.advice import command
from pakt.onboarding.steps import upgrade_warnings
from pakt.onboarding.venue import Agent
from pakt.onboarding.venue_steps import EXPIRES_SOON_MS
from pakt.perps.records import LossCap, Position, text
from pakt.watching.stop_outs import StopOut
from pakt_attestation.enclave import VerifiedEnclave
from pakt_proto.clock import readable_time

_NEAR_CAP = Decimal("0.8")
_CAP_NAMES = {"daily_loss_cap": "daily loss cap", "total_loss_cap": "total loss cap"}
# A bot in a loop may be refused hundreds of times a minute.
_MAX_REFUSALS_NAMED = 5


class Finding(NamedTuple):
    kind: str
    # Tells it from others of its kind, and stays the same while a condition lasts.
    subject: str
    message: str


def of_timeline(events: Iterable[dict[str, Any]]) -> list[Finding]:
    """From `pakt.timeline.events`, oldest first."""
    found, refusals = [], []
    for event in events:
        if event["decision"] == "refused":
            message = f"Refused: {event['action']}. Why: {event['refusal']}"
            refusals.append(Finding("refusal", event["receipt_id"], message))
        elif event["event"] == "export":
            found.append(
                Finding(
                    "key_export", event["time"], "The account's key was exported. No Pakt limits its holder."
                )
            )
    if unnamed := refusals[_MAX_REFUSALS_NAMED:]:
        message = f"{len(unnamed):,} more refused. To list them, run {command('timeline')}."
        refusals[_MAX_REFUSALS_NAMED:] = [Finding("refusal", unnamed[-1].subject, message)]
    return [*refusals, *found]


def of_stop_outs(stop_outs: Iterable[StopOut]) -> list[Finding]:
    return [
        Finding(
            "liquidation" if each.is_liquidation else "stop_out",
            str(each.order_id),
            f"{'Liquidated' if each.is_liquidation else 'Stopped out of'} {text(each.size)} {each.market}"
            f" at {text(each.price)}, for a {'loss' if each.pnl_usd < 0 else 'gain'} of ${abs(each.pnl_usd):,.2f}"
            " before fees.",
        )
        for each in stop_outs
    ]


def of_positions(positions: Iterable[Position]) -> list[Finding]:
    """Of positions that should have a stop, read with their triggers."""
    return [
        Finding(
            "no_stop",
            each.market,
            f"The {each.market} {each.side}, worth ${each.size_usd:,.2f}, has no stop that covers it.",
        )
        for each in positions
        if each.covered_by_stop is False
    ]


def of_loss_caps(caps: Iterable[LossCap]) -> list[Finding]:
    found = []
    for cap in caps:
        if cap.used_usd >= _NEAR_CAP * cap.limit_usd:
            is_reached = cap.used_usd >= cap.limit_usd
            found.append(
                Finding(
                    "loss_cap_reached" if is_reached else "loss_cap",
                    cap.kind,
                    f"${cap.used_usd:,.2f} of the ${cap.limit_usd:,.2f} {_CAP_NAMES[cap.kind]} is used, by the"
                    " host's count. At the cap nothing more opens, but open positions can go on losing.",
                )
            )
    return found


def of_api_wallet(agent: Agent | None, now_ms: int) -> list[Finding]:
    remedy = f"For a new one under the same limits, run {command('renew')}."
    if agent is None or (agent.valid_until_ms or now_ms) < now_ms:
        message = f"The API wallet has expired or was revoked, so the agent cannot open or close. {remedy}"
        return [Finding("api_wallet_gone", "", message)]
    if agent.valid_until_ms and agent.valid_until_ms - now_ms <= EXPIRES_SOON_MS:
        message = f"The API wallet expires on {readable_time(agent.valid_until_ms)}. {remedy}"
        return [Finding("api_wallet_expiring", "", message)]
    return []


def of_enclave(enclave: VerifiedEnclave) -> list[Finding]:
    """An upgrade is reported again when it gets its date."""
    return [Finding("upgrade", warning, warning) for warning in upgrade_warnings(enclave)]


def of_pakt(*, in_force: bool, valid_until_ms: int, now_ms: int) -> list[Finding]:
    if in_force and now_ms < valid_until_ms:
        return []
    why = f"The Pakt expired on {readable_time(valid_until_ms)}" if in_force else "No Pakt is in force"
    return [Finding("not_active", "", f"{why}, so the agent cannot open or close.")]
