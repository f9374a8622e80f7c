"""What the enclave needs from the machine under it: an identity, a sealing key and quotes."""

from typing import Protocol

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

MEASUREMENT_SIZE = 32
REPORT_DATA_SIZE = 64


class PlatformError(Exception):
    """The machine cannot give the enclave what it asked for."""


class Platform(Protocol):
    @property
    def environment(self) -> str:
        """`sgx` or `simulated`."""

    @property
    def measurement(self) -> bytes:
        """This enclave's MRENCLAVE."""

    @property
    def trust_root(self) -> bytes | None:
        """The DER certificate that a peer's quote must chain to. None is Intel's."""

    def sealing_key(self) -> bytes:
        """32 bytes known only to this measurement on this machine."""

    def quote(self, report_data: bytes) -> bytes:
        """A version 3 DCAP quote over exactly 64 bytes."""

    def collateral(self) -> str:
        """JSON collateral for this machine's quotes. Empty on SGX, where a PCCS serves it."""


def derive_sealing_key(secret: bytes, environment: str, measurement: bytes) -> bytes:
    label = b"pakt/v1/sealing-key/" + environment.encode() + b"/"
    return HKDF(SHA256(), length=32, salt=None, info=label + measurement).derive(secret)


def require_size(name: str, value: bytes, size: int) -> bytes:
    if len(value) != size:
        raise PlatformError(f"{name} must be {size} bytes, not {len(value)}")
    return value
