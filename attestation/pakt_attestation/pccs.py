"""Fetches a quote's collateral from a PCCS (a cache of Intel's, API v4), or from Intel's own service.

The service is not trusted: `verify_quote` checks everything that it returns. dcap-qvl has a client too, but
it has a fixed three-minute time-out and follows a URL found in the server's own answer.
"""

import json
import ssl
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import dcap_qvl  # type: ignore[import-untyped]

from pakt_enclave.quotes import QuoteError, pck_chain
from pakt_proto.faults import Fault, invalid
from pakt_proto.nesting import load_json
from pakt_venues.http import HttpClient, Reply, TransportError, Untrusted

_API_PATH = "/sgx/certification/v4"
_INTEL_SERVICE_HOST = "api.trustedservices.intel.com"
# The distribution point that Intel's root certificate names.
_INTEL_ROOT_CRL_URL = "https://certificates.trustedservices.intel.com/IntelSGXRootCA.der"


class PccsError(Exception):
    """The PCCS gave no usable collateral. That says nothing about the quote."""


class _Missing(PccsError):
    """HTTP 404."""


def fetch_collateral(
    pccs_url: str, quote: bytes, *, pccs_ca: str | Path | None = None, timeout: float = 20.0
) -> str:
    """Collateral JSON for `verify_quote`. Raises `QuoteError` for a malformed quote, before any request.

    `pccs_ca` is a PEM file, trusted in place of the public authorities: the PCCS's certificate, or its issuer's.
    """
    pck_chain(quote)
    try:
        parsed = dcap_qvl.parse_quote(quote)
        fmspc, ca = parsed.fmspc(), parsed.ca()
    except ValueError as error:
        raise QuoteError("the quote's PCK certificate does not describe an SGX platform") from error

    tls = _trusting(pccs_ca) if pccs_ca else None
    try:
        http = HttpClient(pccs_url, "the PCCS", timeout, signed=True, tls=tls)
    except Fault as fault:
        raise PccsError(fault.message) from None
    with closing(http):
        started = time.monotonic()
        pck_crl = _get(http, f"pckcrl?ca={ca}&encoding=der", started)
        tcb = _get(http, f"tcb?fmspc={fmspc}&update=standard", started)
        qe = _get(http, "qe/identity?update=standard", started)
        root_crl = _cached_root_crl(http, started) or _intels_root_crl(started, timeout)
    tcb_info, tcb_signature = tcb.signed_document("tcbInfo")
    qe_identity, qe_signature = qe.signed_document("enclaveIdentity")
    return json.dumps(
        {
            "pck_crl_issuer_chain": pck_crl.chain("SGX-PCK-CRL-Issuer-Chain"),
            "root_ca_crl": root_crl,
            "pck_crl": pck_crl.reply.body.hex(),
            "tcb_info_issuer_chain": tcb.chain("TCB-Info-Issuer-Chain", "SGX-TCB-Info-Issuer-Chain"),
            "tcb_info": tcb_info,
            "tcb_info_signature": tcb_signature,
            "qe_identity_issuer_chain": qe.chain("SGX-Enclave-Identity-Issuer-Chain"),
            "qe_identity": qe_identity,
            "qe_identity_signature": qe_signature,
        }
    )


def _trusting(pccs_ca: str | Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # The certificate that Intel's installer makes names no host.
    context.check_hostname = False
    # The file may hold the server's own certificate without its issuer's.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(pccs_ca)
    except ssl.SSLError:
        raise invalid(f"{pccs_ca} holds no PEM certificate") from None
    except OSError as error:
        raise invalid(f"cannot read {pccs_ca}: {error.strerror}") from None
    return context


def _cached_root_crl(http: HttpClient, started: float) -> str | None:
    """Only a cache serves the root's revocation list. Intel's own service has no such resource."""
    if http.url.host == _INTEL_SERVICE_HOST:
        return None
    try:
        return _get(http, "rootcacrl", started).hexadecimal()
    except _Missing:
        return None


def _intels_root_crl(started: float, timeout: float) -> str:
    problem = f"the PCCS has no rootcacrl, and {_INTEL_ROOT_CRL_URL} cannot be read"
    with closing(HttpClient(_INTEL_ROOT_CRL_URL, "Intel", timeout, signed=True)) as http:
        try:
            reply = http.request("GET", http.url.request_uri, since=started)
        except TransportError as error:
            raise PccsError(f"{problem}: {error}") from None
    if reply.status != 200:
        raise PccsError(f"{problem}: HTTP {reply.status}")
    return reply.body.hex()


@dataclass(frozen=True)
class _Answer:
    resource: str
    reply: Reply

    def chain(self, *header_names: str) -> str:
        for name in header_names:
            if name in self.reply.headers:
                return unquote(self.reply.headers[name])
        raise PccsError(f"the PCCS's answer to {self.resource} has no {header_names[0]} header")

    def signed_document(self, key: str) -> tuple[str, str]:
        """Intel signs the inner object as compact JSON, with its keys in the order sent."""
        try:
            outer = load_json(self.reply.body)
            document = json.dumps(outer[key], separators=(",", ":"), ensure_ascii=False)
            return document, bytes.fromhex(outer["signature"]).hex()
        except (ValueError, KeyError, TypeError) as error:
            raise PccsError(f"the PCCS's answer to {self.resource} is not a signed {key}") from error

    def hexadecimal(self) -> str:
        try:
            return bytes.fromhex(self.reply.body.decode()).hex()
        except ValueError as error:
            raise PccsError(f"the PCCS's answer to {self.resource} is not hexadecimal") from error


def _get(http: HttpClient, resource: str, started: float) -> _Answer:
    base = (http.url.path or "").rstrip("/").removesuffix(_API_PATH)
    try:
        reply = http.request("GET", f"{base}{_API_PATH}/{resource}", since=started)
    except TransportError as error:
        advice = "; name its PEM file in pccs_ca or --pccs-ca" if isinstance(error, Untrusted) else ""
        raise PccsError(f"cannot read {resource} from the PCCS at {http.url}: {error}{advice}") from None
    if reply.status != 200:
        kind = _Missing if reply.status == 404 else PccsError
        raise kind(f"the PCCS at {http.url} answered {resource} with HTTP {reply.status}")
    return _Answer(resource, reply)
