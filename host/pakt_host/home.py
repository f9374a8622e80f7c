"""A host's directory: the sealed seed, and how to start the enclave that can open it."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pakt_host import gramine
from pakt_host.gramine import Launch
from pakt_host.supervisor import EnclaveProcess
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret
from pakt_proto.nesting import load_json
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, OpenedDeployment
from pakt_proto.v1.lifecycle_pb2 import MadeOffer

_VERSION = 1


@dataclass(frozen=True)
class Home:
    directory: Path
    # The output of `make enclave`. Without one the enclave is simulated.
    build: Path | None = None
    # Runs the simulated enclave under gramine-direct.
    gramine: bool = False

    @property
    def seed_file(self) -> Path:
        return self.directory / "sealed-seed.json"

    @property
    def offer_file(self) -> Path:
        """The sealed one-time key of an offer that awaits its grant."""
        return self.directory / "sealed-offer.json"

    @property
    def marks_file(self) -> Path:
        return self.directory / "witness.marks"

    @property
    def platform_directory(self) -> Path:
        """Stands in for the CPU of a simulated machine."""
        return self.directory / "simulated-platform"

    def launch(self, simulated_measurement: bytes | None = None) -> Launch:
        try:
            if self.build:
                return gramine.production_launch(self.build)
            # One at a time, because `parents` ignores the mode.
            for directory in (self.directory, self.platform_directory):
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.gramine:
                return gramine.simulated_launch(self.platform_directory, simulated_measurement)
        except gramine.GramineError as error:
            raise Fault(Code.EXECUTION_NOT_INTEGRATED, str(error)) from None
        argv = [
            sys.executable,
            "-P",
            "-m",
            "pakt_enclave.entry_simulated",
            str(self.platform_directory.resolve()),
        ]
        return Launch(argv + ([simulated_measurement.hex()] if simulated_measurement else []), Path.cwd())

    def create(
        self, config: DeploymentConfig, simulated_measurement: bytes | None = None
    ) -> OpenedDeployment:
        self.require_empty()
        with closing(EnclaveProcess(self.launch(simulated_measurement))) as enclave:
            opened = enclave.call(EnclaveRequest(create_deployment=config)).opened
        self.keep(opened)
        return opened

    @contextmanager
    def opened(self) -> Iterator[tuple[EnclaveProcess, OpenedDeployment]]:
        """An enclave of the caller's own. It keeps no state, so a host may be serving the same directory."""
        launch, sealed_seed = self.load()
        with closing(EnclaveProcess(launch)) as enclave:
            yield enclave, enclave.call(EnclaveRequest(open_deployment=sealed_seed)).opened

    def require_empty(self) -> None:
        if os.path.lexists(self.seed_file):
            raise invalid(f"{self.directory} already holds a deployment, which is never overwritten")

    def keep(self, opened: OpenedDeployment) -> None:
        try:
            self._write(self.seed_file, opened.measurement, "sealed_seed", opened.sealed_seed, replace=False)
        except FileExistsError:
            self.require_empty()
            raise
        self.offer_file.unlink(missing_ok=True)

    def keep_offer(self, made: MadeOffer) -> None:
        self._write(self.offer_file, made.measurement, "sealed_secret", made.sealed_secret, replace=True)

    def load(self) -> tuple[Launch, bytes]:
        """How to start the enclave, and the sealed seed to give it."""
        if not self.seed_file.exists():
            raise Fault(
                Code.EXECUTION_NOT_INTEGRATED,
                f"{self.directory} holds no deployment: run `pakt deployment create`",
            )
        return self._read(self.seed_file, "sealed_seed", "put back your copy")

    def load_offer(self) -> tuple[Launch, bytes]:
        if not self.offer_file.exists():
            raise invalid(f"{self.directory} has made no offer: run `pakt deployment offer`")
        return self._read(self.offer_file, "sealed_secret", "make a new offer")

    def _write(self, path: Path, measurement: bytes, field: str, sealed: bytes, *, replace: bool) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        document = {
            "version": _VERSION,
            "environment": "sgx" if self.build else "simulated",
            "measurement": measurement.hex(),
            field: sealed.hex(),
        }
        write_secret(path, json.dumps(document, indent=2).encode() + b"\n", replace=replace)

    def _read(self, path: Path, field: str, remedy: str) -> tuple[Launch, bytes]:
        try:
            document = load_json(path.read_bytes())
            environment = document["environment"]
            measurement, sealed = bytes.fromhex(document["measurement"]), bytes.fromhex(document[field])
            intact = document["version"] == _VERSION and len(measurement) == 32
        except (ValueError, KeyError, TypeError):
            intact = False
        if not intact:
            raise Fault(
                Code.EXECUTION_NOT_INTEGRATED,
                f"the {field.replace('_', ' ')} {path} is damaged, or not version {_VERSION}: {remedy}",
            )
        if (environment == "sgx") != (self.build is not None):
            raise invalid(
                f"this deployment is {environment}: {'leave out' if self.build else 'pass'} --enclave-build"
            )
        # A simulated enclave keeps the measurement that it was created with, so its seed outlives releases.
        return self.launch(measurement), sealed
