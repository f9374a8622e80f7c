"""A machine without SGX: a file stands in for the CPU's secret, and a throwaway authority for Intel."""

import os
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pakt_enclave.platform import MEASUREMENT_SIZE, PlatformError, derive_sealing_key, require_size
from pakt_enclave.platform.sources import source_measurement

if TYPE_CHECKING:
    from pakt_enclave.platform.authority import Authority

__all__ = ["AUTHORITY_FILE", "SimulatedPlatform", "authority_of", "source_measurement", "trust_root_of"]

AUTHORITY_FILE = "authority.json"
SECRET_FILE = "sealing-secret.v1"
_SECRET_SIZE = 32
_ABANDONED_AFTER_SECONDS = 10.0


class SimulatedPlatform:
    """One directory is one machine. Machines with copies of one `authority.json` trust each other."""

    environment = "simulated"

    def __init__(self, directory: Path, measurement: bytes | None = None) -> None:
        self._directory = directory
        if measurement is None:
            measurement = source_measurement()
        self.measurement = require_size("a measurement", measurement, MEASUREMENT_SIZE)

    @cached_property
    def authority(self) -> "Authority":
        return authority_of(self._directory)

    @property
    def trust_root(self) -> bytes:
        return self.authority.root_der

    def sealing_key(self) -> bytes:
        path = self._directory / SECRET_FILE
        secret = require_size(str(path), _read_or_make(path, lambda: os.urandom(_SECRET_SIZE)), _SECRET_SIZE)
        return derive_sealing_key(secret, self.environment, self.measurement)

    def quote(self, report_data: bytes) -> bytes:
        return self.authority.quote(self.measurement, report_data)

    def collateral(self) -> str:
        return self.authority.collateral()


def authority_of(directory: Path) -> "Authority":
    """The directory's quote authority, made on first use."""
    from pakt_enclave.platform.authority import Authority  # X.509 is slow to import

    path = directory / AUTHORITY_FILE
    stored = _read_or_make(path, lambda: Authority.generate().to_json().encode())
    try:
        return Authority.from_json(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise PlatformError(f"{path} is not a quote authority that this version can read") from error


def trust_root_of(directory: Path) -> bytes:
    """The DER root that a relying party pins for the simulated machine in this directory."""
    return authority_of(directory).root_der


def _read_or_make(path: Path, make: Callable[[], bytes]) -> bytes:
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _make_once(path, make())
        return path.read_bytes()
    except OSError as error:
        raise PlatformError(f"cannot use {path}: {error.strerror}") from error


def _make_once(path: Path, content: bytes) -> None:
    """Never replace a rival process's file. Gramine has no flock or link, so the temporary is the lock."""
    temporary = path.with_name(f".{path.name}.new")
    waiting_since = time.monotonic()
    while not path.exists():
        try:
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            time.sleep(0.01)
            if time.monotonic() - waiting_since > _ABANDONED_AFTER_SECONDS:
                temporary.unlink(missing_ok=True)
                waiting_since = time.monotonic()
            continue
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
        except OSError:
            temporary.unlink()
            raise
        if path.exists():
            temporary.unlink()
        else:
            temporary.rename(path)
