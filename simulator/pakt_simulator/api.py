"""A sandbox's `pakt api`, and the certificate that it serves TLS with."""

import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509

from pakt_enclave.platform.pki import Signer
from pakt_proto.files import write_secret
from pakt_simulator.party import Party

_NAMES = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]


class Api(NamedTuple):
    party: Party
    # With TLS: the PEM file that a client trusts.
    ca: Path | None

    @property
    def url(self) -> str:
        return str(self.party.ready["url"])

    def summary(self) -> dict[str, str]:
        return {"api_url": self.url, **({"api_ca": str(self.ca)} if self.ca else {})}


def loopback_certificate(directory: Path) -> tuple[Path, Path]:
    """The certificate and its key, made on first use. It signs itself, and can vouch for nothing else."""
    certificate, key = directory / "api.pem", directory / "api.key"
    if not certificate.exists():
        signer = Signer.issue("Pakt sandbox", issuer=None, extension=x509.SubjectAlternativeName(_NAMES))
        write_secret(key, signer.to_pem().encode(), replace=True)
        certificate.write_text(signer.certificate_pem)
    return certificate, key
