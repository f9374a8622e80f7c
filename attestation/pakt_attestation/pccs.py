"""Fetches a quote's collateral from a PCCS (Intel's Provisioning Certificate Caching Service, API v4).

The service is not trusted: `verify_quote` checks everything that it returns. dcap-qvl has a client too, but
it has a fixed three-minute time-out and follows a URL found in the server's own answer.
"""

import json
import time
from dataclasses import dataclass
from urllib.parse import unquote

import dcap_qvl  # type: ignore[import-untyped]
import urllib3

from pakt_enclave.quotes import QuoteError, pck_chain
from pakt_proto.nesting import load_json

_API_PATH = "/sgx/certification/v4"
_MAX_ANSWER_BYTES = 4 << 20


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

    with urllib3.PoolManager(retries=False) as pool:
        pccs = _Pccs(pccs_url, pool, timeout)
        pck_crl = pccs.get(f"pckcrl?ca={ca}&encoding=der")
        tcb = pccs.get(f"tcb?fmspc={fmspc}&update=standard")
        qe = pccs.get("qe/identity?update=standard")
        root_crl = pccs.get("rootcacrl")
    tcb_info, tcb_signature = tcb.signed_document("tcbInfo")
    qe_identity, qe_signature = qe.signed_document("enclaveIdentity")
    return json.dumps(
        {
            "pck_crl_issuer_chain": pck_crl.chain("SGX-PCK-CRL-Issuer-Chain"),
            "root_ca_crl": root_crl.hexadecimal(),
            "pck_crl": pck_crl.body.hex(),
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
    headers: urllib3.HTTPHeaderDict
    body: bytes

    def chain(self, *header_names: str) -> str:
        for name in header_names:
            if name in self.headers:
                return unquote(self.headers[name])
        raise PccsError(f"the PCCS's answer to {self.resource} has no {header_names[0]} header")

    def signed_document(self, key: str) -> tuple[str, str]:
        """Intel signs the inner object as compact JSON, with its keys in the order sent."""
        try:
            outer = load_json(self.body)
            document = json.dumps(outer[key], separators=(",", ":"), ensure_ascii=False)
            return document, bytes.fromhex(outer["signature"]).hex()
        except (ValueError, KeyError, TypeError) as error:
            raise PccsError(f"the PCCS's answer to {self.resource} is not a signed {key}") from error

    def hexadecimal(self) -> str:
        try:
            return bytes.fromhex(self.body.decode()).hex()
        except ValueError as error:
            raise PccsError(f"the PCCS's answer to {self.resource} is not hexadecimal") from error


class _Pccs:
    def __init__(self, url: str, pool: urllib3.PoolManager, timeout: float) -> None:
        if not url.startswith(("https://", "http://")):
            raise PccsError(f"the PCCS URL must start with https:// or http://, not {url!r}")
        self._url = url.rstrip("/").removesuffix(_API_PATH)
        self._pool = pool
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def get(self, resource: str) -> _Answer:
        url = f"{self._url}{_API_PATH}/{resource}"
        try:
            with self._pool.request("GET", url, timeout=self._time_left(), preload_content=False) as response:
                if response.status != 200:
                    raise PccsError(
                        f"the PCCS at {self._url} answered {resource} with HTTP {response.status}"
                    )
                body = bytearray()
                while chunk := response.read1(1 << 16):
                    body += chunk
                    self._time_left()
                    if len(body) > _MAX_ANSWER_BYTES:
                        raise PccsError(f"the PCCS's answer to {resource} is too large")
                return _Answer(resource, response.headers, bytes(body))
        except urllib3.exceptions.NewConnectionError as error:  # urllib3 counts this as a time-out
            raise PccsError(f"cannot reach the PCCS at {self._url}: {error.__cause__}") from error
        except (urllib3.exceptions.TimeoutError, TimeoutError) as error:
            raise PccsError(f"the PCCS at {self._url} did not answer within {self._timeout:g} s") from error
        except urllib3.exceptions.HTTPError as error:
            raise PccsError(f"cannot use the PCCS at {self._url}: {error}") from error

    def _time_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left
