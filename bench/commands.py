"""The wall time of each short command, from its start to its exit, and of one refresh of the owner's page."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from pakt.page.dashboard import Dashboard
from pakt_proto.faults import Fault
from pakt_simulator.sandbox import Sandbox
from pakt_simulator.trader import Trader, leg

_RUNS = 3
_RECEIPTS = 200
_SMALL = {"allowed_markets": ["BTC"], "require_stop_loss": False, "max_leverage": 10}
_SMALL |= dict.fromkeys(
    ("max_position_size_usd", "max_total_exposure_usd", "max_open_volume_per_day_usd"), 10**5
)
_BUY = leg(0, "0.0002", 60_000)
_CLIENT = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}
_INITIALIZE = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _CLIENT}) + "\n"


def measure(sandbox: Sandbox) -> dict[str, float]:
    """Median milliseconds. Wall time, so it needs an idle machine.

    Small is one market, one order and one receipt. Large is 100 markets, ten orders and 200 receipts.
    """
    listed = sandbox.venue.info({"type": "meta"})["universe"]
    markets = [
        each["name"] for each in listed if not each.get("isDelisted") and not each.get("onlyIsolated")
    ][:100]
    configs = {"small": _SMALL, "large": _SMALL | {"allowed_markets": markets}}
    traders = {size: sandbox.add_trader(config, deposit=10**5) for size, config in configs.items()}
    large = traders["large"]
    proposals = [large.account.proposal(large.root, large.order(_BUY)) for _ in range(_RECEIPTS - 1)]
    for result in sandbox.connection.propose_batch(proposals):
        if isinstance(result, Fault):
            raise result

    run = partial(_run, sandbox)
    profile = ["--profile", str(traders["small"].save_profile())]
    times = {
        "help": _median(partial(run, "--help")),
        "draft_small": _median(partial(run, "draft", "balanced")),
        "draft_large": _median(partial(run, *profile, "draft", "-", stdin=json.dumps(configs["large"]))),
        "doctor": _median(partial(run, *profile, "doctor")),
        "attest": _median(partial(run, *profile, "attest", "verify")),
        "mcp_start": _median(partial(run, *profile, "mcp", stdin=_INITIALIZE)),
    }
    for size, trader in traders.items():
        timed = _of_account(trader, legs=10 if size == "large" else 1)
        times |= {f"{name}_{size}": each for name, each in timed.items()}
    times["disable"] = _median(partial(run, *profile, "disable", "--yes"))
    return {f"command_{name}_ms": each for name, each in times.items()}


def _of_account(trader: Trader, legs: int) -> dict[str, float]:
    run = partial(_run, trader.sandbox, "--profile", str(trader.save_profile()))
    exports: list[str] = []
    times = {
        "context": _median(partial(run, "context")),
        "timeline": _median(partial(run, "timeline", "--limit", str(_RECEIPTS))),
        "receipts_export": _median(lambda: exports.append(run("receipts", "export"))),
        "receipts_verify": _median(partial(run, "receipts", "verify", "-", stdin=exports[0])),
    }
    dashboard = Dashboard(trader.profile, trader.sandbox.clock)
    try:
        times["page_refresh"] = _median(partial(_refresh, dashboard))
    finally:
        dashboard.close()

    def propose() -> None:
        # Past the Pakt's limit on actions in a minute.
        trader.sandbox.clock.advance(75)
        request = {"pakt_root": trader.root.hex(), "intent": trader.order(*[_BUY] * legs)}
        run("propose", "-", stdin=json.dumps(request))

    return times | {"propose": _median(propose)}


def _run(sandbox: Sandbox, *arguments: str, stdin: str = "") -> str:
    # An installed package is compiled. The median leaves out a first run that compiles.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(
        [*sandbox.command, *arguments], input=stdin, capture_output=True, text=True, env=environment
    )
    if done.returncode:
        raise RuntimeError(f"pakt {' '.join(arguments)}: {done.stderr or done.stdout}")
    return done.stdout


def _refresh(dashboard: Dashboard) -> None:
    """Until each of the page's feeds has been read again."""
    for part in dashboard.read_now().values():
        if isinstance(part, dict) and part.get("error"):
            raise RuntimeError(f"the owner's page: {part['error']}")


def _median(call: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        call()
        return (time.perf_counter() - started) * 1000

    return median(once() for _ in range(_RUNS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Sandbox(Path(directory)) as running:
        for command, wall_ms in measure(running).items():
            print(f"{command:<40}{wall_ms:8.0f}")
