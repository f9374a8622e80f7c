"""One enclave process over many decisions, and over many accounts: whether it grows, or slows."""

import os
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from statistics import median

from bench import baselines, workload
from bench.service import resident_mb
from bench.workload import BALANCED_MARKETS, DEPOSIT_USD, Orders
from pakt import drafting
from pakt_enclave.constraints.policy import encode_policy, policy_of
from pakt_enclave.keys import Keys
from pakt_enclave.state import State, seal_state
from pakt_enclave.venues.hyperliquid.evidence import account_query, market_query
from pakt_host.home import Home
from pakt_host.supervisor import EnclaveProcess
from pakt_proto.commits import decode_commits
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.enclave_pb2 import Batch, EnclaveRequest, EnclaveResponse, Step
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.receipt_pb2 import SIGNED_NOT_SUBMITTED
from pakt_proto.v1.state_pb2 import Grant
from pakt_simulator.inprocess import Agent, Stack

_DECISIONS, _ACCOUNTS, _SAMPLE = 200_000, 100, 10_000
_CROWD = 40_000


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


def crowd(directory: Path, seed: int) -> dict[str, float]:
    """Each account has its own key, Pakt and evidence. Its state is sealed here, since activating is slow."""
    figures, orders, home = {}, Orders(BALANCED_MARKETS, seed), Home(directory / "crowd")
    with closing(EnclaveProcess(home.launch())) as enclave:
        stack = Stack(home.platform_directory, fact_lifetime_ms=600_000, enclave=enclave)
        # Activation loads code that decisions do not.
        Agent(stack, workload.balanced())
        keys = Keys.unseal(stack.platform, stack.opened.sealed_seed)
        attestor_key, somebody = stack.attestor_key.public_key.format(), os.urandom(20)
        draft = drafting.with_keys(
            workload.balanced(),
            agent_key=somebody,
            master_key=None,
            attestor_key=attestor_key,
            state_source_id=1,
        )
        policy = drafting.compile_draft(draft)[0].policy()
        for done in range(1, _CROWD + 1):
            account_id, user = os.urandom(32), os.urandom(20)
            stack.venue.fund("0x" + user.hex(), DEPOSIT_USD)
            rules = encode_policy(policy_of(policy.valid_until - done, policy.constraints))
            grant = Grant(pakt_root=account_id, key_address=user, rules=rules)
            intent = orders.intent(stack.now_ms, [orders.leg(0)]).SerializeToString()
            step = Step(
                account_id=account_id,
                sealed_state=seal_state(keys, account_id, State(grant.SerializeToString(), sequence=1)),
                proposal=Proposal(
                    account_id=account_id, pakt_root=account_id, intent=intent, deadline_ms=stack.now_ms
                ),
            )
            queries = [market_query(policy.chain, 0), account_query(policy.chain, user, [0], [0])]
            read = stack.attestor.GetEvidence(
                GetEvidenceRequest(needs=[EvidenceNeed(query=each) for each in queries])
            )
            evidence = [each.signed for each in read.results]
            batch = Batch(time_ms=stack.now_ms, steps=[step], queries=queries, evidence=evidence)
            sealed = enclave.call(EnclaveRequest(batch=batch)).batch.sealed_commits
            [commit] = decode_commits(keys.commit_sealer.open(sealed)).commits
            assert commit.signature_expires_ms
            if done % (_CROWD // 4) == 0:
                figures[f"with_{done}_accounts_enclave_peak_mb"] = resident_mb(enclave.process.pid)
    return figures
