"""The host's rule for each RPC: which accounts a request names, and whether a credential covers them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pakt_host.service import PaktService
from pakt_proto import identity, typed_data
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.limits import ACTIVATION_LIFETIME_MS, MAX_BATCH
from pakt_proto.rpc.exits import are_exits
from pakt_proto.rpc.services import Witness
from pakt_proto.signing import recover_address, require_signer
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.common_pb2 import Account
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.witness_service_pb2 import (
    AccountLookup,
    GetHostSecretRequest,
    ReadAccountsRequest,
    StoredAccount,
)
from pakt_service.account_tokens import AccountTokens
from pakt_service.caches import Cache
from pakt_service.rules import ESTIMATE_COST, LIST_COST, PLAN_COST, Public, Rank, Rules, Scoped, page_cost

if TYPE_CHECKING:
    from pakt_service.credentials import Credential

_CACHED_NAMES = 200_000
# A quote keeps the enclave busy.
_QUOTE_COST = 10
# So does decoding a Pakt.
_PAKT_BYTES_PER_UNIT = 128


class HostAccess:
    def __init__(
        self, service: PaktService, witness: Witness, environment: str, clock: Clock = wall_clock_ms
    ) -> None:
        self._clock = clock
        self._service, self._witness, self._environment = service, witness, environment
        self._deployment_id = service.deployment_id
        self.tokens = AccountTokens()
        # Owner and label by account id. An id is their hash, so an entry is never stale.
        self._names: Cache[bytes, tuple[bytes, str]] = Cache(_CACHED_NAMES)

    def rules(self) -> Rules:
        by_id, by_name = self._by_id, self._by_name
        proposing = by_id(
            lambda request: request.proposal.account_id, rank=lambda request: _rank([request.proposal])
        )
        return {
            "GetAttestation": Public(source_rate=10, total_rate=50, cost=_QUOTE_COST),
            "DisablePakt": Public(source_rate=5, is_urgent=self._stops_a_pakt),
            "CreateAccount": _reading(Scoped("host", self._check_creation)),
            "GetSampleEvidence": _reading(Scoped("host", None)),
            "GetActivationToken": by_name(lambda request: request.account),
            "ActivatePakt": by_name(
                lambda request: request.activation.account,
                lambda request: request.ByteSize() // _PAKT_BYTES_PER_UNIT,
            ),
            "GetExecutionContext": _reading(by_id(lambda request: request.account_id, rank=_context_rank)),
            "ProposeExecution": proposing,
            "ProposeBatch": Scoped(
                "host",
                None,
                lambda request: min(len(request.proposals), MAX_BATCH),
                self._batch,
                lambda request: _rank(request.proposals[:MAX_BATCH]),
            ),
            "CheckExecution": _reading(by_id(lambda request: request.proposal.account_id)),
            "SignDigest": proposing,
            "PlanGatewayOrder": by_id(lambda request: request.account_id, lambda _: PLAN_COST),
            "EstimateGas": by_id(lambda request: request.account_id, lambda _: ESTIMATE_COST),
            "GetReceipt": _reading(by_id(lambda request: request.account_id)),
            "ListReceipts": _reading(
                by_id(lambda request: request.selection.account_id, page_cost, _page_rank)
            ),
            "RecordCompletion": by_id(lambda request: request.account_id),
            "ListAccounts": _reading(Scoped("host", None, lambda _: LIST_COST, self._accounts)),
            "ListDecisions": _reading(
                Scoped("host", None, lambda _: LIST_COST, self._decisions, is_poll=True)
            ),
            # A read-only credential gets a read-only token.
            "IssueCredential": _reading(Scoped("host", None, serve=self._issue)),
        }

    def learn_secret(self) -> None:
        """Account tokens can be neither issued nor checked before this has succeeded once."""
        if not self.tokens.secret:
            request = GetHostSecretRequest(deployment_id=self._deployment_id)
            self.tokens.secret = self._witness.GetHostSecret(request).secret

    def _accounts(self, credential: Credential, request: rpc.ListAccountsRequest) -> rpc.ListAccountsResponse:
        return self._service.fleet.accounts(request, credential.scope)

    def _decisions(
        self, credential: Credential, request: rpc.ListDecisionsRequest
    ) -> rpc.ListDecisionsResponse:
        if request.account_id:
            self._require_covered(credential, request.account_id)
        return self._service.fleet.decisions(request, credential.scope)

    def _issue(
        self, credential: Credential, request: rpc.IssueCredentialRequest
    ) -> rpc.IssueCredentialResponse:
        account_id = identity.account_id(self._deployment_id, request.account)
        if request.owner_signature:
            self._require_consent(account_id, request)
            credential = self.tokens.widened(credential, request.account.owner)
        self._require_named(credential, request.account)
        self.learn_secret()
        token = self.tokens.issue(credential, account_id, request.account, read_only=request.read_only)
        return rpc.IssueCredentialResponse(token=token)

    def _require_consent(self, account_id: bytes, request: rpc.IssueCredentialRequest) -> None:
        message = typed_data.access(self._deployment_id, self._environment, account_id, request.signed_at_ms)
        require_signer(message.digest(), request.owner_signature, request.account.owner, "owner")
        if abs(self._clock() - request.signed_at_ms) > ACTIVATION_LIFETIME_MS:
            raise invalid("the owner's consent is dated over an hour from the host's time")

    def _check_creation(self, credential: Credential, request: rpc.CreateAccountRequest) -> None:
        """Without an export it only states an address, which a verifier checks."""
        self._require_named(credential, request.account)
        if credential.read_only and request.HasField("export"):
            raise Fault(Code.PERMISSION_DENIED, "a read-only credential cannot export a key")

    def _require_named(self, credential: Credential, account: Account) -> None:
        account_id = identity.account_id(self._deployment_id, account)
        if not credential.scope.covers(account_id, account.owner, account.label):
            raise _denied(credential, account_id)
        self._names.put(account_id, (account.owner, account.label))

    def _require_covered(self, credential: Credential, account_id: bytes) -> None:
        if not self._covers(credential, account_id) and self._uncovered(credential, [account_id]):
            raise _denied(credential, account_id)

    def _by_id(
        self,
        account_of: Callable[[Any], bytes],
        cost: Callable[[Any], int] | None = None,
        rank: Callable[[Any], Rank] | None = None,
    ) -> Scoped:
        def check(credential: Credential, request: Any) -> None:
            self._require_covered(credential, account_of(request))

        return Scoped("host", check, cost, rank=rank)

    def _by_name(
        self, account_of: Callable[[Any], Account], cost: Callable[[Any], int] | None = None
    ) -> Scoped:
        def check(credential: Credential, request: Any) -> None:
            self._require_named(credential, account_of(request))

        return Scoped("host", check, cost)

    def _batch(self, credential: Credential, request: rpc.ProposeBatchRequest) -> rpc.ProposeBatchResponse:
        """A proposal outside the scope faults alone, and the service never sees it."""
        # The service refuses an oversized batch whole.
        if credential.all_accounts or len(request.proposals) > MAX_BATCH:
            return self._service.ProposeBatch(request)
        ids = [proposal.account_id for proposal in request.proposals]
        denied = self._uncovered(credential, ids)
        if not denied:
            return self._service.ProposeBatch(request)
        allowed = [proposal for proposal in request.proposals if proposal.account_id not in denied]
        answers = iter(self._service.ProposeBatch(rpc.ProposeBatchRequest(proposals=allowed)).results)
        return rpc.ProposeBatchResponse(
            results=[
                rpc.ProposalResult(fault=_denied(credential, each).to_message())
                if each in denied
                else next(answers)
                for each in ids
            ]
        )

    def _covers(self, credential: Credential, account_id: bytes) -> bool:
        """As far as this host knows already."""
        if credential.all_accounts or account_id in credential.accounts:
            return True
        name = self._names.get(account_id)
        return name is not None and credential.scope.covers(account_id, *name)

    def _uncovered(self, credential: Credential, ids: Sequence[bytes]) -> set[bytes]:
        """Any host can learn an account's name from its activation, which the witness keeps."""
        doubtful = {each for each in ids if not self._covers(credential, each)}
        unknown = [each for each in doubtful if len(each) == 32 and not self._names.get(each)]
        if unknown and (credential.owners or credential.label_prefixes):
            for account_id, stored in zip(unknown, self._stored(unknown), strict=True):
                account = stored.activation.account
                if (
                    stored.HasField("activation")
                    and identity.account_id(self._deployment_id, account) == account_id
                ):
                    self._names.put(account_id, (account.owner, account.label))
        return {each for each in doubtful if not self._covers(credential, each)}

    def _stored(self, ids: Sequence[bytes]) -> Sequence[StoredAccount]:
        lookups = [AccountLookup(account_id=each, with_activation=True) for each in ids]
        request = ReadAccountsRequest(deployment_id=self._deployment_id, lookups=lookups)
        return self._witness.ReadAccounts(request).accounts

    def _stops_a_pakt(self, request: rpc.DisablePaktRequest) -> bool:
        """A flood cannot be made of these: each takes an owner's signature, and a Pakt in force."""
        disable = request.disable
        if disable.deployment_id != self._deployment_id:
            return False
        account_id = identity.account_id(self._deployment_id, disable.account)
        message = typed_data.disable(self._deployment_id, self._environment, account_id, disable.signed_at_ms)
        if recover_address(message.digest(), disable.owner_signature) != disable.account.owner:
            return False
        [stored] = self._stored([account_id])
        # An older one may be a replay, which stops nothing and so could be sent for ever.
        return stored.active and disable.signed_at_ms >= stored.activation.signed_at_ms


def _rank(proposals: Sequence[Proposal]) -> Rank:
    return Rank.EXIT if are_exits(proposals) else Rank.ORDINARY


def _context_rank(request: rpc.GetExecutionContextRequest) -> Rank:
    """An exit is priced from the marks."""
    return Rank.BEFORE_EXIT if request.selection.marks_only else Rank.ORDINARY


def _page_rank(request: rpc.ListReceiptsRequest) -> Rank:
    """The SDK checks each context against the witness's head, which comes with the smallest page."""
    return Rank.BEFORE_EXIT if request.selection.limit == 1 else Rank.ORDINARY


def _reading(rule: Scoped) -> Scoped:
    return rule._replace(only_reads=True)


def _denied(credential: Credential, account_id: bytes) -> Fault:
    if credential.grant:
        return Fault(
            Code.PERMISSION_DENIED,
            f"this token is for one account alone, which is not account 0x{account_id[:32].hex()}",
        )
    # One message for both, so that it does not tell whether another tenant has such an account.
    return Fault(
        Code.PERMISSION_DENIED,
        f"account 0x{account_id[:32].hex()} is outside the scope of credential {credential.id}, or was never activated",
    )
