"""The frames that a real host sends its enclave, recorded so that the enclave can be timed alone."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from bench import ethereum, workload
from bench.workload import BALANCED_MARKETS, DEPOSIT_USD, LARGE_MARKETS, Orders
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import SIGNED_NOT_SUBMITTED
from pakt_simulator.inprocess import Agent, Stack

BATCH = 64
# Each account's orders. The first is not timed; the others meet 1 to 4 live reservations.
_ROUNDS = 5
_LARGE_RESERVATIONS = 100
_CACHED_MS = 600_000


class Recording(NamedTuple):
    platform: Path
    sealed_seed: bytes
    # To send first, untimed, so that the enclave has seen the account and its evidence.
    warm_up: list[bytes]
    frames: list[bytes]


class _Recorder:
    def __init__(self, directory: Path, seed: int, fact_lifetime_ms: int = _CACHED_MS) -> None:
        self.directory, self.seed = directory, seed
        self.stack = Stack(directory, fact_lifetime_ms=fact_lifetime_ms)
        self.orders = Orders(BALANCED_MARKETS, seed)

    def frame(self, agent: Agent, intent: Intent) -> bytes:
        outcome = agent.propose(intent)
        assert outcome.status == SIGNED_NOT_SUBMITTED, outcome.reason
        return self.stack.enclave.last_frame

    def one_leg(self, agent: Agent, asset: int) -> Intent:
        return self.orders.intent(self.stack.now_ms, [self.orders.leg(asset)])

    def accounts(self, count: int) -> dict[Agent, int]:
        """Each with the asset that it trades."""
        draft = workload.balanced()
        agents = [Agent(self.stack, draft, DEPOSIT_USD) for _ in range(count)]
        for agent in agents:
            self.orders.hold_some_positions(self.stack.venue, agent.user)
        return {agent: self.orders.random.choice(list(BALANCED_MARKETS)) for agent in agents}

    def round(self, accounts: dict[Agent, int]) -> list[bytes]:
        return [self.frame(agent, self.one_leg(agent, asset)) for agent, asset in accounts.items()]

    def done(self, warm_up: list[bytes], frames: list[bytes]) -> Recording:
        return Recording(self.directory, self.stack.opened.sealed_seed, warm_up, frames)


def decision(directory: Path, seed: int, count: int) -> Recording:
    recorder = _Recorder(directory, seed)
    accounts = recorder.accounts(count // (_ROUNDS - 1))
    first, *rest = [recorder.round(accounts) for _ in range(_ROUNDS)]
    return recorder.done(first, [frame for frames in rest for frame in frames])


def decision_fresh(directory: Path, seed: int, count: int) -> Recording:
    """Time moves between rounds, so each account's evidence is read and signed again."""
    recorder = _Recorder(directory, seed, fact_lifetime_ms=100)
    accounts, rounds = recorder.accounts(count // (_ROUNDS - 1)), []
    for _ in range(_ROUNDS):
        recorder.stack.now_ms += 2_000
        rounds.append(recorder.round(accounts))
    return recorder.done(rounds[0], [frame for frames in rounds[1:] for frame in frames])


def decision_batched(directory: Path, seed: int, count: int) -> Recording:
    recorder = _Recorder(directory, seed)
    accounts = list(recorder.accounts(max(1, count // (_ROUNDS - 1) // BATCH) * BATCH).items())
    warm_up, frames = recorder.round(dict(accounts)), []
    for _ in range(_ROUNDS - 1):
        for start in range(0, len(accounts), BATCH):
            proposals = [
                agent.proposal(recorder.one_leg(agent, asset))
                for agent, asset in accounts[start : start + BATCH]
            ]
            results = recorder.stack.host.ProposeBatch(rpc.ProposeBatchRequest(proposals=proposals)).results
            assert all(result.decision.outcome.status == SIGNED_NOT_SUBMITTED for result in results)
            frames.append(recorder.stack.enclave.last_frame)
    return recorder.done(warm_up, frames)


def decision_large(directory: Path, seed: int, count: int) -> Recording:
    """An open with a stop has one leg, so require_stop_loss is the one constraint left out."""
    recorder = _Recorder(directory, seed)
    stack, orders = recorder.stack, Orders(LARGE_MARKETS, seed)
    draft, warm_up, frames = workload.every_constraint(require_stop_loss=False), [], []

    def ten_legs(assets: list[int]) -> Intent:
        return orders.intent(stack.now_ms, [orders.leg(asset) for asset in assets])

    for _ in range(count // 10):
        agent = Agent(stack, draft, DEPOSIT_USD)
        orders.hold_positions(stack.venue, agent.user, list(LARGE_MARKETS))
        assets = orders.random.sample(list(LARGE_MARKETS), len(LARGE_MARKETS))
        groups = [assets[start : start + 10] for start in range(0, len(assets), 10)]
        for index in range(_LARGE_RESERVATIONS // 10):
            last = recorder.frame(agent, ten_legs(groups[index % len(groups)]))
        warm_up.append(last)
        # The enclave keeps no state, so one frame can be timed more than once.
        frames += [recorder.frame(agent, ten_legs(groups[0]))] * 10
    orders.random.shuffle(frames)
    return recorder.done(warm_up, frames)


def decision_ethereum(directory: Path, seed: int, count: int) -> Recording:
    recorder = _Recorder(directory, seed, fact_lifetime_ms=0)
    recorded = ethereum.frames(recorder.stack, count)
    # As elsewhere, an account's first order is not timed.
    first = recorded[:: ethereum.ORDERS_PER_WALLET]
    return recorder.done(first, [frame for frame in recorded if frame not in first])


Scenario = Callable[[Path, int, int], Recording]


def record(scenarios: dict[str, tuple[Scenario, int]], directory: Path, seed: int) -> dict[str, Recording]:
    """In other processes, so that none of the enclave's caches here has met the frames."""
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        running = {
            name: pool.submit(scenario, directory / name, seed, count)
            for name, (scenario, count) in scenarios.items()
        }
        return {name: future.result() for name, future in running.items()}
