"""What a disable does not stop."""

from pakt.advice import command
from pakt.profile import Profile
from pakt_proto.clock import iso_time
from pakt_proto.limits import CLOCK_TOLERANCE_MS, NEVER
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement

_POSITIONS = "Open positions and resting orders stay, and the agent can no longer close them."


def signatures_live(acknowledgement: DisableAcknowledgement, now_ms: int) -> bool:
    """Whether a signature that was released before the disable may not have expired yet."""
    # The witness dates its bound by its own clock, so a fast clock here hides nothing at the time of the disable.
    now_ms = min(now_ms, acknowledgement.void_through_ms)
    return acknowledgement.signatures_live_until_ms + CLOCK_TOLERANCE_MS >= now_ms


def still_live(
    profile: Profile,
    acknowledgement: DisableAcknowledgement,
    now_ms: int,
    *,
    revoked: bool,
    still_open: list[str] | None = None,
) -> list[str]:
    """Each thing that can still move the account's money, as a sentence for its owner.

    `still_open` lists the positions and orders in the Pakt's markets, if they were read.
    """
    lines = []
    if not revoked and signatures_live(acknowledgement, now_ms):
        lines.append(_signatures(profile, acknowledgement.signatures_live_until_ms))
    if profile.markets == []:
        return lines
    if still_open == []:
        return [
            *lines,
            "No position or order is open in the Pakt's markets.",
        ]
    lines.append(f"{_POSITIONS} To close them, run {command('disable', '--close')}.")
    return [*lines, *(f"Still open: {each}" for each in still_open or ())]


def _signatures(profile: Profile, until_ms: int) -> str:
    if until_ms == NEVER:
        return (
            "Whoever kept a signed Ethereum transaction can still submit it, at any time. To end that, use up"
            " its nonce with the backup."
        )
    if profile.kind == "wallet":
        remedy = f"A wallet account's key cannot be revoked, but {command('disable', '--close')} ends them."
    else:
        remedy = f"Revoking the API wallet ends them at once: run {command('disable', '--revoke')}."
    return (
        f"Until {iso_time(until_ms)}, whoever kept signatures can still submit them, and lose money with them."
        f" {remedy}"
    )
