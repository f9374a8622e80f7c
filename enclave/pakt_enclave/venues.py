"""Which package handles each chain."""

from typing import Protocol

from pakt_enclave.artifact.fields import HYPERLIQUID, chain_name
from pakt_enclave.case import Case, Situation
from pakt_enclave.hyperliquid import venue as hyperliquid
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext
from pakt_proto.v1.proposal_pb2 import Intent


class Venue(Protocol):
    def prepare(self, intent: Intent, situation: Situation) -> Case:
        """Parses the intent, derives its digest and gathers the evidence that judging it takes."""

    def describe(self, selection: ContextSelection, situation: Situation, context: ExecutionContext) -> Case:
        """Adds the venue's part of the context, and returns the case of doing nothing."""


_VENUES: dict[int, Venue] = dict.fromkeys(HYPERLIQUID, hyperliquid)


def venue_of(chain: int) -> Venue:
    if chain not in _VENUES:
        raise Fault(Code.EXECUTION_NOT_INTEGRATED, f"this enclave cannot sign for {chain_name(chain)}")
    return _VENUES[chain]
