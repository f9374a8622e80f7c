"""The host program: an enclave, its relay, and the gRPC service in front of them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pakt_host.access import HostAccess
from pakt_host.home import Home
from pakt_host.marked_witness import MarkedWitness
from pakt_host.service import PaktService
from pakt_host.supervisor import Supervisor
from pakt_host.upstream import Upstream
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_proto.marks import KeptMarks
from pakt_proto.rpc import services
from pakt_proto.rpc.client import Endpoint
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.witness_service_pb2 import ReadAccountsRequest
from pakt_service.listening import Listening
from pakt_service.server import Server


@dataclass(frozen=True)
class Settings:
    directory: Path
    # Each in order of preference.
    attestors: Sequence[Endpoint]
    witnesses: Sequence[Endpoint]
    listening: Listening = field(default_factory=Listening)
    enclave_build: Path | None = None
    gramine: bool = False


class Host(NamedTuple):
    server: Server
    deployment_id: bytes

    def summary(self) -> dict[str, str]:
        return {**self.server.addresses, "deployment_id": self.deployment_id.hex()}


@contextmanager
def serve(settings: Settings, clock: Clock = wall_clock_ms) -> Iterator[Host]:
    """Serves until the block ends, and then lets calls under way finish."""
    with ExitStack() as stack:
        attestors = Upstream(services.ATTESTOR, settings.attestors, peer="attestor", timeout_secs=12)
        stack.callback(attestors.close)
        witnesses = Upstream(services.WITNESS, settings.witnesses, peer="witness", timeout_secs=10)
        stack.callback(witnesses.close)
        home = Home(settings.directory, settings.enclave_build, settings.gramine)
        enclave = stack.enter_context(closing(Supervisor(*home.load())))
        marks = stack.enter_context(closing(KeptMarks(home.marks_file)))
        attestor: services.Attestor = attestors
        witness: services.Witness = MarkedWitness(witnesses, marks)
        deployment = enclave.opened.deployment
        service = PaktService(enclave, deployment, attestor, witness, clock)
        access = HostAccess(
            service, witness, DeploymentConfig.FromString(deployment.config).environment, clock
        )
        server = Server(
            settings.listening,
            {services.PAKT: service},
            max_request_bytes=MAX_REQUEST_BYTES,
            rules=access.rules(),
            account_tokens=access.tokens,
        )
        if server.metrics:
            from pakt_host.metrics import instrument

            instrument(server.metrics, enclave)

        def check_enclave() -> None:
            if not enclave.ready:
                raise Fault(Code.UNAVAILABLE, "the enclave is stopped, starting or stuck")

        def check_calls() -> None:
            # The first registers the deployment and renews the marks. The others need our credentials.
            service.witness_status()
            marks.make_durable()
            if settings.listening.access_file:
                # Release 0.1.0's witness has none, and serves every other credential.
                with suppress(Fault):
                    access.learn_secret()
            witness.ReadAccounts(ReadAccountsRequest(deployment_id=service.deployment_id))
            attestor.GetEvidence(GetEvidenceRequest())

        server.start(
            {
                "the enclave": check_enclave,
                "the witness's health check": witnesses.require_ready,
                "the witness or the attestor": check_calls,
            }
        )
        stack.callback(server.stop)
        stack.callback(service.fleet.close)
        yield Host(server, service.deployment_id)
