"""A host's directory: the sealed seed, and how to start the enclave that can open it."""

import json
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pakt_host import gramine
from pakt_host.gramine import Launch
from pakt_host.supervisor import EnclaveProcess
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, OpenedDeployment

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
    def platform_directory(self) -> Path:
        """Stands in for the CPU of a simulated machine."""
        return self.directory / "simulated-platform"

    def launch(self, simulated_measurement: bytes | None = None) -> Launch:
        try:
            if self.build:
                return gramine.production_launch(self.build)
            self.platform_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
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

    def require_empty(self) -> None:
        if self.seed_file.exists():
            raise invalid(f"{self.directory} already holds a deployment, which is never overwritten")

    def keep(self, opened: OpenedDeployment) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        document = {
            "version": _VERSION,
            "environment": DeploymentConfig.FromString(opened.deployment.config).environment,
            "measurement": opened.measurement.hex(),
            "sealed_seed": opened.sealed_seed.hex(),
        }
        write_secret(self.seed_file, json.dumps(document, indent=2).encode() + b"\n")

    def load(self) -> tuple[Launch, bytes]:
        """How to start the enclave, and the sealed seed to give it."""
        if not self.seed_file.exists():
            raise Fault(
                Code.EXECUTION_NOT_INTEGRATED,
                f"{self.directory} holds no deployment: run `pakt deployment create`",
            )
        try:
            document = json.loads(self.seed_file.read_bytes())
            version, environment = document["version"], document["environment"]
            measurement, sealed_seed = (
                bytes.fromhex(document["measurement"]),
                bytes.fromhex(document["sealed_seed"]),
            )
        except (ValueError, KeyError, TypeError):
            version = None
        if version != _VERSION:
            raise Fault(
                Code.EXECUTION_NOT_INTEGRATED,
                f"the sealed seed {self.seed_file} is damaged, or not version {_VERSION}: put back your copy",
            )
        if (environment == "sgx") != (self.build is not None):
            raise invalid(
                f"this deployment is {environment}: {'leave out' if self.build else 'pass'} --enclave-build"
            )
        # A simulated enclave keeps the measurement that it was created with, so its seed outlives releases.
        return self.launch(measurement), sealed_seed
