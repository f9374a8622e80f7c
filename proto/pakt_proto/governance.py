"""The quorum check, which both the witness and a donor enclave run."""

from pakt_proto import typed_data
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.signing import recover_address
from pakt_proto.v1.deployment_pb2 import Governance, UpgradeApproval

MAX_KEYS = 32
# An upgrade's usable_ms while its source is not live: the end of the year 9999, which any date type can hold.
NOT_STARTED_MS = 253_402_300_799_000


def require_quorum(governance: Governance, deployment_id: bytes, approval: UpgradeApproval) -> list[bytes]:
    """Returns the governance keys that signed."""
    if not governance.threshold:
        raise Fault(Code.PERMISSION_DENIED, "this deployment has no governance, so it cannot be upgraded")
    if approval.deployment_id != deployment_id:
        raise invalid("the approval is for another deployment")
    if approval.from_measurement == approval.to_measurement:
        raise invalid("an upgrade needs a new measurement")
    if len(approval.signatures) > MAX_KEYS:
        raise invalid(f"an approval holds at most {MAX_KEYS} signatures")
    digest = typed_data.upgrade(deployment_id, approval.from_measurement, approval.to_measurement).digest()
    signers = {recover_address(digest, signature) for signature in approval.signatures} & set(governance.keys)
    if len(signers) < governance.threshold:
        raise Fault(
            Code.PERMISSION_DENIED,
            f"the upgrade has {len(signers)} of the {governance.threshold} governance signatures it needs",
        )
    return [key for key in governance.keys if key in signers]
