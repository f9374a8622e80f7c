"""How much more the Pakt lets the account lose before it refuses opens."""

from decimal import Decimal

from pakt.account import ANY_MARKET, Account
from pakt.perps.records import LossCap
from pakt.signed_pakt import decoded
from pakt_enclave.constraints.base import Policy
from pakt_enclave.units import MICRO
from pakt_proto.faults import Code, Fault, printable
from pakt_proto.v1.context_pb2 import ContextSelection, Headroom
from pakt_proto.v1.pakt_service_pb2 import GetExecutionContextRequest

_KINDS = ("daily_loss_cap", "total_loss_cap")


def read(account: Account, policy: Policy | None = None) -> tuple[LossCap, ...] | None:
    """None if the host cannot say. Under a Pakt with no such cap, spends none of the attestor's budget."""
    try:
        policy = policy or decoded(account.active_pakt().activation.canonical_ssz).policy
        if not any(constraint.kind in _KINDS for constraint in policy.constraints):
            return ()
        # Not `account.context`: its check with the witness vouches for nothing that is used here.
        request = GetExecutionContextRequest(
            account_id=account.id, selection=ContextSelection(assets=ANY_MARKET)
        )
        headroom = account.connection.host.GetExecutionContext(request).context.headroom
        return tuple(_cap(row) for row in headroom if row.kind in _KINDS) or None
    except Fault as fault:
        return () if fault.code == Code.PAKT_NOT_ACTIVE else None
    except ValueError:  # The host's figures are not integers.
        return None


def _cap(row: Headroom) -> LossCap:
    limit, used, remaining = (Decimal(int(each)) / MICRO for each in (row.limit, row.actual, row.remaining))
    return LossCap(row.kind, limit, used, remaining, printable(row.message[:300]))
