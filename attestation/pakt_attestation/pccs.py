"""Fetches a quote's collateral from a PCCS (Intel's Provisioning Certificate Caching Service, API v4).

The service is not trusted: `verify_quote` checks everything that it returns. dcap-qvl has a client too, but
it has a fixed three-minute time-out and follows a URL found in the server's own answer.
"""

import json
import time
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import unquote

import dcap_qvl  # type: ignore[import-untyped]

from pakt_enclave.quotes import QuoteError, pck_chain
from pakt_proto.faults import Fault
from pakt_proto.nesting import load_json
from pakt_venues.http import HttpClient, Reply, TransportError

_API_PATH = "/sgx/certification/v4"


class PccsError(Exception):
    """The PCCS gave no usable collateral. That says nothing about the quote."""


def fetch_collateral(pccs_url: str, quote: bytes, *, timeout: float = 20.0) -> str:
    """Collateral JSON for `verify_quote`. Raises `QuoteError` for a malformed quote, before any request."""
    pck_chain(quote)
    try:
        parsed = dcap_qvl.parse_quote(quote)
        fmspc, ca = parsed.fmspc(), parsed.ca()
    except ValueError as error:
        raise QuoteError("the quote's PCK certificate does not describe an SGX platform") from error

    try:
        http = HttpClient(pccs_url, "the PCCS", timeout, signed=True)
    except Fault as fault:
        raise PccsError(fault.message) from None
    with closing(http):
        started = time.monotonic()
        pck_crl = _get(http, f"pckcrl?ca={ca}&encoding=der", started)
        tcb = _get(http, f"tcb?fmspc={fmspc}&update=standard", started)
        qe = _get(http, "qe/identity?update=standard", started)
        root_crl = _get(http, "rootcacrl", started)
    tcb_info, tcb_signature = tcb.signed_document("tcbInfo")
    qe_identity, qe_signature = qe.signed_document("enclaveIdentity")
    return json.dumps(
        {
            "pck_crl_issuer_chain": pck_crl.chain("SGX-PCK-CRL-Issuer-Chain"),
            "root_ca_crl": root_crl.hexadecimal(),
            "pck_crl": pck_crl.reply.body.hex(),
            "tcb_info_issuer_chain": tcb.chain("TCB-Info-Issuer-Chain", "SGX-TCB-Info-Issuer-Chain"),
            "tcb_info": tcb_info,
            "tcb_info_signature": tcb_signature,
            "qe_identity_issuer_chain": qe.chain("SGX-Enclave-Identity-Issuer-Chain"),
            "qe_identity": qe_identity,
            "qe_identity_signature": qe_signature,
        }
    )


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
        raise PccsError(f"cannot read {resource} from the PCCS at {http.url}: {error}") from None
    if reply.status != 200:
        raise PccsError(f"the PCCS at {http.url} answered {resource} with HTTP {reply.status}")
    return _Answer(resource, reply)
