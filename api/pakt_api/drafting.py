"""Templates, market lookup and reviews. These run in the drafting worker, one at a time."""

import math
import time
from collections import deque
from functools import cache
from typing import Any, NamedTuple

from pakt import drafting
from pakt.drafting.registry import Registry
from pakt.drafting.templates import template
from pakt.inputs import validate
from pakt_api.drafting_models import OPERATIONS, DraftPaktRequest, Json, ListMarketsRequest
from pakt_api.messages import read_object
from pakt_proto.faults import Code, invalid, retry_later
from pakt_venues.hyperliquid.api import HttpTransport

# Of each request that a registry makes.
LOOKUP_WEIGHT = 20


class Venue(NamedTuple):
    url: str
    testnet: bool
    weight_per_minute: int


def answer(name: str, venue: Venue | None, body: bytes) -> bytes:
    operation = OPERATIONS[name]
    request = validate(operation.request, read_object(body))
    registry = _registry(venue) if venue else None
    if isinstance(request, DraftPaktRequest):
        response = _review(request, registry)
    elif isinstance(request, ListMarketsRequest):
        response = _markets(request, registry)
    else:
        response = _templates()
    return operation.response.model_validate(response).model_dump_json().encode()


def _templates() -> Json:
    return {
        "templates": [
            {"name": name, "summary": summary, "draft": template(name)}
            for name, summary in drafting.TEMPLATES.items()
        ]
    }


def _markets(request: ListMarketsRequest, registry: Registry | None) -> Json:
    if registry is None:
        raise invalid("this API was started without a Hyperliquid URL to list markets from")
    return registry.list_markets(request.query, cursor=request.cursor, limit=request.limit)


def _review(request: DraftPaktRequest, registry: Registry | None) -> Json:
    if (request.template is None) == (request.draft is None):
        raise invalid("give either template or draft")
    if request.template is None:
        draft = drafting.source_of(request.draft, registry).draft
    elif request.template in drafting.TEMPLATES:  # Any other name would be read as a file.
        draft = drafting.load_draft(request.template, registry)
        if request.deposit_usd is not None:
            draft = drafting.scaled(draft, deposit_usd=request.deposit_usd)
    else:
        raise invalid(f"template: must be one of {', '.join(drafting.TEMPLATES)}")
    if request.keys:
        draft = drafting.with_keys(draft, **dict(request.keys))
    return drafting.review(
        draft, equity_usd=request.deposit_usd, registry=registry, replaces=request.replaces
    )


@cache
def _registry(venue: Venue) -> Registry:
    return Registry(_Rationed(venue), testnet=venue.testnet)


class _Rationed:
    """A transport that keeps to its weight in any minute. The venue counts by address, which others may share."""

    def __init__(self, venue: Venue) -> None:
        self._transport = HttpTransport(venue.url)
        lookups = venue.weight_per_minute // LOOKUP_WEIGHT
        self._all = _Minute(lookups)
        # Most drafts need only the list of dexes and the main one, so paging through the others leaves room for both.
        self._other_dexes = _Minute(lookups - 2)

    def __call__(self, request: dict[str, Any]) -> Any:
        budgets = [self._all, self._other_dexes] if request.get("dex") else [self._all]
        if wait_secs := max(budget.wait_secs() for budget in budgets):
            message = "market lookups have used up this minute's venue weight"
            raise retry_later(Code.OVERLOADED, message, math.ceil(wait_secs * 1000))
        for budget in budgets:
            budget.spend()
        return self._transport(request)


class _Minute:
    """At most so many lookups in any minute."""

    def __init__(self, lookups: int) -> None:
        self._sent_at: deque[float] = deque(maxlen=lookups)

    def wait_secs(self) -> float:
        is_full = len(self._sent_at) == self._sent_at.maxlen
        return max(self._sent_at[0] + 60 - time.monotonic(), 0) if is_full else 0

    def spend(self) -> None:
        self._sent_at.append(time.monotonic())
