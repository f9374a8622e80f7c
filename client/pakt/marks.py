"""The owner's part in noticing a rollback: the witness is reminded of their disable, whatever the host does."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from pakt.profile import Profile
from pakt_proto.faults import Fault
from pakt_proto.marks import KeptMarks
from pakt_proto.rpc.client import dial_host, dial_witness
from pakt_proto.v1.mark_pb2 import Mark
from pakt_proto.v1.pakt_service_pb2 import GetAttestationRequest
from pakt_proto.v1.witness_service_pb2 import GetStatusRequest

_HOST_TIMEOUT_SECS = 1
_WITNESS_TIMEOUT_SECS = 5


def keep_marks(profile: Profile, marks: Sequence[Mark]) -> None:
    """Those of a disable that the witness has just acknowledged."""
    with closing(KeptMarks(_marks_file(profile))) as kept:
        kept.keep(marks)
    # The host renews its own marks every second. Any call that reaches the witness makes it do so now.
    with (
        suppress(Fault),
        closing(dial_host(profile.host_endpoint, timeout_secs=_HOST_TIMEOUT_SECS)) as host,
    ):
        host.GetAttestation(GetAttestationRequest(challenge=os.urandom(32)))


def show_marks(profile: Profile) -> None:
    """Straight to the witness. One that cannot be reached now is shown them at the next connection."""
    marks = KeptMarks(_marks_file(profile)).latest
    endpoint = profile.witness_endpoint if marks else None
    if endpoint is None:
        return
    with (
        suppress(Fault),
        closing(dial_witness(endpoint, timeout_secs=_WITNESS_TIMEOUT_SECS)) as witness,
    ):
        # The witness checks marks even before it finds that it does not know the deployment.
        witness.GetStatus(GetStatusRequest(deployment_id=profile.deployment_id or bytes(32), marks=marks))


def state_directory() -> Path:
    """Where this user's commands keep what must outlive them."""
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "pakt")


def _marks_file(profile: Profile) -> Path:
    """One for each witness, shared by this user's profiles."""
    return state_directory() / f"{profile.witness_key.hex()}.marks"
