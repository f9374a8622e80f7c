"""A connection to one verified enclave."""

from collections.abc import Iterator
from pathlib import Path

from pakt import fleet
from pakt.account import Account
from pakt.link import Link
from pakt.profile import Kind, Profile, account_name
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.v1.fleet_pb2 import AccountSummary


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

    def accounts(self) -> Iterator[AccountSummary]:
        """Each activated account that the credential covers. Unsigned: `Account.head` proves what is in force."""
        return fleet.accounts(self)

    def decisions(
        self, cursor: str = "", *, follow: bool = False, from_now: bool = False, account_id: bytes = b""
    ) -> Iterator[fleet.Decision]:
        """Those accounts' decisions after the cursor, in order. With `follow` it never ends, and outlasts outages."""
        for page in self.decision_pages(cursor, follow=follow, from_now=from_now, account_id=account_id):
            yield from page.decisions

    def decision_pages(
        self, cursor: str = "", *, follow: bool = False, from_now: bool = False, account_id: bytes = b""
    ) -> Iterator[fleet.Page]:
        """As `decisions`, for a caller who stores the cursor or must know of a restore."""
        return fleet.decision_pages(self, cursor, follow=follow, from_now=from_now, account_id=account_id)


def connect(profile: Profile | Path | str | None, clock: Clock = wall_clock_ms) -> Connection:
    return Connection(profile if isinstance(profile, Profile) else Profile.load(profile), clock)
