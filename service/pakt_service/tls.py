"""Reading PEM files, so that a wrong one is named here rather than in a failed handshake."""

import ssl
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization

from pakt_proto.faults import invalid
from pakt_proto.rpc.addresses import is_loopback

_PEM = serialization.Encoding.PEM


def read_certificates(path: Path) -> bytes:
    try:
        return b"".join(
            each.public_bytes(_PEM) for each in x509.load_pem_x509_certificates(path.read_bytes())
        )
    except ValueError:
        raise invalid(f"{path} holds no PEM certificate") from None


def read_key_pair(key_file: Path, certificate_file: Path) -> tuple[bytes, bytes]:
    """The key and its chain."""
    chain = read_certificates(certificate_file)
    try:
        key = serialization.load_pem_private_key(key_file.read_bytes(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise invalid(f"{key_file} holds no unencrypted PEM private key") from None
    if key.public_key() != x509.load_pem_x509_certificate(chain).public_key():
        raise invalid(f"{key_file} is not the key of {certificate_file}")
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()), chain


def fingerprint(pem: bytes) -> bytes:
    """SHA-256 of the first certificate."""
    return x509.load_pem_x509_certificate(pem).fingerprint(hashes.SHA256())


def https_context(listen: str, certificate_file: Path | None, key_file: Path | None) -> ssl.SSLContext | None:
    """For an HTTP server. None is plaintext, which only loopback may have."""
    if certificate_file is None and key_file is None:
        if not is_loopback(listen):
            raise invalid(f"cannot listen on {listen}: beyond loopback it takes a TLS certificate and key")
        return None
    if certificate_file is None or key_file is None:
        raise invalid("the TLS certificate and key go together")
    read_key_pair(key_file, certificate_file)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate_file, key_file)
    return context
