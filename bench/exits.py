"""Exits and cancels of 200 accounts in one second, while their tenant's opens fill the host.

Everything is as in production: access files, the cache, the venue's budget, and a venue 100 ms away.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import grpc

from bench import workload
from bench.report import Row
from bench.timing import summarize
from bench.workload import BALANCED_MARKETS, DEPOSIT_USD, Orders
from pakt_proto.faults import Code
from pakt_proto.rpc.client import Endpoint
from pakt_proto.rpc.errors import fault_of
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.receipt_pb2 import SIGNED_NOT_SUBMITTED, Status
from pakt_service.rules import HOST_CAPACITY
from pakt_simulator.controls import add_traders
from pakt_simulator.sandbox import Sandbox
from pakt_simulator.trader import Trader
from tests.operations.operations_kit import start_guarded

_ACCOUNTS, _ROUNDS, _LATENCY_MS = 200, 5, 100
# As many as the host takes from one tenant.
_OPENERS = HOST_CAPACITY.ordinary_calls
# The least time between one caller's opens, since those that the budget refuses come back at once.
_OPEN_INTERVAL_SECS = 0.5
_LIFETIME_MS = 60_000
_SIGNED = Status.Name(SIGNED_NOT_SUBMITTED)

Send = Callable[[bytes], "grpc.Future[bytes]"]


def measure(directory: Path, seed: int) -> dict[str, Row | float]:
    orders = Orders(BALANCED_MARKETS, seed)
    settings: dict[str, Any] = {"fact_lifetime_ms": None, "metered": True, "latency_ms": _LATENCY_MS}
    with Sandbox(directory / "exits", **settings) as sandbox:
        traders = add_traders(sandbox, _ACCOUNTS, _pakt(), deposit=DEPOSIT_USD)
        # They would share the venue's budget.
        sandbox.host.stop()
        sandbox.attestor.stop()
        host, tokens = start_guarded(sandbox, tenant=2000)
        with Endpoint(host.address).channel() as channel:
            propose = channel.unary_unary("/pakt.v1.PaktService/ProposeExecution")
            metadata = [("authorization", f"Bearer {tokens['tenant']}")]
            send = partial(propose.future, timeout=60, metadata=metadata)
            exits, opens = [], Counter[str]()
            for _ in range(_ROUNDS):
                orders.random.shuffle(traders)
                closing = [_request(each, _exit(each, orders)) for each in traders]
                opening = [
                    _request(each, _open(each, orders)) for each in islice(cycle(traders), 8 * _OPENERS)
                ]
                with _opens_under_way(send, opening, opens):
                    time.sleep(1)
                    exits += _within_a_second(send, closing, orders.random)
    times = summarize([secs * 1e6 for secs, _ in exits])
    return {
        "exit_p99": Row(times.p99_us / 1000, None, "ms"),
        "exits_lost": Row(sum(outcome != _SIGNED for _, outcome in exits), None, ""),
        "exit_median_ms": times.median_us / 1000,
        **{f"opens beside them: {outcome}": count for outcome, count in opens.items()},
    }


def _pakt() -> dict[str, Any]:
    """With both permissions, a cancel is allowed whatever it removes."""
    draft = workload.balanced()
    draft["constraints"] += [
        {"kind": "protective_orders", "max_slippage_bps": 300},
        {"kind": "resting_orders", "max_orders": 20},
    ]
    return draft


def _open(trader: Trader, orders: Orders) -> Any:
    return orders.intent(trader.sandbox.clock(), [orders.leg()], _LIFETIME_MS)


def _exit(trader: Trader, orders: Orders) -> Any:
    """One in four is a cancel."""
    leg = orders.leg() | {"r": True}
    if orders.random.random() < 0.25:
        action = {"type": "cancel", "cancels": [{"a": leg["a"], "o": orders.random.randrange(1, 10**9)}]}
    else:
        action = {"type": "order", "orders": [leg], "grouping": "na"}
    return trader.action(action, _LIFETIME_MS)


def _request(trader: Trader, intent: Any) -> bytes:
    return rpc.ProposeExecutionRequest(
        proposal=trader.account.proposal(trader.root, intent)
    ).SerializeToString()


def _outcome(call: "grpc.Future[bytes]") -> str:
    try:
        return Status.Name(rpc.ProposeExecutionResponse.FromString(call.result()).decision.outcome.status)
    except grpc.RpcError as error:
        return fault_of(error, "host", Code.UNAVAILABLE).code


@contextmanager
def _opens_under_way(send: Send, requests: list[bytes], outcomes: Counter[str]) -> Iterator[None]:
    stopping = threading.Event()
    seen: list[str] = []

    def keep_opening(number: int) -> None:
        next_at = time.monotonic() + number / _OPENERS * _OPEN_INTERVAL_SECS
        for request in requests[number::_OPENERS]:
            if stopping.wait(next_at - time.monotonic()):
                return
            next_at = time.monotonic() + _OPEN_INTERVAL_SECS
            seen.append(_outcome(send(request)))

    callers = [threading.Thread(target=keep_opening, args=(number,)) for number in range(_OPENERS)]
    for caller in callers:
        caller.start()
    try:
        yield
    finally:
        stopping.set()
        for caller in callers:
            caller.join()
        outcomes.update(seen)


def _within_a_second(send: Send, requests: list[bytes], chance: random.Random) -> list[tuple[float, str]]:
    """Each one's seconds and outcome. Time counts from when it was due, and nothing is retried."""
    results: list[tuple[float, str]] = []
    finished = threading.Semaphore(0)

    def note(due: float, call: "grpc.Future[bytes]") -> None:
        results.append((time.perf_counter() - due, _outcome(call)))
        finished.release()

    start = time.perf_counter()
    for request, due in zip(requests, sorted(start + chance.random() for _ in requests), strict=True):
        time.sleep(max(due - time.perf_counter(), 0))
        send(request).add_done_callback(partial(note, due))
    for _ in requests:
        finished.acquire()
    return results
