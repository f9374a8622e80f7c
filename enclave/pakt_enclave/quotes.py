"""Verifies an SGX DCAP quote offline. Relying parties use it, and so do enclaves that hand over a seed.

dcap-qvl checks the signatures, revocations and TCB level. This module adds what it leaves to its caller.
Both it and X.509 are imported on first use, to keep them out of the enclave's start-up.
"""

import hashlib
import json
import struct
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

DEFAULT_ALLOWED_TCB = ("UpToDate", "SWHardeningNeeded")
# Every status that a caller may allow. `Revoked` is never accepted.
TCB_STATUSES = (
    *DEFAULT_ALLOWED_TCB,
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
)

# Of Intel's SGX root certificate, which is also built into dcap-qvl.
_INTEL_ROOT_SHA256 = bytes.fromhex("44a0196b2b99f889b8e149e95b807a350e7424964399e885a7cbb8ccfab674d3")
_PROOF_OFFSET, _AUTHENTICATION_OFFSET, _CHAIN_OFFSET = 436, 1012, 1052
# Intel's collateral has about 250.
_MAX_BRACKETS = 4000
_PCK_CHAIN_TYPE = 5
_YEAR_10000 = 253_402_300_800

_LIBRARY_CAUSES = {
    "ISV enclave report signature is invalid": "the signature over the quote's header and report is invalid",
    "Signature is invalid for qe_report": "the signature over the quoting enclave's report is invalid",
    "QE report hash mismatch": "the quoting enclave did not certify the quote's attestation key",
    "Signature is invalid for tcb_info": "the signature over the collateral's TCB info is invalid",
    "Signature is invalid for qe_identity": "the signature over the collateral's QE identity is invalid",
    "Debug mode is enabled": "the quote is from a debug enclave, whose memory its host can read",
    "Fmspc mismatch": "the collateral is for another processor family (FMSPC) than the quote",
    "No matching TCB level": "the platform is older than every TCB level in the collateral",
    "Unknown QE vendor ID": "the quote's header does not name Intel's quoting enclave",
    "CertRevoked": "a certificate behind the quote or its collateral is revoked",
    "InvalidCrlSignature": "the signature over a revocation list in the collateral is invalid",
    "UnknownRevocationStatus": "the collateral has no revocation list from the quote's certificate authority",
}


class QuoteError(Exception):
    """The quote proves nothing. The message is one line and names the cause."""


@dataclass(frozen=True)
class VerifiedQuote:
    mrenclave: bytes
    mrsigner: bytes
    isv_prod_id: int
    isv_svn: int
    report_data: bytes
    tcb_status: str
    advisories: tuple[str, ...]
    fmspc: bytes
    collateral_expires_at: int


def verify_quote(
    quote: bytes,
    collateral_json: str,
    *,
    at: int,
    root_der: bytes | None = None,
    allowed_tcb: Collection[str] = DEFAULT_ALLOWED_TCB,
    mrenclave: bytes | None = None,
    report_data: bytes | None = None,
) -> VerifiedQuote:
    """Verifies at Unix time `at`, under `root_der` or else Intel's root.

    A quote carries no date. It is fresh only if `report_data` binds a challenge that the caller chose.
    """
    if not 0 <= at < _YEAR_10000:
        raise QuoteError(f"the time of verification must be in Unix seconds, not {at}")
    verified = _authenticate(quote, collateral_json, at, root_der)
    if mrenclave is not None and verified.mrenclave != mrenclave:
        raise QuoteError(
            f"wrong measurement: the quote's MRENCLAVE is {verified.mrenclave.hex()}, not {mrenclave.hex()}"
        )
    if report_data is not None and verified.report_data != report_data:
        raise QuoteError("wrong report data: the quote is replayed, or binds another challenge or identity")
    if verified.tcb_status not in set(allowed_tcb):
        raise QuoteError(
            f"the platform's TCB status is {verified.tcb_status}, which is not allowed "
            f"(advisories: {', '.join(verified.advisories) or 'none'})"
        )
    return verified


def pck_chain(quote: bytes) -> list["Certificate"]:
    """The platform's certificate, its issuer and the root, from a well-formed quote. Verifies nothing."""
    from cryptography import x509

    if len(quote) < _CHAIN_OFFSET:
        raise QuoteError(f"the quote is truncated: it has only {len(quote)} bytes")
    if struct.unpack_from("<HHI", quote) != (3, 2, 0):
        raise QuoteError("not a version 3 SGX quote with a P-256 attestation key")
    end = _PROOF_OFFSET + struct.unpack_from("<I", quote, _PROOF_OFFSET - 4)[0]
    if len(quote) < end:
        raise QuoteError(f"the quote is truncated: it has {len(quote)} of {end} bytes")
    authentication_size, kind, chain_size = struct.unpack_from("<H32xHI", quote, _AUTHENTICATION_OFFSET)
    if authentication_size != 32 or _CHAIN_OFFSET + chain_size > end:
        raise QuoteError("the quote's length fields disagree")
    if extra := len(quote) - _CHAIN_OFFSET - chain_size:
        raise QuoteError(f"the quote has trailing bytes: {extra} after its certification data")
    if kind != _PCK_CHAIN_TYPE:
        raise QuoteError(f"the quote has no PCK certificate chain: its certification data is of type {kind}")
    try:
        chain = x509.load_pem_x509_certificates(quote[_CHAIN_OFFSET:])
    except (ValueError, x509.InvalidVersion) as error:
        raise QuoteError("the quote's PCK certificate chain is malformed") from error
    if len(chain) != 3:
        raise QuoteError(f"the quote's PCK certificate chain has {len(chain)} certificates, not 3")
    return chain


def _authenticate(quote: bytes, collateral_json: str, at: int, root_der: bytes | None) -> VerifiedQuote:
    import dcap_qvl  # type: ignore[import-untyped]

    pck, pck_ca, root = pck_chain(quote)
    _check_root(root, root_der)
    if not (_issued_by(pck, pck_ca) and _issued_by(pck_ca, root)):
        raise QuoteError("a signature in the quote's PCK certificate chain is invalid")

    try:
        fields = _load(collateral_json.removeprefix("\ufeff"))
        # Given a chain here, the library would use it and never look at the quote's.
        fields["pck_certificate_chain"] = None
        collateral = dcap_qvl.QuoteCollateralV3.from_json(json.dumps(fields))
        expires_at = _check_dates(collateral, at)
        _check_collateral_signers(collateral, root)
        pce_id = bytes.fromhex(_load(collateral.tcb_info)["pceId"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise QuoteError(f"the collateral is malformed: {_one_line(error)}") from error

    try:
        if root_der is None:
            result = dcap_qvl.verify(quote, collateral, at)
        else:
            result = dcap_qvl.verify_with_root_ca(quote, collateral, root_der, at)
    except ValueError as error:
        detail = _one_line(error).removeprefix("Verification failed: ")
        causes = (cause for marker, cause in _LIBRARY_CAUSES.items() if marker in detail)
        raise QuoteError(next(causes, f"the quote does not verify: {detail}")) from error

    platform = dcap_qvl.parse_quote(quote).pck_extension()
    if platform is None or platform.pce_id != pce_id:
        raise QuoteError("the collateral is for another PCE ID than the quote")
    mrenclave, mrsigner, product, svn, report_data = struct.unpack_from("<32s32x32s96xHH60x64s", quote, 112)
    return VerifiedQuote(
        mrenclave=mrenclave,
        mrsigner=mrsigner,
        isv_prod_id=product,
        isv_svn=svn,
        report_data=report_data,
        tcb_status=result.status,
        advisories=tuple(result.advisory_ids),
        fmspc=platform.fmspc,
        collateral_expires_at=expires_at,
    )


def _check_root(root: "Certificate", root_der: bytes | None) -> None:
    from cryptography.hazmat.primitives.hashes import SHA256

    trusted = _INTEL_ROOT_SHA256 if root_der is None else hashlib.sha256(root_der).digest()
    if root.fingerprint(SHA256()) == trusted:
        return
    if root_der is None:
        raise QuoteError("the quote does not chain to Intel's root: it is simulated or forged")
    raise QuoteError("the quote does not chain to the pinned root: it is from another authority")


def _issued_by(certificate: "Certificate", issuer: "Certificate") -> bool:
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, UnsupportedAlgorithm, ValueError, TypeError):
        return False
    return True


def _check_collateral_signers(collateral: Any, root: "Certificate") -> None:
    """The library accepts any certificate under the root, so a leaked PCK key could grade its own CPU."""
    from cryptography import x509

    for chain in (collateral.tcb_info_issuer_chain, collateral.qe_identity_issuer_chain):
        try:
            signer = x509.load_pem_x509_certificates(chain.encode())[0]
        except x509.InvalidVersion as error:
            raise ValueError(error) from error
        if not _issued_by(signer, root):
            raise QuoteError("the collateral's signer was not certified by the trusted root itself")


def _load(text: str) -> Any:
    """Some libraries raise Python's recursion limit on import, after which `json` can overflow the C stack."""
    if text.count("[") + text.count("{") > _MAX_BRACKETS:
        raise ValueError(f"it has more than {_MAX_BRACKETS} lists and objects")
    return json.loads(text)


def _check_dates(collateral: Any, at: int) -> int:
    """Returns when the first part expires. The library accepts revocation lists from the future."""
    from cryptography import x509

    periods = {}
    for name, text in (("TCB info", collateral.tcb_info), ("QE identity", collateral.qe_identity)):
        document = _load(text)
        periods[name] = [datetime.fromisoformat(document[key]) for key in ("issueDate", "nextUpdate")]
    for name, der in (("root CRL", collateral.root_ca_crl), ("PCK CRL", collateral.pck_crl)):
        try:
            crl = x509.load_der_x509_crl(der)
        except x509.InvalidVersion as error:
            raise ValueError(error) from error
        periods[name] = [crl.last_update_utc, crl.next_update_utc or crl.last_update_utc]

    now = datetime.fromtimestamp(at, UTC)
    for name, (start, end) in periods.items():
        if now < start:
            raise QuoteError(f"the collateral is not valid yet: its {name} is dated {start.isoformat()}")
        if now >= end:
            raise QuoteError(f"the collateral has expired: its {name} ran out at {end.isoformat()}")
    return int(min(end for _, end in periods.values()).timestamp())


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
