"""P-256 certificates and revocation lists in the shape of Intel's, for the simulated authority."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)

# Fixed dates, because the enclave reads no clock.
VALID_FROM = 1_577_836_800  # 2020
VALID_UNTIL = 4_102_444_800  # 2100

_SGX_OID = x509.ObjectIdentifier("1.2.840.113741.1.13.1")
_SGX_OID_DER = bytes.fromhex("2a864886f84d010d01")
_INTEGER, _OCTETS, _OID, _ENUMERATED, _SEQUENCE = 0x02, 0x04, 0x06, 0x0A, 0x30


@dataclass(frozen=True)
class Signer:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def issue(
        cls,
        name: str,
        *,
        issuer: "Signer | None",
        is_ca: bool = False,
        extension: x509.ExtensionType | None = None,
    ) -> Self:
        """A fresh key and its certificate, self-signed when there is no issuer."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        builder = x509.CertificateBuilder(
            issuer_name=issuer.certificate.subject if issuer else subject,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime.fromtimestamp(VALID_FROM, UTC),
            not_valid_after=datetime.fromtimestamp(VALID_UNTIL, UTC),
        ).add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        if extension is not None:
            builder = builder.add_extension(extension, critical=False)
        return cls(key, builder.sign(issuer.key if issuer else key, SHA256()))

    @classmethod
    def from_pem(cls, pem: str) -> Self:
        text = bytes(pem, "ascii")
        key = load_pem_private_key(text, password=None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("not an elliptic curve key")
        return cls(key, x509.load_pem_x509_certificate(text))

    def to_pem(self) -> str:
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return key.decode() + self.certificate_pem

    @property
    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(Encoding.PEM).decode()

    @property
    def public_point(self) -> bytes:
        """x ‖ y."""
        return self.key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)[1:]

    def sign(self, message: bytes) -> bytes:
        """r ‖ s."""
        r, s = decode_dss_signature(self.key.sign(message, ec.ECDSA(SHA256())))
        return r.to_bytes(32) + s.to_bytes(32)

    def empty_crl(self, valid_from: int, valid_until: int) -> bytes:
        builder = x509.CertificateRevocationListBuilder(
            issuer_name=self.certificate.subject,
            last_update=datetime.fromtimestamp(valid_from, UTC),
            next_update=datetime.fromtimestamp(valid_until, UTC),
        ).add_extension(x509.CRLNumber(1), critical=False)
        return builder.sign(self.key, SHA256()).public_bytes(Encoding.DER)


def pck_extension(*, fmspc: bytes, pce_id: bytes, svn: int) -> x509.ExtensionType:
    """Intel's description of a platform whose 16 components and PCE all have this version (below 128)."""
    tcb = [_field((2, index), _INTEGER, bytes([svn])) for index in range(1, 18)]
    tcb.append(_field((2, 18), _OCTETS, bytes([svn]) * 16))
    fields = (
        _field((1,), _OCTETS, os.urandom(16)),  # PPID
        _field((2,), _SEQUENCE, b"".join(tcb)),
        _field((3,), _OCTETS, pce_id),
        _field((4,), _OCTETS, fmspc),
        _field((5,), _ENUMERATED, b"\0"),  # standard SGX
    )
    return x509.UnrecognizedExtension(_SGX_OID, _der(_SEQUENCE, b"".join(fields)))


def _field(arcs: tuple[int, ...], tag: int, value: bytes) -> bytes:
    return _der(_SEQUENCE, _der(_OID, _SGX_OID_DER + bytes(arcs)) + _der(tag, value))


def _der(tag: int, value: bytes) -> bytes:
    if len(value) < 0x80:
        return bytes([tag, len(value)]) + value
    length = len(value).to_bytes((len(value).bit_length() + 7) // 8)
    return bytes([tag, 0x80 | len(length)]) + length + value
