"""The host program: an enclave, its relay, and the gRPC service in front of them."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pakt_host.home import Home
from pakt_host.service import PaktService
from pakt_host.supervisor import Supervisor
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Fault
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_proto.rpc import services
from pakt_proto.rpc.client import Endpoint, Remote
from pakt_proto.rpc.server import Server
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest

_log = logging.getLogger(__name__)
_READINESS_INTERVAL_SECS = 1.0


@dataclass(frozen=True)
class Settings:
    directory: Path
    attestor: str
    # By default the attestor's address, since one program serves both.
    witness: str | None = None
    listen: str = "127.0.0.1:0"
    enclave_build: Path | None = None
    gramine: bool = False


class Host(NamedTuple):
    server: Server
    deployment_id: bytes


@contextmanager
def serve(settings: Settings, clock: Clock = wall_clock_ms) -> Iterator[Host]:
    """Serves until the block ends, and then lets calls under way finish."""
    with ExitStack() as stack:
        home = Home(settings.directory, settings.enclave_build, settings.gramine)
        enclave = stack.enter_context(closing(Supervisor(*home.load())))
        attestor = Remote(services.ATTESTOR, Endpoint(settings.attestor), peer="attestor", timeout_secs=12)
        stack.callback(attestor.close)
        witness = Remote(
            services.WITNESS, Endpoint(settings.witness or settings.attestor), peer="witness", timeout_secs=10
        )
        stack.callback(witness.close)
        service = PaktService(enclave, enclave.opened.deployment, attestor, witness, clock)
        server = Server(settings.listen, {services.PAKT: service}, max_request_bytes=MAX_REQUEST_BYTES)
        server.start()
        stack.callback(server.stop)

        def problem() -> str:
            try:
                service.witness_status()
                attestor.GetEvidence(GetEvidenceRequest())
            except Fault as fault:
                return fault.message
            return "" if enclave.running else "the enclave is not running"

        stopping = threading.Event()
        stack.callback(stopping.set)

        def report_readiness() -> None:
            last = ""
            while not stopping.is_set():
                current = problem()
                if current != last:
                    _log.warning("not ready: %s", current) if current else _log.info("ready")
                server.set_ready(not current)
                last = current
                stopping.wait(_READINESS_INTERVAL_SECS)

        threading.Thread(target=report_readiness, name="readiness", daemon=True).start()
        yield Host(server, service.deployment_id)
