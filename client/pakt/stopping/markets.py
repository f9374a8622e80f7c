"""Which markets, and which sub-account, the agent trades. The host is asked, but never waited for."""

import threading
from contextlib import suppress

from pakt.connection import Connection
from pakt.onboarding import pakts
from pakt.onboarding.latest import latest_activation
from pakt.profile import Profile
from pakt.signed_pakt import decoded
from pakt_proto.clock import Clock
from pakt_proto.faults import Fault

_PATIENCE_SECS = 5


class LatestPakt:
    """Starts to read at once. The profile's own record is stale if the owner has activated from elsewhere."""

    def __init__(self, profile: Profile, clock: Clock) -> None:
        self._confirmed: Profile | None = None
        self._reading = threading.Thread(target=self._read, args=(profile, clock), daemon=True)
        self._reading.start()

    def profile(self) -> Profile | None:
        """With the latest Pakt's `markets` and `sub_account`. None if the host has not shown them."""
        self._reading.join(_PATIENCE_SECS)
        return self._confirmed

    def _read(self, profile: Profile, clock: Clock) -> None:
        with suppress(Fault), Connection(profile, clock) as connection:
            if activation := latest_activation(connection.account()):
                self._confirmed = profile.changed(**pakts.scope_of(decoded(activation.canonical_ssz).pakt))
