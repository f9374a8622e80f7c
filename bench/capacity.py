"""How many accounts one attestor serves with production's settings, and how long an open waits for the venue."""

import json
import random
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

from bench.workload import BALANCED_MARKETS, DEPOSIT_USD, LIFETIME_MS, Orders, balanced
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_simulator.inprocess import Agent, Stack
from pakt_simulator.sandbox import Sandbox
from pakt_simulator.trader import Trader

_MINUTE_MS = 60_000
_MOST_FAULTS_PERCENT = 1
_STOPS = [{"kind": "protective_orders", "max_slippage_bps": 1000}, {"kind": "require_stop_loss"}]
_LATENCY_MS = 100
_OPENS_TIMED = 7


class Load(NamedTuple):
    """Each account opens once a minute, at a moment of its own, and the order fills."""

    accounts: int
    # With the balanced Pakt's heartbeat, slow facts are read again every 14 minutes.
    warm_up_minutes: int = 30
    minutes: int = 15
    with_stops: bool = False
    node: bool = False
    node_has_modes: bool = False


class Served(NamedTuple):
    faults_percent: float
    weight_per_minute: float
    # Of all parties together, the simulated venue included.
    cpu_percent: float


LOADS = {
    "accounts": Load(120),
    "accounts_with_stops": Load(40, warm_up_minutes=15, with_stops=True),
    # Nothing that an account needs costs weight, so there is nothing to warm up and no cycle to wait out.
    "accounts_on_node": Load(5000, warm_up_minutes=0, minutes=1, node=True, node_has_modes=True),
    "accounts_on_old_node": Load(750, warm_up_minutes=16, minutes=14, node=True),
}
_OPEN_AIMS_MS = {"open_active": 5, "open_after_a_minute": 120, "open_first": 350}


def measure(directory: Path, seed: int) -> None:
    print(f"{'':<22}{'accounts':>9}{'faults':>9}{'weight/min':>12}{'CPU':>6}  target", flush=True)
    for name, load in LOADS.items():
        faults, weight, cpu = serve(directory / name, load, seed)
        verdict = "met" if faults < _MOST_FAULTS_PERCENT else "NOT met"
        figures = f"{load.accounts:>9,}{faults:>8.2f}%{weight:>12,.0f}{cpu:>5.0f}%"
        print(f"{name:<22}{figures}  < {_MOST_FAULTS_PERCENT}%: {verdict}", flush=True)
    for name, median_ms in time_opens(directory / "distant", seed).items():
        verdict = "met" if median_ms <= _OPEN_AIMS_MS[name] else "NOT met"
        print(f"{name:<22}{median_ms:>9,.1f} ms  ≤ {_OPEN_AIMS_MS[name]}: {verdict}", flush=True)


def serve(directory: Path, load: Load, seed: int) -> Served:
    """In simulated time, which is sound for a budget: it counts requests, however long they take."""
    stack = Stack(
        directory, fact_lifetime_ms=None, weight_per_minute=1200, metered=True, stream=True, node=load.node
    )
    if load.node_has_modes:
        stack.node.serves.add("userAbstraction")
    orders, draft = Orders(BALANCED_MARKETS, seed), balanced()
    draft["constraints"] += _STOPS if load.with_stops else []
    agents = [Agent(stack, draft, DEPOSIT_USD) for _ in range(load.accounts)]
    offsets_ms = sorted(orders.random.randrange(_MINUTE_MS) for _ in agents)
    stack.pass_time(2_000)

    def run(minutes: int) -> int:
        """Returns the number of faults."""
        faults, ticked_ms = 0, stack.now_ms
        for _ in range(minutes):
            start_ms = stack.now_ms
            for agent, offset_ms in zip(agents, offsets_ms, strict=True):
                while ticked_ms + 500 <= start_ms + offset_ms:
                    stack.now_ms = ticked_ms = max(ticked_ms + 500, stack.now_ms)
                    stack.source.tick()
                stack.now_ms = start_ms + offset_ms
                faults += not _open(stack, agent, orders, with_stop=load.with_stops)
            stack.pass_time(start_ms + _MINUTE_MS - stack.now_ms)
            ticked_ms = stack.now_ms
        return faults

    run(load.warm_up_minutes)
    link = stack.source.links["mainnet"]
    weight, cpu_secs = link.weight_asked, time.process_time()
    faults = run(load.minutes)
    return Served(
        faults_percent=100 * faults / (load.accounts * load.minutes),
        weight_per_minute=(link.weight_asked - weight) / load.minutes,
        cpu_percent=100 * (time.process_time() - cpu_secs) / (60 * load.minutes),
    )


def _open(stack: Stack, agent: Agent, orders: Orders, *, with_stop: bool) -> bool:
    """False on a fault of evidence."""
    action = HyperliquidAction(
        action_json=json.dumps(_action(orders, with_stop=with_stop)),
        nonce=stack.now_ms,
        expires_after_ms=stack.now_ms + LIFETIME_MS,
    )
    try:
        outcome = agent.propose(Intent(hyperliquid_action=action))
    except Fault as fault:
        if fault.code != Code.EVIDENCE_UNAVAILABLE:
            raise
        return False
    assert outcome.signature, outcome.reason
    reply = stack.venue.exchange(json.loads(outcome.submission), from_elsewhere=True)
    assert "filled" in reply["response"]["data"]["statuses"][0], reply
    return True


def _action(orders: Orders, *, with_stop: bool = False) -> dict[str, Any]:
    leg = orders.leg()
    mark = BALANCED_MARKETS[leg["a"]][1]
    # All of an account's stops must be on one side.
    leg["b"] = leg["b"] or with_stop
    leg["p"] = str(mark + 1 if leg["b"] else mark - 1)
    action: dict[str, Any] = {"type": "order", "orders": [leg], "grouping": "na"}
    if with_stop:
        trigger = {"isMarket": True, "triggerPx": str(mark * 97 // 100), "tpsl": "sl"}
        stop = leg | {"b": False, "p": str(mark * 95 // 100), "r": True, "t": {"trigger": trigger}}
        action |= {"orders": [leg, stop], "grouping": "normalTpsl"}
    return action


def time_opens(directory: Path, seed: int) -> dict[str, float]:
    """Median milliseconds from the SDK and back, through real processes in real time."""
    dice, orders = random.Random(seed), Orders(BALANCED_MARKETS, seed)
    with Sandbox(directory, metered=True, fact_lifetime_ms=None, latency_ms=_LATENCY_MS) as sandbox:

        def timed_open(trader: Trader) -> float:
            intent = trader.action(_action(orders), LIFETIME_MS)
            started = time.perf_counter()
            result = trader.propose(intent)
            elapsed_ms = 1000 * (time.perf_counter() - started)
            sandbox.venue.exchange(result.submission, from_elsewhere=True)
            return elapsed_ms

        def wait_a_minute() -> None:
            """In two skips. After each, the attestor gets time to reconnect its stream and to read ahead."""
            for _ in range(2):
                sandbox.clock.advance(27.5)
                time.sleep(2.5)

        traders = [sandbox.add_trader(balanced(), deposit=DEPOSIT_USD) for _ in range(_OPENS_TIMED)]
        for trader in traders:
            orders.hold_some_positions(sandbox.venue, trader.user)
        # Somebody has traded before: the markets are known.
        sandbox.trader.account.context()
        wait_a_minute()
        sandbox.trader.account.context(marks_only=True)
        first = [timed_open(trader) for trader in traders]
        after_a_minute, active = [], []
        for _ in range(3):
            wait_a_minute()
            after_a_minute += [timed_open(trader) for trader in traders]
        # Nothing is skipped here, since the attestor reads ahead meanwhile.
        started = time.monotonic()
        for after_secs, trader in sorted(
            ((dice.uniform(1, 28), each) for each in traders * 2), key=lambda x: x[0]
        ):
            time.sleep(max(0, started + after_secs - time.monotonic()))
            active.append(timed_open(trader))
    samples = {"open_active": active, "open_after_a_minute": after_a_minute, "open_first": first}
    return {name: statistics.median(each) for name, each in samples.items()}
