"""One enclave process over 200,000 decisions: whether it grows, or slows."""

import time
from collections import deque
from contextlib import closing
from pathlib import Path
from statistics import median

from bench import baselines, workload
from bench.service import resident_mb
from bench.workload import BALANCED_MARKETS, DEPOSIT_USD, Orders
from pakt_host.home import Home
from pakt_host.supervisor import EnclaveProcess
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse
from pakt_proto.v1.receipt_pb2 import SIGNED_NOT_SUBMITTED
from pakt_simulator.inprocess import Agent, Stack

_DECISIONS, _ACCOUNTS, _SAMPLE = 200_000, 100, 10_000


class _TimedEnclave(EnclaveProcess):
    last_us = 0.0

    def call(self, request: EnclaveRequest) -> EnclaveResponse:
        started = time.perf_counter()
        response = super().call(request)
        self.last_us = (time.perf_counter() - started) * 1e6
        return response


def measure(directory: Path, seed: int) -> dict[str, float]:
    """Each account orders every 5 s, on evidence that is new every 30 s. Times are against the SDK's."""
    figures, orders = {}, Orders(BALANCED_MARKETS, seed)
    with closing(_TimedEnclave(Home(directory / "endurance").launch())) as enclave:
        store = str(directory / "endurance.sqlite")
        stack = Stack(directory / "endurance", fact_lifetime_ms=30_000, enclave=enclave, store=store)
        agents = [Agent(stack, workload.balanced(), DEPOSIT_USD) for _ in range(_ACCOUNTS)]
        ours, sdk = deque[float](maxlen=_SAMPLE), deque[float](maxlen=_SAMPLE // 10)
        for done in range(_ACCOUNTS, _DECISIONS + 1, _ACCOUNTS):
            stack.now_ms += 5_000
            for index, agent in enumerate(agents):
                leg = orders.leg(list(BALANCED_MARKETS)[index % len(BALANCED_MARKETS)])
                assert agent.propose(orders.intent(stack.now_ms, [leg])).status == SIGNED_NOT_SUBMITTED
                ours.append(enclave.last_us)
            for sign in baselines.sdk_signatures(done, _ACCOUNTS // 10):
                started = time.perf_counter()
                sign()
                sdk.append((time.perf_counter() - started) * 1e6)
            if done in (_SAMPLE, _DECISIONS // 4, _DECISIONS // 2, _DECISIONS):
                figures[f"after_{done}_enclave_peak_mb"] = resident_mb(enclave.process.pid)
                figures[f"after_{done}_decision_us"] = median(ours)
                figures[f"after_{done}_sdk_us"] = median(sdk)
    return figures
