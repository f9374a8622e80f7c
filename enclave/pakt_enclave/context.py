"""What an agent needs to know before it proposes. Advisory: nothing here is signed or recorded."""

from pakt_enclave.case import Situation
from pakt_enclave.consent import Authority
from pakt_enclave.constraints.config import ExpiryConfig
from pakt_enclave.venues import venue_of
from pakt_proto.v1.context_pb2 import ContextSelection, ExecutionContext


def execution_context(
    authority: Authority, selection: ContextSelection, situation: Situation
) -> ExecutionContext:
    policy = situation.policy
    context = ExecutionContext(
        pakt_root=authority.pakt_root,
        chain=policy.chain,  # type: ignore[arg-type]
        key_address=authority.key_address,
        venue_account=authority.venue_account,
        proposer=authority.proposer,
        time_ms=situation.now_ms,
    )
    case = venue_of(policy.chain).describe(selection, situation, context)
    context.max_expires_after_ms = policy.require(ExpiryConfig).latest_ms(case)
    context.headroom.extend(filter(None, (constraint.headroom(case) for constraint in policy.constraints)))
    return context
