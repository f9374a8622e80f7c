"""What a decision needs from a venue."""

from typing import ClassVar, Protocol, TypeVar

from msgspec import Struct

from pakt_enclave.constraints.base import Breaches, P, Policy
from pakt_enclave.venues.evidence import EvidenceReader
from pakt_enclave.venues.usage import Usage
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.proposal_pb2 import Intent


class Inputs(Struct, kw_only=True, gc=False):
    """All that a decision depends on, besides the proposal. Its receipt records them."""

    policy: Policy
    key_address: bytes
    # The address that holds the funds.
    venue_account: bytes
    usage: Usage
    evidence: EvidenceReader
    now_ms: int


class Request(Struct, kw_only=True, gc=False):
    """A parsed action in its venue's own form, which depends on no rule and no evidence."""

    submission_type: ClassVar[str]
    digest: bytes

    def submission(self, signature: bytes) -> str:
        """What the venue takes."""
        raise NotImplementedError


R = TypeVar("R", bound=Request)
F = TypeVar("F")


class Venue(Protocol[R, F, P]):
    """The methods are in the order in which `decide` calls them."""

    def parse(self, intent: Intent, policy: Policy) -> R: ...

    def read_facts(self, request: R, inputs: Inputs) -> F:
        """Raises EvidenceNeeded unless all that judging it takes is attested and fresh."""

    def project(self, request: R, facts: F, inputs: Inputs) -> P: ...

    def check_rules(self, request: R, proposed: P, inputs: Inputs) -> Breaches:
        """Those that hold under every Pakt."""

    def refresh_needs(self, request: R, facts: F, inputs: Inputs) -> list[EvidenceNeed]:
        """The evidence to read again before a refusal is final."""

    def usage_if_refused(self, proposed: P, inputs: Inputs) -> Usage: ...

    def usage_if_signed(self, request: R, proposed: P, inputs: Inputs) -> Usage: ...

    def describe(self, selection: ContextSelection, inputs: Inputs, context: ExecutionContext) -> P:
        """Adds the venue's part of the context, and returns the projection of doing nothing."""
