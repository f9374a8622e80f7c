"""Is this the witness's word on this deployment, given just now?"""

from pakt_proto import domains
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import open_statement, parse_public_key
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.deployment_pb2 import WitnessStatus


def open_status(signed: Signed, witness_key: bytes, deployment_id: bytes, challenge: bytes) -> WitnessStatus:
    key = parse_public_key(witness_key, "witness_key")
    status = open_statement(WitnessStatus, key, domains.WITNESS_STATUS, signed)
    if (status.deployment_id, status.challenge) != (deployment_id, challenge):
        raise Fault(Code.VERIFICATION_FAILED, "the witness's status is replayed, or for another deployment")
    return status
