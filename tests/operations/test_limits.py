"""The limits of docs/reference/limits.md that no test of a feature reaches."""

import os
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import urllib3

from pakt import Fault
from pakt.cli import attest
from pakt.drafting.registry import Registry
from pakt.inputs import parse_json
from pakt.intents import parse_intent
from pakt.page.server import Server as PageServer
from pakt_attestor.ethereum.plans import Plans, Request
from pakt_attestor.ethereum.transport import JsonEndpoint
from pakt_attestor.witness import open_store
from pakt_enclave.artifact import ssz
from pakt_enclave.venues.ethereum.parsing import from_order
from pakt_proto import governance
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest, GetEvidenceResponse
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED
from pakt_proto.v1.deployment_pb2 import DeploymentConfig, Governance, UpgradeApproval
from pakt_proto.v1.enclave_pb2 import EnclaveRequest
from pakt_proto.v1.ethereum_pb2 import PreparedGatewayOrder
from pakt_proto.v1.witness_service_pb2 import RegisterDeploymentRequest
from pakt_service import throttles
from pakt_simulator.inprocess import Agent, LocalEnclave, Stack
from tests.kit import minimal
from tests.operations.operations_kit import BUY


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    stack = Stack(directory)
    return SimpleNamespace(directory=directory, stack=stack, agent=Agent(stack, minimal()))


def buy(stack):
    stack.now_ms += 1
    times = {"nonce": stack.now_ms, "expires_after_ms": stack.now_ms + 10_000}
    return parse_intent({"kind": "hyperliquid_action", "action": BUY, **times})


def name(label=""):
    return {"owner": b"o" * 20, "label": label, "kind": ACCOUNT_KIND_DELEGATED}


def label(world, size):
    world.stack.host.CreateAccount(rpc.CreateAccountRequest(account=name("x" * size)))


def pakt_bytes(world, size):
    ssz.decode(bytes(size))


def context_assets(world, count):
    selection = {"assets": range(count), "marks_only": True}
    request = rpc.GetExecutionContextRequest(account_id=world.agent.id, selection=selection)
    world.stack.host.GetExecutionContext(request)


def deadline(world, ahead_ms):
    stack, intent = world.stack, buy(world.stack)
    # The agent's deadline is a minute after its own time.
    stack.now_ms += ahead_ms - 60_000
    proposal = world.agent.proposal(intent)
    stack.now_ms -= ahead_ms - 60_000
    stack.host.ProposeExecution(rpc.ProposeExecutionRequest(proposal=proposal))


def steps(world, count):
    world.stack.enclave.call(EnclaveRequest(batch={"steps": [{}] * count}))


def governance_keys(world, count):
    keys = Governance(keys=sorted(os.urandom(20) for _ in range(count)), threshold=1, delay_secs=1)
    config = DeploymentConfig.FromString(world.stack.opened.deployment.config)
    request = DeploymentConfig(witness_key=config.witness_key, governance=keys)
    LocalEnclave(world.stack.platform).call(EnclaveRequest(create_deployment=request))


def signatures(_, count):
    approval = UpgradeApproval(deployment_id=bytes(32), from_measurement=b"a" * 32, to_measurement=b"b" * 32)
    approval.signatures.extend([bytes(65)] * count)
    governance.require_quorum(Governance(keys=[b"k" * 20], threshold=1), bytes(32), approval)


def config_bytes(world, size):
    world.stack.witness.RegisterDeployment(RegisterDeploymentRequest(deployment={"config": bytes(size)}))


def tenant(world, size):
    world.stack.attestor.GetEvidence(GetEvidenceRequest(tenant="t" * size, tenant_share=1))


def calldata(_, size):
    fields = {"order_id": "00000000-0000-4000-8000-000000000000", "chain": "ethereum", "value": "0"}
    from_order(PreparedGatewayOrder(**fields, to="0x" + "11" * 20, data="0x" + "00" * size))


def quote_file(world, size):
    with (world.directory / "quote").open("wb") as file:
        file.truncate(size)
    attest._read(world.directory / "quote")


def markets_page(world, count):
    Registry(world.stack.venue.info).list_markets("", limit=count)


def nesting(_, depth):
    parse_json("[" * depth + "1" + "]" * depth, "the input")


@pytest.mark.parametrize(
    ("enter", "limit", "says"),
    [
        (label, 64, "over the limit of 64"),
        (pakt_bytes, 128 * 1024, "over the limit of 131072"),
        (context_assets, 100, "at most 100 assets"),
        (deadline, 300_000, "more than 300 s ahead"),
        (steps, 256, "at most 256 steps"),
        (governance_keys, 32, "at most 32 distinct keys"),
        (signatures, 32, "at most 32 signatures"),
        (config_bytes, 4096, "over the limit of 4096"),
        (tenant, 64, "limited to 64 bytes"),
        (calldata, 12 * 1024, "over the limit of 12288"),
        (quote_file, 16 * 2**20, "over 16777216 bytes"),
        (markets_page, 500, "from 1 to 500"),
        (nesting, 32, "more than 32 deep"),
    ],
)
def test_one_past_the_limit_is_refused_by_name(world, enter, limit, says):
    try:
        enter(world, limit)
    except Fault as fault:  # The filler may be wrong in other ways.
        assert says not in fault.message
    with pytest.raises(Fault, match=says) as raised:
        enter(world, limit + 1)
    assert raised.value.code == "invalid_request"


def test_the_enclave_refuses_oversized_evidence(world, monkeypatch):
    def oversized(request):
        return GetEvidenceResponse(results=[{"signed": bytes(512 * 1024 + 1)} for _ in request.needs])

    monkeypatch.setattr(world.stack.attestor, "GetEvidence", oversized)
    with pytest.raises(Fault, match="evidence is over the limit of 524288"):
        world.agent.propose(buy(world.stack))


def test_gateway_plans_are_limited_for_each_wallet_and_in_all():
    for wallets in ([b"w" * 20] * 129, [n.to_bytes(20) for n in range(10_001)]):
        with closing(open_store(":memory:")) as store:
            *earlier, last = [Request(wallet, n.to_bytes(16), b"") for n, wallet in enumerate(wallets)]
            assert all(Plans(store).claim(request, 10**12) for request in earlier)
            with pytest.raises(Fault, match=r"overloaded: .* too many Gateway plans"):
                Plans(store).claim(last, 10**12)


def test_a_nodes_reply_is_limited():
    class Wordy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + b" " * 2**20 + b"1")

    with HTTPServer(("127.0.0.1", 0), Wordy) as server:
        threading.Thread(target=server.handle_request).start()
        node = JsonEndpoint(f"http://127.0.0.1:{server.server_port}", "the node")
        with closing(node), pytest.raises(Fault, match="too long"):
            node.get("/", {})


def test_the_owners_page_limits_a_body():
    with closing(PageServer(None, 0)) as page:
        reply = urllib3.request("POST", f"{page.origin}/api/state", headers={"Content-Length": "4097"})
    assert reply.status == 400 and "at most 4096 bytes" in reply.json()["error"]


def test_a_rate_allows_its_burst_and_makes_a_large_call_repay(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(throttles, "time", SimpleNamespace(monotonic=lambda: clock.now))
    bucket = throttles.Bucket(10, 20)
    assert [bucket.take() for _ in range(21)] == [True] * 20 + [False]
    clock.now = 1
    assert not bucket.take(200) and sum(bucket.take() for _ in range(20)) == 10
    clock.now = 100
    assert bucket.take(200)
    clock.now = 118
    assert not bucket.take()
    clock.now = 118.5
    assert bucket.take()
