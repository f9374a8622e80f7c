"""Real SGX, through Gramine's /dev/attestation."""

import threading
from pathlib import Path

from pakt_enclave.platform import (
    MEASUREMENT_SIZE,
    REPORT_DATA_SIZE,
    PlatformError,
    derive_sealing_key,
    require_size,
)

_TARGET_INFO_SIZE = 512
_HARDWARE_KEY_SIZE = 16
_DEBUG_FLAG = 0x02

# Gramine keeps one report data buffer for the whole enclave.
_report_data_lock = threading.Lock()


class SgxPlatform:
    environment = "sgx"
    trust_root: bytes | None = None

    def __init__(self, device: Path = Path("/dev/attestation")) -> None:
        self._device = device
        # A production manifest also starts under gramine-direct, with no protection at all.
        if not (device / "attestation_type").exists():
            raise PlatformError("this build runs only under gramine-sgx with DCAP attestation: found no SGX")
        kind = self._read("attestation_type")
        if kind != b"dcap":
            raise PlatformError(f"this build needs DCAP attestation, not {kind.decode(errors='replace')!r}")
        # TARGETINFO starts with MRENCLAVE, followed by the attributes.
        identity = require_size("my_target_info", self._read("my_target_info"), _TARGET_INFO_SIZE)
        if identity[MEASUREMENT_SIZE] & _DEBUG_FLAG:
            raise PlatformError("this build refuses to run as a debug enclave, whose memory the host reads")
        self.measurement = identity[:MEASUREMENT_SIZE]

    def sealing_key(self) -> bytes:
        # Not the MRSIGNER key: whoever signs the build could then write an enclave that unseals everything.
        secret = require_size("the SGX sealing key", self._read("keys/_sgx_mrenclave"), _HARDWARE_KEY_SIZE)
        return derive_sealing_key(secret, self.environment, self.measurement)

    def quote(self, report_data: bytes) -> bytes:
        require_size("report data", report_data, REPORT_DATA_SIZE)  # Gramine would pad or cut it
        try:
            with _report_data_lock:
                (self._device / "user_report_data").write_bytes(report_data)
                return (self._device / "quote").read_bytes()
        except OSError as error:
            raise PlatformError(
                f"SGX gave no quote ({error.strerror}): check the AESM service and the DCAP quote provider"
            ) from error

    def collateral(self) -> str:
        return ""

    def _read(self, name: str) -> bytes:
        try:
            return (self._device / name).read_bytes()
        except OSError as error:
            raise PlatformError(f"cannot read {self._device / name}: {error.strerror}") from error
