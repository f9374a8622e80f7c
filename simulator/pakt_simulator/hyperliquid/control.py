"""Both ends of `POST /control {"method", "args"}`, which calls a venue's controls from another process."""

import inspect
import json
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from typing import Any

import urllib3
from pydantic import ConfigDict, validate_call
from pydantic_core import from_json

from pakt_simulator.hyperliquid.errors import VenueHttpError, one_line
from pakt_simulator.hyperliquid.values import Json
from pakt_simulator.hyperliquid.venue import Venue

_DECIMAL_READERS = frozenset(
    {"equity", "margin_used", "position", "liquidation_price", "mark", "funding_paid"}
)
METHODS = _DECIMAL_READERS | {
    "fund",
    "approve_agent",
    "approve_builder",
    "set_mark",
    "set_funding",
    "set_position",
    "set_equity",
    "set_leverage",
    "set_account_mode",
    "rest_order",
    "rest_unknown_order",
    "set_isolated_only",
    "create_sub_account",
    "set_volume",
    "fill_order",
    "set_unconfirmed",
    "unconfirmed",
    "set_fill",
    "set_trigger_fill",
    "set_funding_charged",
    "set_liquidations",
    "queue_fills",
    "fail_next_triggers",
    "set_outage",
    "set_lag_ms",
    "set_latency_ms",
    "set_stream",
    "add_dex",
    "reset",
    "reset_meter",
    "asset_id",
    "open_orders",
    "weight_used",
    "request_counts",
}


class VenueControl:
    """Has the control methods and readers of the `Venue` behind a `VenueServer`."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/") + "/control"
        self._http = urllib3.PoolManager(retries=False, timeout=30)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in METHODS:
            raise AttributeError(f"the venue has no control method {method!r}")
        return partial(self._call, method)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        named = inspect.signature(getattr(Venue, method)).bind(None, *args, **kwargs).arguments
        del named["self"]
        body = json.dumps({"method": method, "args": named}, default=_plain)
        reply = self._http.request("POST", self._url, body=body, headers={"Content-Type": "application/json"})
        if reply.status != 200:
            raise ValueError(reply.data.decode())
        result = from_json(reply.data)["result"]
        return Decimal(result) if method in _DECIMAL_READERS and result is not None else result


def serve_control(venue: Venue, request: Json) -> Json:
    """`args` is a list or an object."""
    method = request.get("method") if isinstance(request, dict) else None
    if not isinstance(method, str) or method not in METHODS:
        raise VenueHttpError(400, f"unknown control method {method!r}")
    args = request.get("args", [])
    try:
        call = _type_checked(method)
        result = call(venue, **args) if isinstance(args, dict) else call(venue, *args)
    except (TypeError, ValueError) as error:
        raise VenueHttpError(400, f"{method}: {one_line(error)}") from None
    return {"result": str(result) if isinstance(result, Decimal) else result}


@cache
def _type_checked(method: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(Venue, method)
    return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)


def _plain(value: object) -> object:
    return sorted(value) if isinstance(value, set | frozenset) else str(value)
