"""The host's part in moving a seed: it starts enclaves and carries messages. The enclaves do the checking."""

from collections.abc import Callable
from contextlib import closing

from pakt_host.home import Home
from pakt_host.supervisor import EnclaveProcess
from pakt_proto import identity
from pakt_proto.faults import invalid
from pakt_proto.rpc.services import Witness
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.deployment_pb2 import WitnessStatus
from pakt_proto.v1.enclave_pb2 import Batch, EnclaveRequest, EnclaveResponse, OpenedDeployment
from pakt_proto.v1.lifecycle_pb2 import Acceptance, HandoverGrant, HandoverRequest, Quoted
from pakt_proto.wire import decode

# From a quote to its collateral. Simulated enclaves send their own, and need none.
FetchCollateral = Callable[[bytes], str]


def register(home: Home, witness: Witness) -> OpenedDeployment:
    """A witness gives no status of a deployment until then. A host also does it when it starts."""
    with home.opened() as (_, opened):
        witness.RegisterDeployment(rpc.RegisterDeploymentRequest(deployment=opened.deployment))
    return opened


def signed_status(witness: Witness, deployment_id: bytes, challenge: bytes = b"") -> Signed:
    request = rpc.GetStatusRequest(deployment_id=deployment_id, challenge=challenge)
    return witness.GetStatus(request).status


def offer(
    home: Home, witness: Witness, deployment_id: bytes, simulated_measurement: bytes | None = None
) -> Quoted:
    """Replaces the directory's earlier offer, if it has one."""
    home.require_empty()
    with closing(EnclaveProcess(home.launch(simulated_measurement))) as enclave:
        request = HandoverRequest(offer=signed_status(witness, deployment_id))
        made = enclave.call(EnclaveRequest(handover=request)).handover.made_offer
    home.keep_offer(made)
    return made.offer


def donate(home: Home, witness: Witness, offered: Quoted, fetch: FetchCollateral | None = None) -> Quoted:
    request = HandoverRequest(donate=_with_collateral(offered, fetch))
    with home.opened() as (enclave, opened):
        return _confirmed(enclave, request, witness, identity.deployment_id(opened.deployment)).handover.grant


def accept(
    home: Home, witness: Witness, grant: Quoted, fetch: FetchCollateral | None = None
) -> OpenedDeployment:
    home.require_empty()
    launch, sealed_secret = home.load_offer()
    deployment_id = identity.deployment_id(decode(HandoverGrant, grant.statement).deployment)
    acceptance = Acceptance(grant=_with_collateral(grant, fetch), sealed_secret=sealed_secret)
    with closing(EnclaveProcess(launch)) as enclave:
        opened = _confirmed(enclave, HandoverRequest(accept=acceptance), witness, deployment_id).opened
    home.keep(opened)
    return opened


def finish_upgrade(home: Home, witness: Witness) -> list[bytes]:
    """Shows the witness that the new code holds the seed. Returns the measurements that it replaced."""
    with home.opened() as (enclave, opened):
        deployment_id = identity.deployment_id(opened.deployment)
        status = decode(WitnessStatus, signed_status(witness, deployment_id).payload)
        batch = Batch(time_ms=status.time_ms, epoch=status.epoch)
        commits = enclave.call(EnclaveRequest(batch=batch)).batch.sealed_commits
    witness.OpenCommits(rpc.OpenCommitsRequest(deployment_id=deployment_id, sealed_commits=commits))
    status = decode(WitnessStatus, signed_status(witness, deployment_id).payload)
    replaced = [
        each.approval.from_measurement
        for each in status.upgrades
        if each.approval.to_measurement == opened.measurement
        and each.approval.from_measurement in status.retired_measurements
    ]
    if not replaced:
        raise invalid(
            f"no usable upgrade leads to {opened.measurement.hex()}, the measurement in {home.directory}: "
            "name the new enclave's directory"
        )
    return replaced


def _with_collateral(peer: Quoted, fetch: FetchCollateral | None) -> Quoted:
    return Quoted(statement=peer.statement, quote=peer.quote, collateral=fetch(peer.quote)) if fetch else peer


def _confirmed(
    enclave: EnclaveProcess, request: HandoverRequest, witness: Witness, deployment_id: bytes
) -> EnclaveResponse:
    challenge = enclave.call(EnclaveRequest(handover=request)).handover.challenge
    confirmation = HandoverRequest(confirm=signed_status(witness, deployment_id, challenge))
    return enclave.call(EnclaveRequest(handover=confirmation))
