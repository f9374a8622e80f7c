"""A connection to one verified enclave."""

from pathlib import Path

from pakt.account import Account
from pakt.link import Link
from pakt.profile import Kind, Profile, account_name
from pakt_proto.clock import Clock, wall_clock_ms


class Connection(Link):
    """A link that opens accounts. Threads may share it."""

    def account(
        self,
        owner: bytes | None = None,
        label: str = "default",
        kind: Kind = "delegated",
        proposer_key: bytes | None = None,
    ) -> Account:
        """The named account or, without an owner, the profile's."""
        if owner is None:
            return Account(self, self.profile.account, self.profile.proposer_key)
        return Account(self, account_name(owner, label, kind), proposer_key)


def connect(profile: Profile | Path | str | None, clock: Clock = wall_clock_ms) -> Connection:
    return Connection(profile if isinstance(profile, Profile) else Profile.load(profile), clock)
