"""What each RPC asks of its caller. Where access is configured, an RPC without a rule is refused."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pakt_service.credentials import Credential, Service


class Rank(Enum):
    """Where a call stands against the limits."""

    ORDINARY = auto()
    # A read that comes before an exit. It may use the slots that are kept for exits.
    BEFORE_EXIT = auto()
    # It also has a rate of its own.
    EXIT = auto()


class Capacity(NamedTuple):
    """Calls that one tenant may have under way."""

    calls: int
    # Of those. The rest are kept for exits.
    ordinary_calls: int


# All tenants together may have this many times as much.
BUSY_TENANTS = 3
HOST_CAPACITY = Capacity(calls=384, ordinary_calls=128)
# Here a tenant is a host, which must find room for the calls of all of its own tenants.
ATTESTOR_CAPACITY = Capacity(calls=1280, ordinary_calls=448)
# Polls under way. They have threads of their own.
POLLS, POLLS_PER_TENANT = 1024, 512


class Scoped(NamedTuple):
    service: Service
    # Raises permission_denied, unless the credential covers all that the request names.
    check: Callable[[Credential, Any], None] | None
    # Against the credential's rate.
    cost: Callable[[Any], int] | None = None
    # Answers instead of the service, where a request may be covered only in part.
    serve: Callable[[Credential, Any], Any] | None = None
    # Without it, every call is ordinary.
    rank: Callable[[Any], Rank] | None = None
    # It changes nothing, so a read-only credential may call it.
    only_reads: bool = False
    # It may wait for long, so it counts against the limit on polls and no other.
    is_poll: bool = False


class Public(NamedTuple):
    """Needs no credential. A caller who shows one spends its rate instead of these."""

    # Calls a second from one source address, and from all of them together.
    source_rate: float
    total_rate: float | None = None
    # Against a credential's rate.
    cost: int = 1
    # Whether to serve a request although the rate is spent.
    is_urgent: Callable[[Any], bool] | None = None


# By the RPC's name.
Rules = Mapping[str, Scoped | Public]

# A Gateway order reserves someone's liquidity.
PLAN_COST = 200
# The node runs the transaction several times.
ESTIMATE_COST = 20
# A page of accounts or decisions may take a search through thousands.
LIST_COST = 10


def page_cost(request: Any) -> int:
    """One for every 20 receipts or 100 events. A page holds 100 receipts by default, and at most 1,000 of each."""
    selection = request.selection
    return int(min(selection.limit or 100, 1000) // 20 + min(selection.event_limit, 1000) // 100)
