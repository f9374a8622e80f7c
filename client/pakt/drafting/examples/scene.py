"""What a chain's sample builder gives the evaluator."""

from typing import NamedTuple, Protocol

from pakt.drafting.examples.samples import Sample
from pakt.drafting.values import Json
from pakt_enclave.constraints.base import Policy
from pakt_enclave.fields import AssetId
from pakt_enclave.model.windows import Window
from pakt_enclave.venues.usage import Usage
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.proposal_pb2 import Intent

# Fixed, so that a draft always gets the same review, and past, so that every Pakt is still valid then.
NOW_MS = 1_700_000_000_000
KEY_ADDRESS = b"\xaa" * 20
VENUE_ACCOUNT = b"\xbb" * 20


def just_spent(amount: int) -> Window:
    return Window([NOW_MS], [amount])


class Scene(NamedTuple):
    intent: Intent
    # Unsigned, and without a state source.
    evidence: list[Evidence]
    usage: Usage
    # The intent, as the bundle shows it.
    action: Json


class Builder(Protocol):
    def base(self, policy: Policy, asset: AssetId) -> Sample:
        """An action in the asset that the Pakt allows, if it allows any."""

    def scene(self, policy: Policy, sample: Sample) -> Scene | None:
        """None if the venue has no such situation: an order of $0, or a balance beyond 64 bits."""
