"""Adding an upgrade's measurement to a profile, on governance's signatures and not on the host's word."""

import os
from contextlib import closing
from pathlib import Path

from pakt.onboarding.terminal import agrees, say
from pakt.profile import Profile, update
from pakt_attestation.enclave import verify_deployment, when_usable
from pakt_attestation.witness import open_status
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.governance import require_quorum
from pakt_proto.rpc.client import dial_host
from pakt_proto.v1.deployment_pb2 import Upgrade, WitnessStatus
from pakt_proto.v1.pakt_service_pb2 import GetAttestationRequest


def pin_upgrades(path: Path, expected: bytes | None, *, ask: bool) -> list[bytes]:
    """Follows the approvals from the pinned code, as far as `expected`. Old pins stay, for old receipts."""
    profile = Profile.load(path)
    if profile.governance is None:
        raise invalid("the profile pins a deployment without governance, whose code can never be upgraded")
    status = _witness_status(profile)
    upgrades = _reachable(status, profile.mrenclave)
    if expected:
        upgrades = _leading_to(expected, upgrades, profile.mrenclave)
    for upgrade in upgrades:
        say(_approval_text(upgrade, profile, status))
    measurements = [each.approval.to_measurement for each in upgrades]
    if measurements:
        say(
            "New code holds your account's key. Pin only a measurement that you, or someone you trust, reproduced."
        )
        if ask and not agrees("Pin it?" if len(measurements) == 1 else "Pin them all?"):
            raise invalid("not confirmed, so nothing was pinned: answer y, or pass --yes")
        update(path, mrenclave=[*profile.mrenclave, *measurements])
    return measurements


def _witness_status(profile: Profile) -> WitnessStatus:
    """Through the host, whose quote is left unchecked: it may be of the code that is not yet pinned."""
    challenge = os.urandom(32)
    with closing(dial_host(profile.host_endpoint, timeout_secs=30)) as host:
        response = host.GetAttestation(GetAttestationRequest(challenge=challenge))
    deployment_id, _ = verify_deployment(response.attestation.deployment, profile.pins)
    return open_status(response.witness_status, profile.witness_key, deployment_id, challenge)


def _reachable(status: WitnessStatus, pinned: list[bytes]) -> list[Upgrade]:
    """One upgrade to each new measurement, after the one that leads to its source."""
    known, found = list(pinned), []
    for source in known:
        for upgrade in status.upgrades:
            if upgrade.approval.from_measurement == source and upgrade.approval.to_measurement not in known:
                known.append(upgrade.approval.to_measurement)
                found.append(upgrade)
    return found


def _leading_to(measurement: bytes, upgrades: list[Upgrade], pinned: list[bytes]) -> list[Upgrade]:
    if measurement in pinned:
        return []
    for upgrade in upgrades:
        if upgrade.approval.to_measurement == measurement:
            return [*_leading_to(upgrade.approval.from_measurement, upgrades, pinned), upgrade]
    raise Fault(
        Code.VERIFICATION_FAILED, f"no announced upgrade leads from the pinned code to {measurement.hex()}"
    )


def _approval_text(upgrade: Upgrade, profile: Profile, status: WitnessStatus) -> str:
    governance, approval = profile.pins.governance, upgrade.approval
    try:
        signers = require_quorum(governance, status.deployment_id, approval)
    except Fault as fault:
        raise Fault(Code.VERIFICATION_FAILED, f"nothing was pinned: {fault.message}") from None
    is_done = approval.from_measurement in status.retired_measurements
    return "\n".join(
        [
            f"From      {approval.from_measurement.hex()}{', now retired' * is_done}",
            f"To        {approval.to_measurement.hex()}, {when_usable(upgrade.usable_ms)}",
            f"Approved  by {len(signers)} of the {len(governance.keys)} pinned governance keys:",
            *(f"          0x{signer.hex()}" for signer in signers),
        ]
    )
