"""What a disable does not stop."""

from pakt.profile import Profile
from pakt_proto.clock import iso_time
from pakt_proto.limits import CLOCK_TOLERANCE_MS, NEVER
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement

_POSITIONS = "Open positions and resting orders stay, and the agent can no longer close them."
_REMEDIES = {
    "delegated": "Revoking the API wallet ends them at once: run `pakt disable --revoke`, or remove it at the venue.",
    "wallet": "A wallet account's key cannot be revoked: move its funds with the backup, or wait.",
}


def signatures_live(acknowledgement: DisableAcknowledgement, now_ms: int) -> bool:
    """Whether a signature that was released before the disable may not have expired yet."""
    # The witness dates its bound by its own clock, so a fast clock here hides nothing at the time of the disable.
    now_ms = min(now_ms, acknowledgement.void_through_ms)
    return acknowledgement.signatures_live_until_ms + CLOCK_TOLERANCE_MS >= now_ms


def still_live(
    profile: Profile, acknowledgement: DisableAcknowledgement, now_ms: int, *, revoked: bool
) -> list[str]:
    """Each thing that can still move the account's money, as a sentence for its owner."""
    if revoked or not signatures_live(acknowledgement, now_ms):
        return [_POSITIONS]
    until_ms = acknowledgement.signatures_live_until_ms
    if until_ms == NEVER:
        signatures = (
            "Whoever kept a signed Ethereum transaction can still submit it, at any time. To end that, use up"
            " its nonce with the backup."
        )
    else:
        signatures = (
            f"Until {iso_time(until_ms)}, whoever kept signatures can still submit them, and lose money with them."
            f" {_REMEDIES[profile.kind]}"
        )
    return [signatures, _POSITIONS]
