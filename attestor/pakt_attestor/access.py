"""The rule for each RPC of the attestor and the witness."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from pakt_attestor.witness import WitnessService
from pakt_proto import identity
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import MAX_LOOKUPS
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_service.rules import ESTIMATE_COST, LIST_COST, PLAN_COST, Public, Rank, Rules, Scoped, page_cost

if TYPE_CHECKING:
    from pakt_service.credentials import Credential

# Commits are sealed, so a batch is counted by its size.
_BYTES_PER_UNIT = 2048


def rules(witness: WitnessService) -> Rules:
    return {
        "GetEvidence": Scoped(
            "attestor", None, lambda request: min(len(request.needs), MAX_LOOKUPS), rank=_evidence_rank
        ),
        "PlanGatewayOrder": Scoped("attestor", None, lambda _: PLAN_COST),
        "EstimateGas": Scoped("attestor", None, lambda _: ESTIMATE_COST),
        "RegisterDeployment": _scoped(
            lambda _: (), deployment_of=lambda request: identity.deployment_id(request.deployment)
        ),
        "OpenCommits": _scoped(
            lambda request: witness.unseal(request).account_ids(),
            lambda request: request.ByteSize() // _BYTES_PER_UNIT,
            rank=_may_be_an_exit,
        ),
        "ReadAccounts": _scoped(
            lambda request: [lookup.account_id for lookup in request.lookups],
            lambda request: min(len(request.lookups), MAX_LOOKUPS),
            rank=_may_be_an_exit,
        ),
        "ReadReceipts": _scoped(lambda request: [request.selection.account_id], page_cost)._replace(
            only_reads=True
        ),
        "Annotate": _scoped(lambda request: [request.account_id]),
        "ReadDirectory": _narrowed(lambda request: witness.ReadDirectory(request), "accounts"),
        "ReadFeed": _narrowed(lambda request: witness.ReadFeed(request), "entries"),
        "GetHostSecret": _scoped(lambda _: ()),
        # No limit across sources, which a flood could use up.
        "DisableAccount": Public(source_rate=5, is_urgent=witness.is_owners_new_disable),
        "GetStatus": Public(source_rate=20, total_rate=500),
        # Even a repeated one locks its deployment for a moment.
        "AnnounceUpgrade": Public(source_rate=1, total_rate=10),
    }


def _evidence_rank(request: GetEvidenceRequest) -> Rank:
    """The host's word is enough: it orders only that host's own calls."""
    return Rank.EXIT if request.for_exit else Rank.ORDINARY


def _may_be_an_exit(_: Any) -> Rank:
    """Every decision takes these calls, and they never wait for a venue."""
    return Rank.EXIT


def _narrowed(read: Callable[[Any], Any], field: str) -> Scoped:
    """For a list: a credential that names accounts gets only those, whatever its filter asks for."""

    def serve(credential: Credential, request: Any) -> Any:
        response = read(request)
        if credential.accounts:
            listed = getattr(response, field)
            covered = [each for each in listed if each.account_id in credential.accounts]
            response.ClearField(field)
            getattr(response, field).extend(covered)
        return response

    return _scoped(lambda _: (), lambda _: LIST_COST)._replace(serve=serve, only_reads=True)


def _scoped(
    accounts_of: Callable[[Any], Iterable[bytes]],
    cost: Callable[[Any], int] | None = None,
    deployment_of: Callable[[Any], bytes] = lambda request: request.deployment_id,
    rank: Callable[[Any], Rank] | None = None,
) -> Scoped:
    def check(credential: Credential, request: Any) -> None:
        if deployment_of(request) not in credential.deployments:
            raise Fault(Code.PERMISSION_DENIED, f"credential {credential.id} is not for this deployment")
        if credential.accounts and not credential.accounts.issuperset(accounts_of(request)):
            raise Fault(
                Code.PERMISSION_DENIED, f"an account is outside the scope of credential {credential.id}"
            )

    return Scoped("witness", check, cost, rank=rank)
