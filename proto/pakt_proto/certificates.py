"""Who may sign evidence: the key that a Pakt names, or a short-lived key that it has certified."""

from functools import lru_cache
from typing import NamedTuple

from coincurve import PublicKey

from pakt_proto import domains
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import MAX_CERTIFICATE_LIFE_MS, NEVER
from pakt_proto.signing import is_signed, open_statement, parse_public_key
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Certificate, Evidence
from pakt_proto.wire import decode

_MAX_CERTIFICATE_BYTES = 256


class EvidenceSigner(NamedTuple):
    key: PublicKey
    # When it may be believed.
    valid_ms: range


@lru_cache(maxsize=256)
def evidence_signer(named_key: bytes, certificate: bytes) -> EvidenceSigner:
    """The named key itself, if the certificate is empty."""
    named = parse_public_key(named_key, "the attestor's key")
    return _certified(named, certificate) if certificate else EvidenceSigner(named, range(NEVER))


def _certified(named: PublicKey, certificate: bytes) -> EvidenceSigner:
    if len(certificate) > _MAX_CERTIFICATE_BYTES:
        raise Fault(Code.VERIFICATION_FAILED, f"a certificate is at most {_MAX_CERTIFICATE_BYTES} bytes")
    stated = open_statement(Certificate, named, domains.CERTIFICATE, decode(Signed, certificate))
    if stated.not_after_ms - stated.not_before_ms > MAX_CERTIFICATE_LIFE_MS:
        days = MAX_CERTIFICATE_LIFE_MS // 86_400_000
        raise Fault(Code.VERIFICATION_FAILED, f"a certificate may last at most {days} days")
    key = parse_public_key(stated.signing_key, "the certificate's signing_key")
    return EvidenceSigner(key, range(stated.not_before_ms, stated.not_after_ms))


def open_evidence(named_key: bytes, encoded: bytes) -> tuple[Evidence, range]:
    """The evidence, and when its signer may be believed. The caller checks that at each use."""
    try:
        signed = decode(Signed, encoded)
        evidence = decode(Evidence, signed.payload)
    except Fault:
        raise Fault(Code.VERIFICATION_FAILED, "evidence is malformed") from None
    signer = evidence_signer(named_key, evidence.certificate)
    if not is_signed(signer.key, domains.EVIDENCE, signed.payload, signed.signature):
        raise Fault(Code.VERIFICATION_FAILED, f"evidence is not signed by the Pakt's key 0x{named_key.hex()}")
    return evidence, signer.valid_ms
