"""The host as a gRPC service and as the enclave's supervisor."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from pakt import Fault
from pakt_proto.limits import MAX_FRAME_BYTES
from pakt_proto.v1 import pakt_service_pb2
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse
from pakt_proto.wire import read_frame, write_frame
from tests.kit import run_pakt
from tests.trading.actions import ask, ioc, order, signed


def enclave_pid(sandbox):
    tasks = Path(f"/proc/{sandbox.host.process.pid}/task").iterdir()
    [pid] = [int(pid) for task in tasks for pid in (task / "children").read_text().split()]
    return pid


def test_health_and_reflection(sandbox):
    with grpc.insecure_channel(sandbox.host.address) as channel:
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(), timeout=60)
        assert any(update.status == health_pb2.HealthCheckResponse.SERVING for update in watch)
        watch.cancel()
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert "pakt.v1.PaktService" in reflected.get_services()
        [service] = reflected.FindFileContainingSymbol("pakt.v1.PaktService").service
        assert "SignDigest" in [method.name for method in service.method]


def test_a_fault_reaches_a_plain_grpc_client_with_its_code_and_advice(sandbox):
    with grpc.insecure_channel(sandbox.host.address) as channel, pytest.raises(grpc.RpcError) as raised:
        request = pakt_service_pb2.GetExecutionContextRequest(account_id=bytes(32))
        channel.unary_unary("/pakt.v1.PaktService/GetExecutionContext")(request.SerializeToString())
    assert raised.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert raised.value.details().startswith("pakt_not_active: ")
    assert dict(raised.value.trailing_metadata()) == {"pakt-fault": "pakt_not_active", "pakt-retry": "fix"}


@pytest.mark.skipif(sys.platform != "linux", reason="finds the enclave through /proc")
def test_a_killed_enclave_is_started_again(sandbox):
    trader = sandbox.add_trader("balanced")
    for _ in range(2):
        killed = enclave_pid(sandbox)
        os.kill(killed, signal.SIGKILL)
        signed(ask(trader, order(ioc())))
        assert enclave_pid(sandbox) != killed


def test_without_the_witness_a_request_is_retried_unchanged(sandbox):
    trader = sandbox.add_trader("balanced")
    intent = trader.action(order(ioc()), lifetime_ms=120_000)
    sandbox.attestor.kill()
    try:
        with pytest.raises(Fault, match="recovery_required") as raised:
            trader.propose(intent)
    finally:
        sandbox.attestor.start()
    assert raised.value.retry == "unchanged"
    signed(trader.propose(intent))


def test_the_enclave_survives_bad_frames_and_exits_at_the_end_of_input(tmp_path):
    command = [sys.executable, "-m", "pakt_enclave.entry_simulated", str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as enclave:
        for frame, says in [
            (b"\xff\xff", "not a valid EnclaveRequest"),
            (b"", "no request"),
            (bytes(MAX_FRAME_BYTES + 1), "over the limit"),
            (EnclaveRequest(attest=bytes(32)).SerializeToString(), "no deployment"),
            (EnclaveRequest(open_deployment=b"x").SerializeToString(), "does not open"),
        ]:
            write_frame(enclave.stdin, frame)
            assert says in EnclaveResponse.FromString(read_frame(enclave.stdout)).fault.message
        enclave.stdin.close()
        assert enclave.wait(30) == 0


def test_a_host_without_a_deployment_says_so(tmp_path):
    done = run_pakt("host", "--dir", tmp_path, "--attestor", "127.0.0.1:1", "--json")
    assert (done.returncode, done.json["error"]["code"]) == (3, "execution_not_integrated")
