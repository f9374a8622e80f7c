"""One request on its way through enclave, attestor and witness."""

from collections.abc import Sequence

from pakt_service.caller import current_tenant

from pakt_proto.faults import Fault
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.enclave_pb2 import Step, StepResult
from pakt_proto.v1.evidence_pb2 import EvidenceNeed


class Job:
    # It ends with one of these three.
    answer = b""
    reply: StepResult | None = None
    fault: Fault | None = None

    replayed = False
    needs: Sequence[EvidenceNeed] = ()
    # Evidence fetched for it, which it may use however briefly others may.
    fetched: frozenset[bytes] = frozenset()
    # Those of them that the attestor read from the venue meanwhile, which need no refresh.
    read_now: frozenset[bytes] = frozenset()
    # None until read from the cache or the witness.
    sealed_state: bytes | None = None
    # The witness has been asked about this request, and knew no answer.
    looked_up = False
    activation: Activation | None = None
    waiting_since = 0.0

    def __init__(self, step: Step, request_hash: bytes = b"") -> None:
        """Without a request hash, the step commits nothing."""
        self.step = step
        self.account_id = step.account_id
        self.request_hash = request_hash
        # Who pays for its evidence, whichever thread ends up fetching that.
        self.tenant = current_tenant.get()

    @property
    def finished(self) -> bool:
        return bool(self.answer) or self.reply is not None or self.fault is not None
