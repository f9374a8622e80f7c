"""An attestor, or the venue behind it, that hangs, answers 429 or talks nonsense. The witness stays sound."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from random import Random

import grpc
import pytest
from coincurve import PrivateKey

from pakt import Fault
from pakt.connection import Connection
from pakt_proto import domains
from pakt_proto.rpc import services
from pakt_proto.rpc.client import Endpoint, Remote
from pakt_proto.signing import sign_payload
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest, GetEvidenceResponse
from pakt_proto.v1.common_pb2 import Signed
from tests.trading.actions import ask, ioc, order, signed

BUY = order(ioc())
FOREVER_MS = 2**32 - 1


class StandIn:
    """Passes GetEvidence on to the real attestor, and the reply through `spoil` if that is set."""

    def __init__(self, sandbox):
        self.spoil = None
        self._real = Remote(
            services.ATTESTOR, Endpoint(sandbox.attestor.address), peer="attestor", timeout_secs=30
        )
        methods = {"GetEvidence": grpc.unary_unary_rpc_method_handler(self._answer)}
        handler = grpc.method_handlers_generic_handler(services.ATTESTOR.full_name, methods)
        self._server = grpc.server(ThreadPoolExecutor(8), [handler])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def _answer(self, encoded, context):
        request = GetEvidenceRequest.FromString(encoded)
        reply = self._real.GetEvidence(request)
        if self.spoil and request.needs:
            reply = self.spoil(reply, context)
        return reply if isinstance(reply, bytes) else reply.SerializeToString()

    def close(self):
        self._server.stop(0).wait()
        self._real.close()


@pytest.fixture(scope="module")
def behind_stand_in(sandbox):
    with closing(StandIn(sandbox)) as stand_in:
        host = sandbox.start_host("second", stand_in, flags=["--witness", sandbox.attestor.address])
        with Connection(sandbox.pins.changed(host=host.address), sandbox.clock) as connection:
            yield stand_in, connection


@pytest.fixture
def stand_in(behind_stand_in):
    yield behind_stand_in[0]
    behind_stand_in[0].spoil = None


@pytest.fixture
def trader(sandbox, behind_stand_in):
    trader = sandbox.add_trader("balanced")
    account = behind_stand_in[1].account(trader.profile.owner, proposer_key=trader.profile.proposer_key)
    return replace(trader, account=account)


def each_result(**fields):
    """Asks the host to keep the nonsense for ever, too."""

    def spoil(reply, _):
        spoilt = GetEvidenceResponse()
        for result in reply.results:
            values = {name: value(result) if callable(value) else value for name, value in fields.items()}
            spoilt.results.add(reuse_ms=FOREVER_MS, **values)
        return spoilt

    return spoil


def signed_by_a_stranger(result):
    payload = Signed.FromString(result.signed).payload
    signature = sign_payload(PrivateKey(), domains.EVIDENCE, payload)
    return Signed(payload=payload, signature=signature).SerializeToString()


SPOILERS = {
    # gRPC's own 429, and what it makes of a proxy's.
    "exhausted": lambda _, context: context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "slow down"),
    "http-429": lambda _, context: context.abort(grpc.StatusCode.UNAVAILABLE, "status: 429"),
    "not-protobuf": lambda *_: b"<html>Bad gateway</html>",
    "no-results": lambda *_: b"",
    "extra-results": lambda reply, _: GetEvidenceResponse(results=[*reply.results] * 2),
    "swapped-results": lambda reply, _: GetEvidenceResponse(results=reply.results[::-1]),
    "empty-results": each_result(),
    "noise": each_result(signed=Random(0).randbytes(300)),
    "huge": each_result(signed=bytes(1 << 20)),
    "cut-short": each_result(signed=lambda result: result.signed[:-1]),
    "stranger": each_result(signed=signed_by_a_stranger),
    "unknown-fault": each_result(fault={"code": "teapot", "message": "\x1b[2J\n" * 1000}),
    # Passed on, this would tell the agent that its Pakt is gone.
    "misleading-fault": each_result(fault={"code": "pakt_not_active", "message": "no"}),
}


def require_outage(trader, intent):
    with pytest.raises(Fault) as raised:
        trader.propose(intent)
    fault = raised.value
    assert (fault.code, fault.retry) == ("evidence_unavailable", "wait"), fault
    assert fault.message.isprintable()
    return fault.message


def require_recovery(trader, intent, sequence):
    """The fault recorded nothing, and nothing spoilt was kept."""
    assert signed(trader.propose(intent)).receipt_id.startswith(f"{sequence}-")


@pytest.mark.parametrize("name", SPOILERS)
def test_a_bad_attestor_is_an_outage_and_no_more(stand_in, trader, name):
    earlier, intent = trader.action(BUY), trader.action(BUY, lifetime_ms=120_000)
    answer = signed(trader.propose(earlier))
    stand_in.spoil = SPOILERS[name]
    require_outage(trader, intent)
    assert trader.propose(earlier) == answer
    stand_in.spoil = None
    require_recovery(trader, intent, 3)


def test_a_hanging_attestor_holds_up_only_the_request_that_needs_it(sandbox, stand_in, trader):
    earlier, intent = trader.action(BUY), trader.action(BUY, lifetime_ms=120_000)
    answer, hanging = signed(trader.propose(earlier)), threading.Event()
    other = sandbox.add_trader("balanced")
    others_intent = other.action(BUY)
    others_answer = other.propose(others_intent)
    other.account = trader.account.connection.account(
        other.profile.owner, proposer_key=other.profile.proposer_key
    )

    def hang(reply, context):
        hanging.set()
        while context.is_active():
            time.sleep(0.05)
        return reply

    stand_in.spoil = hang
    with ThreadPoolExecutor(1) as pool:
        outage = pool.submit(require_outage, trader, intent)
        assert hanging.wait(60)
        assert other.propose(others_intent) == others_answer
        other.disable()
        assert not outage.done()
        assert "no answer from the attestor" in outage.result()
    assert trader.propose(earlier) == answer
    stand_in.spoil = None
    require_recovery(trader, intent, 3)


@pytest.mark.parametrize(
    ("mode", "says"), [("hang", "no reply"), ("rate_limited", "429"), ("error", "HTTP 5"), ("nonsense", "")]
)
def test_a_bad_venue_is_an_outage_and_no_more(sandbox, mode, says):
    trader = sandbox.add_trader("balanced")
    earlier, intent = trader.action(BUY), trader.action(BUY, lifetime_ms=600_000)
    answer = signed(trader.propose(earlier))
    sandbox.venue.set_outage("all", mode)
    try:
        assert says in require_outage(trader, intent)
        assert trader.propose(earlier) == answer
    finally:
        sandbox.venue.set_outage(None)
    # The attestor keeps away from a venue that failed, for at most a minute.
    sandbox.clock.advance(61)
    require_recovery(trader, intent, 3)


def test_an_exit_is_signed_while_the_venue_garbles_the_account(sandbox):
    trader = sandbox.add_trader("balanced")
    sandbox.venue.set_outage(["frontendOpenOrders", "userFees", "userAbstraction"], "nonsense")
    try:
        require_outage(trader, trader.action(BUY))
        signed(ask(trader, order(ioc(buy=False, reduce=True))))
    finally:
        sandbox.venue.set_outage(None)
