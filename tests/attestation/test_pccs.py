import asyncio
import json
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote as escape

import dcap_qvl
import pytest

from pakt_attestation.pccs import PccsError, fetch_collateral
from pakt_enclave.platform.authority import Authority
from pakt_enclave.quotes import QuoteError, verify_quote
from pakt_proto.faults import Fault
from tests.operations import operations_kit

AUTHORITY = Authority.generate()
QUOTE = AUTHORITY.quote(bytes(32), bytes(64))
COLLATERAL = json.loads(AUTHORITY.collateral())
API = "/sgx/certification/v4/"
TCB = f"tcb?fmspc={dcap_qvl.parse_quote(QUOTE).fmspc()}&update=standard"


def signed(key, field, header):
    body = f'{{"{key}":{COLLATERAL[field]},"signature":"{COLLATERAL[f"{field}_signature"]}"}}'
    return 200, {header: escape(COLLATERAL[f"{field}_issuer_chain"])}, body.encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.answers[self.path.removeprefix(API)]
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(key_pair=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"{'https' if key_pair else 'http'}://127.0.0.1:{server.server_port}"
        if key_pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*key_pair)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.answers = {
            "pckcrl?ca=processor&encoding=der": (
                200,
                {"SGX-PCK-CRL-Issuer-Chain": escape(COLLATERAL["pck_crl_issuer_chain"])},
                bytes.fromhex(COLLATERAL["pck_crl"]),
            ),
            TCB: signed("tcbInfo", "tcb_info", "TCB-Info-Issuer-Chain"),
            "qe/identity?update=standard": signed(
                "enclaveIdentity", "qe_identity", "SGX-Enclave-Identity-Issuer-Chain"
            ),
            "rootcacrl": (200, {}, COLLATERAL["root_ca_crl"].encode()),
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def pccs(monkeypatch):
    with serving() as server:
        monkeypatch.setattr("pakt_attestation.pccs._INTEL_ROOT_CRL_URL", f"{server.url}/root.der")
        server.answers["/root.der"] = 200, {}, bytes.fromhex(COLLATERAL["root_ca_crl"])
        yield server


@pytest.fixture
def private_pccs(tmp_path):
    """Its certificate is made as Intel's installer makes one: it signs itself, and names no host."""
    for command in (
        "req -new -newkey rsa:2048 -nodes -keyout private.pem -out csr.pem -subj /O=PCCS",
        "x509 -req -days 365 -in csr.pem -signkey private.pem -out file.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    with serving((tmp_path / "file.crt", tmp_path / "private.pem")) as server:
        server.certificate = tmp_path / "file.crt"
        yield server


@pytest.mark.parametrize("suffix", ["", "/", API])
def test_fetched_collateral_verifies_the_quote(pccs, suffix):
    collateral = fetch_collateral(pccs.url + suffix, QUOTE)
    assert json.loads(collateral) == COLLATERAL
    verified = verify_quote(QUOTE, collateral, at=1_800_000_000, root_der=AUTHORITY.root_der)
    assert verified.tcb_status == "UpToDate"


def test_the_librarys_own_client_reads_the_same_from_this_mock(pccs, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    async def fetch():
        return await dcap_qvl.get_collateral(pccs.url, QUOTE)

    theirs = json.loads(asyncio.run(fetch()).to_json())
    assert {field: theirs[field] for field in COLLATERAL} == COLLATERAL


@pytest.mark.parametrize(
    ("resource", "change", "cause"),
    [
        (TCB, {0: 404}, "HTTP 404"),
        (TCB, {0: 302, 1: {"Location": "/elsewhere"}}, "HTTP 302"),
        (TCB, {1: {}}, "no TCB-Info-Issuer-Chain header"),
        (TCB, {2: b"<html>"}, "not a signed tcbInfo"),
        (TCB, {2: bytes(5 << 20)}, "over the limit"),
        ("rootcacrl", {2: b"\xff"}, "not hexadecimal"),
    ],
)
def test_a_bad_answer_is_named(pccs, resource, change, cause):
    pccs.answers[resource] = [change.get(index, part) for index, part in enumerate(pccs.answers[resource])]
    with pytest.raises(PccsError, match=cause):
        fetch_collateral(pccs.url, QUOTE)


def test_a_closed_port_and_a_silent_server_are_named():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(PccsError, match=r"cannot connect.*refused"):
            fetch_collateral(url, QUOTE)
        listener.listen()
        with pytest.raises(PccsError, match=r"no reply within 0\.1 s"):
            fetch_collateral(url, QUOTE, timeout=0.1)


def test_bad_arguments_are_named(pccs):
    with pytest.raises(PccsError, match="must look like https://"):
        fetch_collateral("", QUOTE)
    with pytest.raises(QuoteError, match="truncated"):
        fetch_collateral(pccs.url, b"short")


def test_without_rootcacrl_the_list_comes_from_where_intel_publishes_it(pccs):
    pccs.answers["rootcacrl"] = 404, {}, b""
    assert json.loads(fetch_collateral(pccs.url, QUOTE)) == COLLATERAL
    pccs.answers["/root.der"] = 503, {}, b""
    with pytest.raises(PccsError, match=r"no rootcacrl, and .*root\.der cannot be read: HTTP 503"):
        fetch_collateral(pccs.url, QUOTE)


def test_intels_own_service_is_not_asked_for_rootcacrl(pccs, monkeypatch):
    monkeypatch.setattr("pakt_attestation.pccs._INTEL_SERVICE_HOST", "127.0.0.1")
    pccs.answers["rootcacrl"] = 401, {}, b""
    assert json.loads(fetch_collateral(pccs.url, QUOTE)) == COLLATERAL


def test_a_private_certificate_is_trusted_only_when_named(private_pccs, tmp_path):
    url, certificate = private_pccs.url, private_pccs.certificate
    assert json.loads(fetch_collateral(url, QUOTE, pccs_ca=certificate)) == COLLATERAL
    for other in (None, operations_kit.Authority(tmp_path).path):
        with pytest.raises(PccsError, match=r"certificate is not trusted .* pccs_ca"):
            fetch_collateral(url, QUOTE, pccs_ca=other)
    with pytest.raises(PccsError, match="its URL must be https"):
        fetch_collateral(url.replace("https", "http"), QUOTE, pccs_ca=certificate)
    for name, cause in (("csr.pem", "holds no PEM certificate"), ("absent.pem", "No such file")):
        with pytest.raises(Fault, match=cause):
            fetch_collateral(url, QUOTE, pccs_ca=tmp_path / name)


def test_either_a_private_authority_or_the_certificate_that_it_issued_will_do(tmp_path):
    authority = operations_kit.Authority(tmp_path)
    key_pair = authority.issue("pccs")
    with serving(key_pair) as server:
        for trusted in (authority.path, key_pair[0]):
            assert json.loads(fetch_collateral(server.url, QUOTE, pccs_ca=trusted)) == COLLATERAL
