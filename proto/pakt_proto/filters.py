"""Which accounts an AccountFilter covers."""

from pakt_proto.v1.fleet_pb2 import AccountFilter


class Filter:
    def __init__(self, message: AccountFilter) -> None:
        self.ids = frozenset(message.account_ids)
        self._all = message.all_accounts
        self._owners = frozenset(message.owners)
        self._prefixes = tuple(message.label_prefixes)
        self.is_only_ids = not (self._all or self._owners or self._prefixes)

    def covers(self, account_id: bytes, owner: bytes, label: str) -> bool:
        return (
            self._all or account_id in self.ids or owner in self._owners or label.startswith(self._prefixes)
        )
