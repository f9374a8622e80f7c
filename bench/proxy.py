"""What `pakt proxy` adds to an order and to a read, against doing the same without it."""

import json
from functools import partial
from pathlib import Path

from bench.report import Row
from bench.timing import interleaved
from pakt_simulator.sandbox import Sandbox
from pakt_venues.hyperliquid.api import Api
from tests.proxy.proxy_kit import Bot, limit, order, proxy_process

_CALLS = 300
_CACHED_MS = 600_000
# An exit holds no reservation, so every call finds the account as the last did.
_ACTION = order(limit(57_000, "0.0002", "Ioc", buy=False, reduce_only=True))
_IN_BAND = order(_ACTION["orders"][0] | {"p": "59040"})


def measure(directory: Path) -> dict[str, Row]:
    with Sandbox(directory / "proxy", fact_lifetime_ms=_CACHED_MS) as sandbox:
        direct, proxied = (sandbox.add_trader("bot") for _ in range(2))
        for trader in (direct, proxied):
            sandbox.venue.set_position(trader.user, "BTC", "0.1")
        with proxy_process(sandbox, proxied) as (ready, _, _):
            venue, proxy = Api(sandbox.venue_server.url, 10), Api(ready["url"], 10)
            bot, replies = Bot(proxied, ready["url"]), []
            state = {"type": "clearinghouseState", "user": proxied.user}

            def without_proxy() -> None:
                replies.append(venue.exchange(direct.propose(direct.action(_IN_BAND)).submission))

            def through_proxy(body: object) -> None:
                replies.append(proxy.exchange(body))

            times = interleaved(
                {
                    "order": [without_proxy] * _CALLS,
                    "proxy_order": [partial(through_proxy, bot.signed(_ACTION)) for _ in range(_CALLS)],
                    "read": [partial(venue.info, state)] * _CALLS,
                    "proxy_read": [partial(proxy.info, state)] * _CALLS,
                }
            )
    assert all("filled" in json.dumps(reply) for reply in replies)
    rows = {}
    for name in ("order", "read"):
        row = rows[f"proxy_{name}"] = Row.of(times[f"proxy_{name}"], times[name])
        rows[f"proxy_{name}_adds"] = Row(row.ours - times[name].median_us, None, "µs")
    return rows
