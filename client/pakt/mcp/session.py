"""What the tools of one server share."""

import threading
from contextlib import ExitStack
from typing import Self

from pakt.account import Account
from pakt.connection import Connection
from pakt.perps import Perps
from pakt.profile import Profile
from pakt_proto.clock import Clock, wall_clock_ms


class Session:
    """Connects on first use, and again after a failure, so that the server outlives an outage."""

    def __init__(self, profile: Profile, clock: Clock = wall_clock_ms) -> None:
        self.profile, self.clock = profile, clock
        # Whatever a tool enters here is closed with the session.
        self.resources = ExitStack()
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._account: Account | None = None
        self._perps: Perps | None = None

    @property
    def connection(self) -> Connection:
        with self._lock:
            if self._connection is None:
                self._connection = self.resources.enter_context(Connection(self.profile, self.clock))
            return self._connection

    @property
    def account(self) -> Account:
        with self._lock:
            if self._account is None:
                self._account = self.connection.account()
            return self._account

    @property
    def perps(self) -> Perps:
        with self._lock:
            if self._perps is None:
                self._perps = self.resources.enter_context(Perps(self.account))
            return self._perps

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()
