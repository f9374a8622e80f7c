"""Where a service listens and whom it admits. Beyond loopback, that takes both TLS and credentials."""

from dataclasses import dataclass
from pathlib import Path

from pakt_proto.faults import invalid
from pakt_proto.rpc.addresses import is_loopback


@dataclass(frozen=True)
class Listening:
    listen: str = "127.0.0.1:0"
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    access_file: Path | None = None
    # A second port, because gRPC cannot ask for a certificate without insisting on one.
    mtls_listen: str | None = None
    client_ca: Path | None = None
    metrics_listen: str | None = None
    metrics_client_ca: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise invalid("tls_certificate and tls_key go together")
        if bool(self.mtls_listen) != bool(self.client_ca):
            raise invalid("mtls_listen and client_ca go together")
        protected = self.tls_key and self.access_file
        if not is_loopback(self.listen) and not protected:
            raise invalid(
                f"cannot listen on {self.listen}: beyond loopback it takes tls_certificate, tls_key and access_file"
            )
        if self.mtls_listen and not protected:
            raise invalid("mtls_listen needs tls_certificate, tls_key and access_file")
        if self.metrics_client_ca and not self.tls_key:
            raise invalid("metrics_client_ca needs tls_certificate and tls_key")
        if self.metrics_listen and not is_loopback(self.metrics_listen) and not self.metrics_client_ca:
            raise invalid(
                f"cannot serve metrics on {self.metrics_listen}: beyond loopback it takes TLS and metrics_client_ca"
            )
