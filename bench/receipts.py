"""`pakt receipts verify` on a short and a long export: its speed in CPU time, and its peak memory."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pakt import drafting
from pakt.profile import Profile
from pakt_attestation.export import export_lines
from pakt_proto.signing import parse_public_key
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.hyperliquid_pb2 import PreparedHyperliquidOrder, PreparedLeg
from pakt_proto.v1.pakt_service_pb2 import ListReceiptsRequest
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import SIGNED_NOT_SUBMITTED, ReceiptPage, ReceiptSelection
from pakt_simulator.inprocess import Agent, Stack

# A child's peak memory starts at its parent's, so a small process stands in between.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


class _Run(NamedTuple):
    cpu_secs: float
    peak_mb: float


def measure(short: int = 1_000, long: int = 10_000) -> dict[str, float]:
    """The dearest chain: every order is signed, alone in its batch, on evidence of its own."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        stack = Stack(directory / "platform")
        agent = Agent(stack, drafting.load_draft("balanced"))
        profile = _profile(stack)
        profile.save(directory / "profile.json")
        runs, held = [], 1
        for count in (short, long):
            for _ in range(count - held):
                _buy(stack, agent)
            held = count
            _export(stack, agent, profile, directory / "receipts.jsonl")
            runs.append(_verify(directory, count))
    return {
        "receipts_verified_per_sec": long / runs[1].cpu_secs,
        "receipts_short_peak_mb": runs[0].peak_mb,
        "receipts_long_peak_mb": runs[1].peak_mb,
    }


def _profile(stack: Stack) -> Profile:
    return Profile(
        environment="simulated",
        mrenclave=[stack.opened.measurement],
        simulated_root=stack.platform.trust_root,
        witness_key=DeploymentConfig.FromString(stack.opened.deployment.config).witness_key,
        attestor_key=stack.attestor_key.public_key.format(),
        deployment_id=stack.host.deployment_id,
        host="127.0.0.1:1",
    )


def _buy(stack: Stack, agent: Agent) -> None:
    stack.now_ms += 30_000
    order = PreparedHyperliquidOrder(
        legs=[PreparedLeg(asset=0, is_buy=True, limit_px="60000", sz="0.001")],
        nonce=stack.now_ms,
        expires_after_ms=stack.now_ms + 15_000,
    )
    outcome = agent.propose(Intent(prepared_hyperliquid_order=order))
    assert outcome.status == SIGNED_NOT_SUBMITTED, outcome.reason


def _pages(stack: Stack, agent: Agent) -> Iterator[ReceiptPage]:
    start = 1
    while start:
        selection = ReceiptSelection(account_id=agent.id, start=start, with_evidence=True, limit=1000)
        page = stack.host.ListReceipts(ListReceiptsRequest(selection=selection)).page
        yield page
        start = page.next


def _export(stack: Stack, agent: Agent, profile: Profile, path: Path) -> None:
    witness_key = parse_public_key(profile.witness_key, "witness_key")
    lines = export_lines(stack.opened.deployment, witness_key, agent.id, _pages(stack, agent), stack.now_ms)
    with path.open("w") as file:
        file.writelines(line + "\n" for line in lines)


def _verify(directory: Path, count: int) -> _Run:
    pakt = [sys.executable, "-m", "pakt", "--profile", str(directory / "profile.json")]
    verify = [*pakt, "receipts", "verify", str(directory / "receipts.jsonl"), "--json"]
    report, used = subprocess.check_output([sys.executable, "-c", _METER, *verify], text=True).splitlines()
    assert json.loads(report)["receipts"] == count
    return _Run(*map(float, used.split()))


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:])), indent=1))
