"""Before an owner signs: does the host's attestor hold the key that the Pakt is to trust?

Under any other key the enclave would sign nothing, exits included. This cannot show who holds the key.
"""

from pakt.link import Link
from pakt_enclave.venues.evidence import EvidenceNeeded, EvidenceReader
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.evidence_pb2 import EvidenceQuery, Sample
from pakt_proto.v1.pakt_service_pb2 import GetSampleEvidenceRequest

_QUERY = EvidenceQuery(sample=Sample()).SerializeToString()


def require_attestor(connection: Link, keys: set[bytes], state_source_id: int) -> None:
    """Reads a sample of the attestor's evidence as the enclave would."""
    # Its host has no sample to give, and preparing the activation says that it is too old.
    if not connection.enclave.takes_tokens:
        return
    evidence = connection.host.GetSampleEvidence(GetSampleEvidenceRequest()).evidence
    reader = EvidenceReader({_QUERY: evidence}, connection.clock())
    for key in keys:
        try:
            reader.read(_QUERY, key, lambda sample: sample, state_source_id)
        except EvidenceNeeded as needed:
            raise Fault(Code.VERIFICATION_FAILED, f"the attestor's {needed}") from None
        except Fault as fault:
            raise Fault(
                Code.VERIFICATION_FAILED,
                f"the attestor's {fault.message}: check the profile's attestor_key and state_source_id",
            ) from None
