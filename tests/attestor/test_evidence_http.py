"""The evidence service over real HTTP and gRPC."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pakt_attestor.ethereum.transport import JsonEndpoint
from pakt_attestor.hyperliquid import HttpTransport, HyperliquidSource, Lifetimes
from pakt_proto.clock import wall_clock_ms
from pakt_proto.faults import Fault
from pakt_proto.rpc.client import Endpoint, Remote
from pakt_proto.v1 import attestor_service_pb2
from pakt_service.server import Server
from pakt_simulator.hyperliquid import Venue, VenueServer
from pakt_venues.http import NotSent, TransportError
from tests.attestor.test_evidence import BTC, MAINNET, START, USER, Asker, account, facts_of, market, user


@pytest.fixture
def server():
    with VenueServer(Venue(metered=True)) as server:
        server.venue.fund(USER, 1000)
        yield server


def asker(url, **options):
    return Asker(HyperliquidSource({MAINNET: HttpTransport(url, timeout_secs=1)}, **options))


def test_evidence_over_grpc_waits_for_a_lagging_venue(server):
    server.venue.set_lag_ms(300)
    service = attestor_service_pb2.DESCRIPTOR.services_by_name["AttestorService"]
    attestor = Server("127.0.0.1:0", {service: asker(server.url).service}, max_request_bytes=1 << 20)
    attestor.start()
    remote = Remote(service, Endpoint(attestor.address), peer="attestor", timeout_secs=20)
    try:
        bound = wall_clock_ms()
        needs = [account(assets=[BTC], orders_ms=bound), market(marks_ms=bound)]
        results = remote.GetEvidence(attestor_service_pb2.GetEvidenceRequest(needs=needs)).results
    finally:
        remote.close()
        attestor.stop()
    held, btc = map(facts_of, results, needs)
    assert held.positions_time_ms >= held.orders_time_ms >= bound <= btc.time_ms
    assert (held.dexes[0].cross_equity_usd_micro, btc.mark_e8) == (10**9, 60_000 * 10**8)


def test_a_crowd_of_accounts_stays_inside_the_venues_limit(server):
    service = asker(server.url)
    results = service.ask(*[account(user(number), assets=[BTC]) for number in range(1, 101)])
    assert all(result.signed or "budget is spent" in result.fault.message for result in results)
    assert sum(bool(result.signed) for result in results) >= 5
    assert server.venue.weight_used() <= 720
    assert service.facts(market(marks_ms=wall_clock_ms())).name == "BTC"


@pytest.mark.parametrize(
    ("mode", "cause"),
    [("error", "HTTP 500"), ("hang", "no reply within 1 s"), ("nonsense", "time is missing")],
)
def test_an_outage_is_named_and_ends(server, mode, cause):
    service = asker(server.url, lifetimes=Lifetimes.uniform(0))
    service.facts(market())
    server.venue.set_outage("info", mode)
    assert cause in service.fault(market())
    server.venue.set_outage(None)
    assert service.facts(market()).name == "BTC"


def test_after_a_429_it_stops_asking_for_longer_each_time(server):
    now = [START]
    transport = HttpTransport(server.url + "/info", clock=lambda: now[0])
    server.venue.set_outage("info", "rate_limited")
    for pause_ms in (2000, 4000, 8000):
        with pytest.raises(TransportError, match=r"^HTTP 429"):
            transport({"type": "perpDexs"})
        now[0] += pause_ms - 1
        with pytest.raises(NotSent):
            transport({"type": "perpDexs"})
        now[0] += 1
    assert server.venue.request_counts() == {"perpDexs": 3}
    server.venue.set_outage(None)
    assert transport({"type": "perpDexs"})[0] is None


def test_requests_that_never_left_cost_no_weight(server):
    service = asker(server.url + "?token=secret", weight_per_minute=22)
    server.stop()
    for _ in range(20):
        assert (
            service.fault(market())
            == "cannot read Hyperliquid's clearinghouseState: cannot connect (Connection refused)"
        )


@contextmanager
def serving(head, pieces):
    """Yields the URL of a server that sends this reply, and the client port of each request."""
    ports = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.do_POST()

        def do_POST(self):
            ports.append(self.client_address[1])
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with suppress(OSError):
                self.wfile.write(f"HTTP/1.1 {head}\r\n\r\n".encode())
                for piece in pieces:
                    self.wfile.write(piece)
                    threading.Event().wait(0.05)
            self.close_connection = "999" in head

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", ports
        server.shutdown()


@pytest.mark.parametrize(
    ("head", "pieces", "cause"),
    [
        ("307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0", [], "HTTP 307"),
        ("200 OK\r\nContent-Length: 6", [b"<html>"], "not JSON"),
        ("200 OK\r\nContent-Length: 100000", [b"[" * 100_000], "not JSON"),
        ("200 OK\r\nContent-Length: 5999000", [b" " * 5_999_000], "over the limit"),
        ("200 OK\r\nContent-Length: 999", [b" "] * 999, "no reply within"),
        ("200 OK\r\nContent-Length: 999", [b"[]"], "connection failed"),
    ],
    ids=["redirect", "html", "deep", "huge", "trickle", "cut"],
)
def test_a_bad_http_reply(head, pieces, cause):
    with serving(head, pieces) as (url, ports):
        with pytest.raises(TransportError, match=cause):
            HttpTransport(url, timeout_secs=1)({})
        assert len(ports) == 1


def test_the_connection_is_kept_alive():
    with serving("200 OK\r\nContent-Length: 2", [b"[]"]) as (url, ports):
        transport = HttpTransport(url)
        assert [transport({}), transport({})] == [[], []]
        transport.close()
    assert len(set(ports)) == 1


@pytest.mark.parametrize("url", ["", "127.0.0.1:1", "ftp://127.0.0.1", "http://", "http://127.0.0.1:port"])
def test_a_bad_url(url):
    with pytest.raises(Fault, match="must look like"):
        HttpTransport(url)


@pytest.mark.parametrize("make", [HttpTransport, lambda url: JsonEndpoint(url, "the node")])
def test_plain_http_is_taken_only_on_loopback(make):
    """Nothing is sent: a pool connects on first use."""
    make("http://[::1]:1").close()
    with pytest.raises(Fault, match="must be https, or on loopback"):
        make("http://node.invalid:3001")
