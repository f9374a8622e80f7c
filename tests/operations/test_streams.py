"""Calls over streams, and keepalive, against the server that both programs use."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from queue import SimpleQueue
from types import SimpleNamespace

import grpc
import pytest

from pakt_proto.faults import Code, Fault
from pakt_proto.rpc import client, services
from pakt_proto.rpc import streams as client_streams
from pakt_proto.rpc.addresses import split
from pakt_proto.rpc.client import Endpoint, Remote
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest, GetEvidenceResponse
from pakt_proto.v1.stream_service_pb2 import CallRequest, CallResponse
from pakt_service import streams
from pakt_service.listening import Listening
from pakt_service.rules import Scoped
from pakt_service.server import Server
from tests.operations.operations_kit import code_of, eventually, issue, pakt_access

GET_EVIDENCE = "/pakt.v1.AttestorService/GetEvidence"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, monkeypatch):
    """Its service echoes a request's `tenant`. `streamed` has the calls that came on a stream."""
    monkeypatch.setattr(client_streams, "_CALLS_TO_OPEN", 0)
    served = SimpleNamespace(calls=[], streamed=[], release=threading.Event())
    answer_on_stream = streams.Streams._answer

    def counted(self, encoded, context):
        served.streamed.append(encoded)
        return answer_on_stream(self, encoded, context)

    def answer(request):
        served.calls.append(request.tenant)
        if request.tenant == "wait":
            served.release.wait(60)
        if request.tenant == "fault":
            raise Fault(Code.EVIDENCE_UNAVAILABLE, "the venue is down", 1500)
        return GetEvidenceResponse(results=[{"signed": request.tenant.encode()}])

    def serve(**listening):
        service = {
            services.ATTESTOR: SimpleNamespace(
                GetEvidence=answer, PlanGatewayOrder=answer, EstimateGas=answer
            )
        }
        rules = {"GetEvidence": Scoped("attestor", None, lambda request: len(request.needs))}
        served.server = Server(Listening(**listening), service, max_request_bytes=2**20, rules=rules)
        served.server.start()
        stack.callback(served.server.stop)
        stack.callback(served.release.set)
        served.address = served.server.address
        return served

    monkeypatch.setattr(streams.Streams, "_answer", counted)
    return serve


@pytest.fixture
def dial(stack):
    def dial(address, token=None, timeout_secs=100):
        remote = Remote(
            services.ATTESTOR, Endpoint(address, token=token), peer="peer", timeout_secs=timeout_secs
        )
        stack.callback(remote.close)

        def echo(text, **more):
            return remote.GetEvidence(GetEvidenceRequest(tenant=text, **more)).results[0].signed.decode()

        return echo

    return dial


def test_every_caller_gets_its_own_answer_and_each_call_is_served_once(serve, dial):
    served = serve()
    texts = [str(number) for number in range(200)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(dial(served.address), texts)) == texts
    assert sorted(served.calls) == sorted(texts) and served.streamed


def test_a_fault_keeps_its_code_message_and_wait(serve, dial):
    served = serve()
    echo = dial(served.address)
    with pytest.raises(Fault, match=r"^evidence_unavailable: the venue is down$") as raised:
        echo("fault")
    assert raised.value.retry_after_ms == 1500
    assert echo("next") == "next" and len(served.streamed) == 2


def test_a_call_ends_at_its_deadline_and_its_late_answer_goes_to_nobody(serve, dial):
    served = serve()
    echo = dial(served.address, timeout_secs=1)
    with pytest.raises(Fault, match="unavailable: no answer"):
        echo("wait")
    served.release.set()
    assert echo("next") == "next" and served.calls == ["wait", "next"]


def test_a_slow_call_holds_up_no_other(serve, dial):
    served = serve()
    echo = dial(served.address)
    with ThreadPoolExecutor(8) as pool:
        slow = [pool.submit(echo, "wait") for _ in range(8)]
        eventually(lambda: len(served.calls) == 8)
        assert echo("quick") == "quick"
        served.release.set()
    assert [each.result() for each in slow] == ["wait"] * 8


def test_each_call_on_a_stream_meets_the_access_rules(serve, dial, tmp_path):
    file = tmp_path / "access.json"
    revoked, other_service, slow = (
        issue(file, "revoked", "--for", "attestor"),
        issue(file, "other", "--for", "host", "--all-accounts"),
        issue(file, "slow", "--for", "attestor", "--rate", 1),
    )
    served = serve(access_file=file)
    assert code_of(dial(served.address), "stranger") == "unauthenticated" and not served.streamed
    assert code_of(dial(served.address, other_service["token"]), "other") == "permission_denied"
    spend = dial(served.address, slow["token"])
    spend("spend", needs=[{}] * 100)
    assert code_of(spend, "more") == "overloaded"
    assert len(served.streamed) == 3 and served.calls == ["spend"]

    call = open_stream(served.address, revoked["token"])
    assert not call(GET_EVIDENCE).HasField("fault")
    assert call("/pakt.v1.AttestorService/PlanGatewayOrder").fault.code == "permission_denied"
    assert call("/no/such").fault.code == "unavailable"
    pakt_access("revoke", file, "--tenant", "revoked")
    eventually(lambda: call(GET_EVIDENCE).fault.code == "unauthenticated")
    call(None)


def open_stream(address, token=None, timeout_secs=100):
    """With gRPC alone. Calling it with None ends the stream."""
    channel, requests = grpc.insecure_channel(address), SimpleQueue()
    method = channel.stream_stream(
        "/pakt.v1.StreamService/Call", CallRequest.SerializeToString, CallResponse.FromString
    )
    metadata = [("authorization", f"Bearer {token}")] if token else []
    replies = method(iter(requests.get, None), timeout_secs, metadata)

    def call(path):
        requests.put(path and CallRequest(method=path))
        return next(replies) if path else channel.close()

    return call


@pytest.mark.parametrize("timeout_secs", [None, 600])
def test_a_stream_cannot_be_held_for_long(serve, timeout_secs):
    call = open_stream(serve().address, timeout_secs=timeout_secs)
    with pytest.raises(grpc.RpcError, match="needs a deadline"):
        call(GET_EVIDENCE)
    call(None)


def test_a_caller_who_is_refused_a_stream_makes_unary_calls(serve, dial, monkeypatch):
    monkeypatch.setattr(streams, "STREAMS_PER_TENANT", 1)
    served = serve()
    assert [dial(served.address)(text) for text in ("first", "second")] == served.calls
    assert len(served.streamed) == 1


def test_a_peer_that_has_no_streams_gets_unary_calls(serve, dial, monkeypatch):
    monkeypatch.setattr(Server, "_add_streams", lambda _: None)
    served = serve()
    assert dial(served.address)("old") == "old" and served.calls == ["old"]


def test_stopping_ends_idle_streams_and_finishes_the_call_on_a_busy_one(serve, dial):
    served = serve()
    idle = open_stream(served.address)
    idle(GET_EVIDENCE)
    with ThreadPoolExecutor() as pool:
        under_way = pool.submit(dial(served.address), "wait")
        eventually(lambda: "wait" in served.calls)
        stopping = pool.submit(served.server.stop)
        eventually(lambda: served.server._streams._is_stopping)
        with pytest.raises((grpc.RpcError, StopIteration)):
            eventually(lambda: not idle(GET_EVIDENCE))
        assert not stopping.done()
        served.release.set()
        assert under_way.result() == "wait"
    idle(None)


class Middlebox:
    """Relays TCP. After `forget`, the connections so far stay open and carry nothing."""

    def __init__(self, address):
        self._target, self._sockets, self._forgotten = split(address), [], set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def forget(self):
        self._forgotten = set(self._sockets)

    def close(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._forgotten:
                    sink.sendall(data)


@pytest.mark.parametrize("calls_to_open", [0, 1000], ids=["stream", "unary"])
def test_a_stalled_connection_is_replaced(serve, dial, stack, monkeypatch, calls_to_open):
    middlebox = stack.enter_context(closing(Middlebox(serve().address)))
    monkeypatch.setattr(client_streams, "_CALLS_TO_OPEN", calls_to_open)
    monkeypatch.setattr(client, "KEEPALIVE_MS", 500)
    echo = dial(middlebox.address)
    assert echo("before") == "before"
    middlebox.forget()
    with pytest.raises(Fault, match="unavailable: no answer"):
        echo("lost")
    eventually(lambda: code_of(echo, "after") == "ok")
