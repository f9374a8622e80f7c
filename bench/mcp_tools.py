"""What each MCP tool call adds to the venue's own time, with real processes and production's fact lifetimes.

A call runs from writing the request to the server's stdin until its reply is read. Taken from that is the
time in which the simulated venue was serving a request, the attestor's included.
"""

import json
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from pakt_simulator.hyperliquid.server import VenueServer
from pakt_simulator.sandbox import Sandbox

Json = dict[str, Any]
_CONFIG = {"allowed_markets": ["BTC"], "max_open_volume_per_day_usd": 10**6}
_WARM_UP_ROUNDS = 3
_BTC = {"market": "BTC"}
_OPEN = {"side": "long", "size_usd": 100, "leverage": 3, "stop_loss_price": 58_000, "reason": "bench"}
_ROUND: dict[str, Json] = {
    "perps_get_market": _BTC,
    "perps_get_funding_history": _BTC | {"hours": 168},
    "get_execution_context": {},
    "perps_open_position": _BTC | _OPEN,
    "perps_get_position": _BTC,
    "perps_get_account": {},
    "perps_adjust_stop_loss": _BTC | {"new_stop_loss_price": 59_000},
    "perps_close_position": _BTC | {"reason": "bench"},
}


def measure(rounds: int = 40) -> dict[str, float]:
    """Median milliseconds. Wall time, so it needs an idle machine."""
    return {f"mcp_{tool}_ms": median(each[0] for each in runs) for tool, runs in _run(rounds).items()}


def _run(rounds: int) -> dict[str, list[tuple[float, float, float]]]:
    """For each call, in milliseconds: the wall time added, and the CPU time of the server and of the services."""
    samples = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as directory,
        _venue_spans() as spans,
        Sandbox(Path(directory), _CONFIG, fact_lifetime_ms=None) as sandbox,
        subprocess.Popen(
            [*sandbox.command, "--profile", sandbox.profile_path, "mcp"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as server,
    ):
        client = {"name": "bench", "version": "1"}
        _ask(
            server, "initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        )
        _send(server, {"method": "notifications/initialized"})
        host = sandbox.host.process.pid
        enclave = " ".join(path.read_text() for path in Path(f"/proc/{host}/task").glob("*/children"))
        services = [host, sandbox.attestor.process.pid, *map(int, enclave.split())]
        for _ in range(_WARM_UP_ROUNDS + rounds):
            sandbox.clock.advance(60)
            for tool, arguments in _ROUND.items():
                spans.clear()
                cpu, start = (_cpu_secs([server.pid]), _cpu_secs(services)), time.perf_counter()
                result = _ask(server, "tools/call", {"name": tool, "arguments": arguments})
                end = time.perf_counter()
                if result.get("isError"):
                    raise RuntimeError(f"{tool}: {result['content'][0]['text']}")
                added = end - start - _covered(spans, start, end)
                own, others = _cpu_secs([server.pid]) - cpu[0], _cpu_secs(services) - cpu[1]
                samples[tool].append((added * 1000, own * 1000, others * 1000))
    return {tool: runs[_WARM_UP_ROUNDS:] for tool, runs in samples.items()}


def _send(server: "subprocess.Popen[bytes]", message: Json) -> None:
    assert server.stdin
    server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    server.stdin.flush()


def _ask(server: "subprocess.Popen[bytes]", method: str, params: Json) -> Any:
    assert server.stdout
    _send(server, {"id": time.monotonic_ns() % 2**50, "method": method, "params": params})
    return json.loads(server.stdout.readline())["result"]


@contextmanager
def _venue_spans() -> Iterator[list[tuple[float, float]]]:
    """When the venue, which runs in this process, began and finished each request."""
    spans: list[tuple[float, float]] = []
    handle = VenueServer._handle

    async def timed(server: VenueServer, request: Any) -> Any:
        began = time.perf_counter()
        response = await handle(server, request)
        # A websocket stays open, and nobody waits for it.
        if request.path != "/ws":
            spans.append((began, time.perf_counter()))
        return response

    with patch.object(VenueServer, "_handle", timed):
        yield spans


def _covered(spans: list[tuple[float, float]], start: float, end: float) -> float:
    """Requests that overlap count once."""
    total, reached = 0.0, start
    for began, finished in sorted(spans):
        total += max(0, min(finished, end) - max(began, reached))
        reached = max(reached, finished)
    return total


def _cpu_secs(pids: list[int]) -> float:
    # The id that Linux's clock_getcpuclockid gives, which Python does not wrap.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


if __name__ == "__main__":
    print(f"{'median ms':<28}{'added':>8}{'server CPU':>12}{'services CPU':>14}")
    for name, calls in _run(40).items():
        wall, server_cpu, services_cpu = map(median, zip(*calls, strict=True))
        print(f"{name:<28}{wall:8.2f}{server_cpu:12.2f}{services_cpu:14.2f}")
