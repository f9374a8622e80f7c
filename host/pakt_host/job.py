"""One request on its way through enclave, attestor and witness, and the states that it passes through.

    Unread -> Ready -> Answered or Inspected
              Ready -> NeedsEvidence -> Ready
              Ready or NeedsEvidence -> Doubted -> Ready or Failed

A look-up at the witness may also end a job: Answered from the record, or Failed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pakt_proto.faults import Code, Fault
from pakt_proto.rpc.exits import is_exit
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.enclave_pb2 import Step, StepResult
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_service.caller import current_tenant


@dataclass(slots=True)
class Snapshot:
    """The account as the host last saw it."""

    sealed_state: bytes
    # Then the witness has not been asked whether it has answered this request before.
    is_cached: bool
    activation: Activation | None = None


class Unread:
    """The account's state must come from the witness."""


@dataclass(slots=True)
class Ready:
    """The enclave is next."""

    snapshot: Snapshot
    just_fetched: Sequence[EvidenceNeed] = ()


@dataclass(slots=True)
class NeedsEvidence:
    snapshot: Snapshot
    needs: Sequence[EvidenceNeed]


@dataclass(slots=True)
class Doubted:
    """The fault may come from an outdated snapshot, or the witness may hold an answer."""

    snapshot: Snapshot
    fault: Fault


@dataclass(slots=True)
class Answered:
    """The witness has stored the decision: just now, or earlier if it is replayed."""

    signed_receipt: bytes
    replayed: bool


@dataclass(slots=True)
class Inspected:
    reply: StepResult
    activation: Activation | None


@dataclass(slots=True)
class Failed:
    fault: Fault


State = Unread | Ready | NeedsEvidence | Doubted | Answered | Inspected | Failed
ENDS = (Answered, Inspected, Failed)


class Job:
    def __init__(self, step: Step, request_hash: bytes = b"") -> None:
        """Without a request hash, the step commits nothing."""
        self.step = step
        self.account_id = step.account_id
        self.request_hash = request_hash
        self.commits = bool(request_hash)
        self.is_exit = step.HasField("proposal") and is_exit(step.proposal.intent)
        # An exit is priced from the marks.
        self.goes_first = self.is_exit or step.context.marks_only
        # Who pays for its evidence, whichever thread ends up fetching that.
        self.tenant = current_tenant.get()
        self.state: State = Unread()
        # Queries fetched for it, whose evidence it may use however briefly others may.
        self.fetched: set[bytes] = set()
        # Those of them that the attestor read from the venue meanwhile, which need no refresh.
        self.read_now: set[bytes] = set()

    def meet_fault(self, snapshot: Snapshot, fault: Fault) -> None:
        """Final if the step commits nothing, or if only its retry can learn what was committed."""
        if self.commits and fault.code != Code.RECOVERY_REQUIRED:
            self.state = Doubted(snapshot, fault)
        else:
            self.state = Failed(fault)
