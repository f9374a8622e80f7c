"""What `pakt api` adds to a proposal, against the same call over gRPC."""

import json
import ssl
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection
from pathlib import Path

from bench.report import Row
from bench.timing import interleaved
from pakt_api.messages import write_message
from pakt_proto.rpc.client import Endpoint
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.receipt_pb2 import SIGNED_NOT_SUBMITTED
from pakt_simulator.sandbox import Sandbox
from pakt_simulator.trader import leg

_CALLS = 300
_CACHED_MS = 600_000
# Proposals are signed ahead, and must outlive the measurement.
_LIFETIME_MS = 55_000
_HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer unchecked"}


def measure(directory: Path) -> dict[str, Row]:
    """Requests are encoded ahead, and replies decoded afterwards. Only the HTTP caller pays for TLS."""
    with Sandbox(directory / "api", fact_lifetime_ms=_CACHED_MS) as sandbox:
        api = sandbox.start_api(tls=True)
        https = HTTPSConnection(api.party.address, context=ssl.create_default_context(cafile=api.ca))
        with closing(https), Endpoint(sandbox.host.address).channel() as channel:
            unary = channel.unary_unary("/pakt.v1.PaktService/ProposeExecution")
            grpc_replies, http_replies = [], []

            def over_grpc(request: bytes) -> None:
                grpc_replies.append(unary(request))

            def over_http(request: bytes) -> None:
                https.request("POST", "/v1/ProposeExecution", request, _HEADERS)
                http_replies.append(https.getresponse().read())

            times = interleaved(
                {
                    "grpc": [partial(over_grpc, each.SerializeToString()) for each in _exits(sandbox)],
                    "http": [partial(over_http, write_message(each)) for each in _exits(sandbox)],
                }
            )
    for reply in grpc_replies:
        assert rpc.ProposeExecutionResponse.FromString(reply).decision.outcome.status == SIGNED_NOT_SUBMITTED
    for reply in http_replies:
        assert json.loads(reply)["decision"]["outcome"]["status"] == "SIGNED_NOT_SUBMITTED"
    row = Row.of(times["http"], times["grpc"])
    return {"round_trip_http": row, "http_adds": Row(row.ours - times["grpc"].median_us, None, "µs")}


def _exits(sandbox: Sandbox) -> list[rpc.ProposeExecutionRequest]:
    """Of a new account. An exit holds no reservation, so every call finds the account as the last did."""
    trader = sandbox.add_trader("bot")
    sandbox.venue.set_position(trader.user, "BTC", "0.1")
    sell = leg(0, "0.0002", 59_500, is_buy=False, reduce_only=True)
    return [
        rpc.ProposeExecutionRequest(
            proposal=trader.account.proposal(trader.root, trader.order(sell, lifetime_ms=_LIFETIME_MS))
        )
        for _ in range(_CALLS)
    ]
