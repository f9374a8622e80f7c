"""Which package handles each chain."""

from typing import Protocol

from pakt_enclave.artifact.fields import ETHEREUM, HYPERLIQUID
from pakt_enclave.case import Case, Situation
from pakt_enclave.ethereum import venue as ethereum
from pakt_enclave.hyperliquid import venue as hyperliquid
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext
from pakt_proto.v1.proposal_pb2 import Intent


class Venue(Protocol):
    def prepare(self, intent: Intent, situation: Situation) -> Case:
        """Parses the intent, derives its digest and gathers the evidence that judging it takes."""

    def describe(self, selection: ContextSelection, situation: Situation, context: ExecutionContext) -> Case:
        """Adds the venue's part of the context, and returns the case of doing nothing."""


_VENUES: dict[int, Venue] = {**dict.fromkeys(HYPERLIQUID, hyperliquid), **dict.fromkeys(ETHEREUM, ethereum)}


def venue_of(chain: int) -> Venue:
    return _VENUES[chain]
