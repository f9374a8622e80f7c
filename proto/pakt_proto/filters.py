"""A set of accounts, given by their ids, owners or labels."""

from typing import NamedTuple

from pakt_proto.v1.fleet_pb2 import AccountFilter


class Filter(NamedTuple):
    """It covers an account that any of its parts covers."""

    all_accounts: bool = False
    ids: frozenset[bytes] = frozenset()
    owners: frozenset[bytes] = frozenset()
    label_prefixes: tuple[str, ...] = ()

    @staticmethod
    def from_message(message: AccountFilter) -> "Filter":
        return Filter(
            all_accounts=message.all_accounts,
            ids=frozenset(message.account_ids),
            owners=frozenset(message.owners),
            label_prefixes=tuple(message.label_prefixes),
        )

    def to_message(self) -> AccountFilter:
        return AccountFilter(
            all_accounts=self.all_accounts,
            account_ids=self.ids,
            owners=self.owners,
            label_prefixes=self.label_prefixes,
        )

    @property
    def is_only_ids(self) -> bool:
        return not (self.all_accounts or self.owners or self.label_prefixes)

    def covers(self, account_id: bytes, owner: bytes, label: str) -> bool:
        return (
            self.all_accounts
            or account_id in self.ids
            or owner in self.owners
            or label.startswith(self.label_prefixes)
        )
