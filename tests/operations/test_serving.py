"""Overload, shutdown and metrics in the server that both programs use, around a service that waits."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import grpc
import pytest
import urllib3

from pakt_proto.rpc import services
from pakt_proto.rpc.client import Endpoint, Remote
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest, GetEvidenceResponse
from pakt_service import guard, server
from pakt_service.listening import Listening
from pakt_service.rules import HOST_CAPACITY, Public, Rank, Scoped
from pakt_service.throttles import Slots
from tests.operations.operations_kit import Authority, code_of, eventually, issue, unready_cause

WAIT, AT_ONCE = GetEvidenceRequest(tenant="wait"), GetEvidenceRequest()
METHOD = "/pakt.v1.AttestorService/GetEvidence"


@pytest.fixture
def serve():
    held, release = [], threading.Event()

    def answer(request):
        if request == WAIT:
            held.append(request)
            release.wait(60)
        return GetEvidenceResponse()

    def serve(rule=None, **listening):
        service = {
            services.ATTESTOR: SimpleNamespace(
                GetEvidence=answer, PlanGatewayOrder=answer, EstimateGas=answer
            )
        }
        running = server.Server(
            Listening(**listening), service, max_request_bytes=2**20, rules={"GetEvidence": rule}
        )
        running.start()
        stack.callback(running.stop)
        stack.callback(release.set)

        def dial(token=None):
            endpoint = Endpoint(running.address, token=token)
            remote = Remote(services.ATTESTOR, endpoint, peer="attestor", timeout_secs=30)
            return stack.enter_context(closing(remote)).GetEvidence

        def hold(call, count):
            futures = [pool.submit(call, WAIT) for _ in range(count)]
            eventually(lambda: len(held) == count)
            return futures

        return SimpleNamespace(server=running, dial=dial, hold=hold, release=release.set)

    with ThreadPoolExecutor(300) as pool, ExitStack() as stack:
        yield serve


@pytest.fixture
def access(tmp_path):
    file = tmp_path / "access.json"
    return file, [issue(file, name, "--for", "attestor")["token"] for name in "ab"]


def status_of(address, request, token=None):
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as raised:
        metadata = [("authorization", f"Bearer {token}")] if token else []
        channel.stream_unary(METHOD)(request, timeout=30, metadata=metadata)
    return raised.value.code()


def test_one_call_too_many_is_refused_rather_than_queued(serve):
    served = serve()
    call = served.dial()
    futures = served.hold(call, 256)
    assert status_of(served.server.address, iter([b""])) == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert code_of(call, AT_ONCE) == "overloaded"
    served.release()
    assert [future.result() for future in futures] == [GetEvidenceResponse()] * 256


@pytest.mark.parametrize("guarded", [False, True])
def test_ordinary_calls_leave_room_for_exits(serve, access, guarded):
    file, (token, _) = access
    rule = Scoped("attestor", None, rank=lambda request: Rank.EXIT if request.for_exit else Rank.ORDINARY)
    served = serve(rule, access_file=file if guarded else None)
    call = served.dial(token)
    served.hold(call, 128 if guarded else 256)
    assert code_of(call, AT_ONCE) == "overloaded"
    assert code_of(call, GetEvidenceRequest(for_exit=True)) == "ok"


def test_a_few_flooding_tenants_cannot_take_every_slot():
    slots = Slots(total=384, each=128)
    taken = [sum(slots.enter(tenant) for _ in range(384)) for tenant in range(6)]
    assert taken == [128, 128, 64, 32, 16, 8]


def test_a_busy_tenant_leaves_room_for_others(serve, access):
    file, (busy, other) = access
    served = serve(Scoped("attestor", None), access_file=file)
    served.hold(served.dial(busy), HOST_CAPACITY.ordinary_calls)
    assert status_of(served.server.address, iter([b""]), busy) == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert code_of(served.dial(other), AT_ONCE) == "ok"


def test_strangers_are_limited_and_take_no_room_from_tenants(serve, access):
    file, (token, _) = access
    served = serve(Public(source_rate=1000), access_file=file)
    stranger = served.dial()
    assert code_of(stranger, GetEvidenceRequest(tenant="x" * 16_384)) == "invalid_request"
    served.hold(stranger, guard.CALLS_PER_SOURCE)
    assert code_of(stranger, AT_ONCE) == "overloaded"
    assert code_of(served.dial(token), AT_ONCE) == "ok"


def test_a_request_that_never_arrives_is_given_up(serve, access, monkeypatch):
    monkeypatch.setattr(guard, "_STRANGER_UPLOAD_SECS", 0.1)
    served, done = serve(Public(source_rate=10), access_file=access[0]), threading.Event()

    def silence():
        done.wait(60)
        yield from ()

    assert status_of(served.server.address, silence()) == grpc.StatusCode.CANCELLED
    done.set()


def test_a_guarded_health_check_gives_the_cause_too(serve, access):
    endpoint = Endpoint(serve(access_file=access[0]).server.address)
    assert unready_cause(endpoint) == ""
    access[0].write_text("damaged")
    eventually(lambda: "access.json" in unready_cause(endpoint))


def test_an_rpc_without_a_rule_is_refused(serve, access):
    file, (token, _) = access
    assert code_of(serve(access_file=file).dial(token), AT_ONCE) == "permission_denied"


def test_stopping_refuses_new_calls_and_finishes_those_under_way(serve):
    served = serve()
    call = served.dial()
    [under_way] = served.hold(call, 1)
    stopping = threading.Thread(target=served.server.stop)
    stopping.start()
    eventually(lambda: code_of(call, AT_ONCE) == "unavailable")
    assert stopping.is_alive()
    served.release()
    stopping.join()
    assert under_way.result() == GetEvidenceResponse()


def test_metrics_can_demand_a_client_certificate(serve, tmp_path):
    authority = Authority(tmp_path)
    (certificate, key), client = authority.issue("server"), authority.issue("scraper")
    served = serve(
        tls_certificate=certificate,
        tls_key=key,
        metrics_listen="127.0.0.1:0",
        metrics_client_ca=authority.path,
    )

    def get(**identity):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with urllib3.PoolManager(
            ssl_context=context, ca_certs=authority.path, retries=False, **identity
        ) as pool:
            return pool.request("GET", f"https://{served.server.addresses['metrics_address']}/metrics").data

    assert b"pakt_ready 1" in get(cert_file=client[0], key_file=client[1])
    with pytest.raises(urllib3.exceptions.HTTPError):
        get()
