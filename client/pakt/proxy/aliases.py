"""Many bots take their account's address from their key. The venue does not know that one, and would show nothing."""

import re
from typing import Any

from pakt_proto.nesting import load_json


class Alias:
    """Puts the account in the proposer's place. Use one for each websocket, whose feeds it remembers."""

    def __init__(self, proposer: bytes, account: bytes) -> None:
        self._proposer, self._account = "0x" + proposer.hex(), "0x" + account.hex()
        self._account_as_user = re.compile(f'("user": ?"){self._account}', re.IGNORECASE)
        # For each type of subscription, the addresses that the bot has asked for it by.
        self._asked_as: dict[str, set[str]] = {}

    def for_account(self, query: Any) -> Any:
        """Of an /info request or a subscription."""
        return query | {"user": self._account} if _user(query) == self._proposer else query

    def subscription(self, subscription: Any) -> Any:
        if (user := _user(subscription)) in (self._proposer, self._account):
            self._asked_as.setdefault(str(subscription.get("type")), set()).add(user)
        return self.for_account(subscription)

    def as_asked(self, message: str) -> list[str]:
        """Clients match a feed's message to their subscription by its user, so it goes out under each name."""
        if not any(self._proposer in users for users in self._asked_as.values()):
            return [message]
        renamed = self._account_as_user.sub(rf"\g<1>{self._proposer}", message)
        if renamed == message:
            return [message]
        match load_json(message):
            case {"channel": "subscriptionResponse", "data": {"subscription": {"type": str(feed)}}}:
                users = self._asked_as.get(feed)
            case {"channel": str(feed)}:
                users = self._asked_as.get(feed)
            case _:
                users = None
        return [renamed if user == self._proposer else message for user in users or [self._account]]


def _user(query: Any) -> str | None:
    user = query.get("user") if isinstance(query, dict) else None
    return user.lower() if isinstance(user, str) else None
