"""A deployment under governance, and the releases of the enclave that could run it."""

from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from coincurve import PrivateKey

from pakt_enclave.enclave import Enclave
from pakt_enclave.keys import Keys
from pakt_enclave.platform.simulated import SimulatedPlatform
from pakt_proto import identity
from pakt_proto.signing import address_of
from pakt_proto.v1.deployment_pb2 import DeploymentConfig, Governance
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse

# Measurements. The code behind them is the same, and every deployment starts on the first.
RELEASES = (b"A" * 32, b"B" * 32, b"C" * 32)
UPGRADE_DELAY_MS = 120_000


@cache
def key_of(name):
    return PrivateKey(sha256(b"simulation " + name.encode()).digest())


@cache
def machine():
    """Its directory, and a platform for each release."""
    directory = TemporaryDirectory(prefix="pakt-hostile-")
    return directory, {each: SimulatedPlatform(Path(directory.name), each) for each in RELEASES}


class Code(Enclave):
    """An enclave that says which release it is."""

    def __init__(self, measurement, sealed_seed=b""):
        super().__init__(machine()[1][measurement])
        self.measurement = measurement
        if sealed_seed:
            self.handle(EnclaveRequest(open_deployment=sealed_seed).SerializeToString())


class Deployment:
    """Its seed is random and no move depends on it, so a process makes it once for all runs."""

    def __init__(self):
        governor = address_of(key_of("governor").public_key)
        config = DeploymentConfig(
            witness_key=key_of("witness").public_key.format(),
            governance=Governance(keys=[governor], threshold=1, delay_secs=UPGRADE_DELAY_MS // 1000),
        )
        frame = EnclaveRequest(create_deployment=config).SerializeToString()
        self.opened = EnclaveResponse.FromString(Code(RELEASES[0]).handle(frame)).opened
        self.id = identity.deployment_id(self.opened.deployment)
        # Only to know which bytes must never be seen.
        self.keys = Keys.unseal(machine()[1][RELEASES[0]], self.opened.sealed_seed)


@cache
def deployments():
    return Deployment(), Deployment()
