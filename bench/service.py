"""Host, enclave and witness as real processes, called over gRPC and committing durably."""

import json
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import grpc

from bench import aging, baselines, plain_server, workload
from bench.report import Row
from bench.timing import interleaved
from bench.workload import BALANCED_MARKETS, DEPOSIT_USD, Orders
from pakt_proto.rpc.client import Endpoint
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.receipt_pb2 import SIGNED_NOT_SUBMITTED
from pakt_simulator.controls import add_traders
from pakt_simulator.sandbox import Sandbox

_CALLS, _FEW_ACCOUNTS, _MANY_ACCOUNTS = 1000, 100, 1000
_BATCH, _BATCHES_AT_ONCE = 250, 3
_CONCURRENCIES = (1, 2, 4, 8, 16, 64)
_RATE_TURNS = 3
_CACHED_MS = 600_000
# Proposals are signed ahead, and must outlive a measurement.
_LIFETIME_MS = 60_000
# Long enough for the reservations of one measurement to have expired by the next.
_PAUSE_SECS = 75


class _Service:
    """A sandbox, whose accounts take turns. Callers sign their proposals before they are timed."""

    def __init__(self, stack: ExitStack, sandbox: Sandbox, seed: int) -> None:
        self.sandbox, self._orders = stack.enter_context(sandbox), Orders(BALANCED_MARKETS, seed)
        self.traders: list[tuple[Any, int]] = []
        channel = stack.enter_context(Endpoint(sandbox.host.address).channel())
        self.unary = channel.unary_unary("/pakt.v1.PaktService/ProposeExecution")
        self.batch = channel.unary_unary("/pakt.v1.PaktService/ProposeBatch")

    def grow_to(self, count: int) -> None:
        for trader in add_traders(
            self.sandbox, count - len(self.traders), workload.balanced(), deposit=DEPOSIT_USD
        ):
            self._orders.hold_some_positions(self.sandbox.venue, trader.user)
            self.traders.append((trader, self._orders.random.choice(list(BALANCED_MARKETS))))
        self.warm_up()

    def warm_up(self) -> None:
        """Leaves each account's state and evidence in the host's cache."""
        for request in self.batches(len(self.traders)):
            _require_signed(rpc.ProposeBatchResponse.FromString(self.batch(request)).results)

    def proposals(self, count: int) -> list[Proposal]:
        orders, now_ms = self._orders, self.sandbox.clock()
        return [
            trader.account.proposal(trader.root, orders.intent(now_ms, [orders.leg(asset)], _LIFETIME_MS))
            for trader, asset in islice(cycle(self.traders), count)
        ]

    def requests(self, count: int) -> list[bytes]:
        return [
            rpc.ProposeExecutionRequest(proposal=each).SerializeToString() for each in self.proposals(count)
        ]

    def batches(self, count: int) -> list[bytes]:
        proposals = self.proposals(count)
        return [
            rpc.ProposeBatchRequest(proposals=proposals[start : start + _BATCH]).SerializeToString()
            for start in range(0, count, _BATCH)
        ]

    def unary_calls(self, count: int) -> list[Callable[[], object]]:
        def call(request: bytes) -> None:
            _require_signed([rpc.ProposeExecutionResponse.FromString(self.unary(request))])

        return [partial(call, each) for each in self.requests(count)]

    def stream_calls(self, count: int) -> list[Callable[[], object]]:
        def call(request: rpc.ProposeExecutionRequest) -> None:
            _require_signed([self.sandbox.connection.host.ProposeExecution(request)])

        return [partial(call, rpc.ProposeExecutionRequest(proposal=each)) for each in self.proposals(count)]

    def sdk_calls(self, count: int) -> Iterator[Callable[[], object]]:
        """These also sign the proposal and verify the receipt."""
        orders, now_ms = self._orders, self.sandbox.clock()
        for trader, asset in islice(cycle(self.traders), count):
            intent = orders.intent(now_ms, [orders.leg(asset)], _LIFETIME_MS)
            yield partial(_propose, trader, intent)


def _propose(trader: Any, intent: Any) -> None:
    assert trader.account.propose(trader.root, intent).signed


def _require_signed(holders: Sequence[Any]) -> None:
    for each in holders:
        assert each.decision.outcome.status == SIGNED_NOT_SUBMITTED, each


def _plain(stack: ExitStack, threads: int) -> Any:
    command = [sys.executable, "-m", plain_server.__name__, str(threads)]
    server = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    assert server.stdout
    channel = stack.enter_context(Endpoint(server.stdout.readline().strip()).channel())
    return channel.unary_unary(f"/{plain_server.SERVICE}/{plain_server.METHOD}")


def _plain_requests(seed: int, count: int) -> list[bytes]:
    return [json.dumps(each).encode() for each in baselines.actions(seed, count)]


def _start(stack: ExitStack, directory: Path, seed: int, under_gramine: bool, store: str | None) -> _Service:
    sandbox = Sandbox(directory, gramine=under_gramine, fact_lifetime_ms=_CACHED_MS, store=store)
    service = _Service(stack, sandbox, seed)
    service.grow_to(_FEW_ACCOUNTS)
    return service


def measure(
    directory: Path, seed: int, *, under_gramine: bool, new_store: Callable[[], str | None]
) -> Iterator[dict[str, Row] | dict[str, float]]:
    with ExitStack() as stack:
        service = _start(stack, directory / "service", seed, under_gramine, new_store())
        yield _round_trips(service, _plain(stack, 1), seed)
        service.grow_to(_MANY_ACCOUNTS)
        yield _rates(stack, service, seed)
        yield _peaks(service.sandbox)


def measure_aged(
    directory: Path, seed: int, *, under_gramine: bool, new_store: Callable[[], str | None]
) -> dict[str, Row]:
    with ExitStack() as stack:
        empty = _start(stack, directory / "empty", seed, under_gramine, new_store())
        store = new_store() or str(directory / "aged.sqlite")
        aged = _start(stack, directory / "aged", seed, under_gramine, store)
        aged.sandbox.attestor.stop()
        aging.age(store, accounts=100_000, receipts_each=10)
        aged.sandbox.attestor.start()
        # The host takes a moment to find a restarted witness, and the disk to settle.
        time.sleep(3)
        empty.warm_up()
        aged.warm_up()
        times = interleaved({"empty": empty.unary_calls(_CALLS), "aged": aged.unary_calls(_CALLS)})
    return {"aged": Row.of(times["aged"], times["empty"])}


def _round_trips(service: _Service, plain: Any, seed: int) -> dict[str, Row]:
    times = interleaved(
        {
            "round_trip": service.unary_calls(_CALLS),
            "round_trip_stream": service.stream_calls(_CALLS // 2),
            "round_trip_sdk": service.sdk_calls(_CALLS // 2),
            "plain": [partial(plain, each) for each in _plain_requests(seed, _CALLS)],
        }
    )
    baseline = times.pop("plain")
    return {name: Row.of(each, baseline) for name, each in times.items()}


def _rates(stack: ExitStack, service: _Service, seed: int) -> dict[str, Row]:
    """Each unary figure is at its own best concurrency."""
    plain = {threads: _plain(stack, threads) for threads in (1, 4)}
    batched, unary, baseline = [], [], []
    for _ in range(_RATE_TURNS):
        rates = [
            _rate(method, _plain_requests(seed, _CALLS // 2), at_once)[0]
            for method in plain.values()
            for at_once in _CONCURRENCIES
        ]
        baseline.append(max(rates))

        service.sandbox.clock.advance(_PAUSE_SECS)
        service.warm_up()
        rate, replies = _rate(service.batch, service.batches(4 * _MANY_ACCOUNTS), _BATCHES_AT_ONCE)
        _require_signed(
            [each for reply in replies for each in rpc.ProposeBatchResponse.FromString(reply).results]
        )
        batched.append(rate * _BATCH)

        rates = []
        for at_once in _CONCURRENCIES[-3:]:
            rate, replies = _rate(service.unary, service.requests(_MANY_ACCOUNTS), at_once)
            _require_signed([rpc.ProposeExecutionResponse.FromString(each) for each in replies])
            rates.append(rate)
        unary.append(max(rates))
    return {
        "throughput": Row(median(batched), median(baseline)),
        "throughput_unary": Row(median(unary), median(baseline)),
    }


def _rate(method: Any, requests: list[bytes], at_once: int) -> tuple[float, list[bytes]]:
    """Calls a second, and the replies."""
    under_way: deque[grpc.Future[bytes]] = deque()
    replies, started = [], time.perf_counter()
    for request in requests:
        if len(under_way) == at_once:
            replies.append(under_way.popleft().result())
        under_way.append(method.future(request))
    replies += [call.result() for call in under_way]
    return len(requests) / (time.perf_counter() - started), replies


def _peaks(sandbox: Sandbox) -> dict[str, float]:
    """Of resident memory, where /proc has them."""
    host = sandbox.host.process.pid
    children = " ".join(path.read_text() for path in Path(f"/proc/{host}/task").glob("*/children")).split()
    if not children:
        return {}
    pids = {"enclave": int(children[0]), "host": host, "attestor": sandbox.attestor.process.pid}
    return {f"{name}_peak_mb": resident_mb(pid) for name, pid in pids.items()}


def resident_mb(pid: int) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1024
