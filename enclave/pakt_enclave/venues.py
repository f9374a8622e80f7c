"""Which package handles each chain."""

from typing import Any, Protocol

from pakt_enclave.artifact.fields import ETHEREUM, HYPERLIQUID
from pakt_enclave.case import Case, Signable, Situation
from pakt_enclave.ethereum import venue as ethereum
from pakt_enclave.hyperliquid import venue as hyperliquid
from pakt_enclave.policy import Policy
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext
from pakt_proto.v1.proposal_pb2 import Intent


class Venue(Protocol):
    def parse(self, intent: Intent, policy: Policy) -> Signable:
        """The action that the intent asks for, with its digest."""

    def prepare(self, request: Any, situation: Situation) -> Case:
        """Gathers the evidence that it takes to judge what `parse` returned."""

    def describe(self, selection: ContextSelection, situation: Situation, context: ExecutionContext) -> Case:
        """Adds the venue's part of the context, and returns the case of doing nothing."""


_VENUES: dict[int, Venue] = {**dict.fromkeys(HYPERLIQUID, hyperliquid), **dict.fromkeys(ETHEREUM, ethereum)}


def venue_of(chain: int) -> Venue:
    return _VENUES[chain]
