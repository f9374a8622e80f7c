"""The witness's RPCs: who may ask for what, and what the witness signs."""

import hmac
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, NamedTuple, TypeVar, cast

from coincurve import PrivateKey

from pakt_attestor.witness import commits, directory, disabling, heads, records, upgrades
from pakt_attestor.witness.accounts import Account, read_accounts
from pakt_attestor.witness.cursors import Cursors
from pakt_attestor.witness.early_disables import EarlyDisables
from pakt_attestor.witness.feed import Feed
from pakt_attestor.witness.marker import Marker
from pakt_attestor.witness.store import Store
from pakt_attestor.witness.tokens import Tokens
from pakt_proto import domains, identity, typed_data
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.commits import CommitBatch, decode_commits
from pakt_proto.faults import Code, Fault, invalid, require_length, retry_later
from pakt_proto.governance import require_quorum
from pakt_proto.limits import MAX_LOOKUPS
from pakt_proto.marks import KeptMarks
from pakt_proto.sealing import BrokenSeal, Sealer, commit_sealer
from pakt_proto.signing import parse_public_key, require_signer, sign_statement
from pakt_proto.v1 import witness_service_pb2 as rpc
from pakt_proto.v1.consent_pb2 import Disable
from pakt_proto.v1.deployment_pb2 import Deployment, DeploymentConfig, WitnessStatus
from pakt_proto.wire import decode

_MAX_CONFIG_BYTES = 4096
_MAX_CHALLENGE_BYTES = 64
# Reads of the directory and the feed at once. The other connections stay free for decisions and disables.
_SCANS, _SCAN_WAIT_SECS = 2, 3

_Rpc = TypeVar("_Rpc", bound=Callable[..., Any])


class _Registered(NamedTuple):
    config: DeploymentConfig
    sealer: Sealer


def _marked(answer: _Rpc) -> _Rpc:
    """Every RPC checks the caller's marks, and returns the latest."""

    @wraps(answer)
    def marked(self: "WitnessService", request: Any) -> Any:
        return self.marker.serve(lambda: answer(self, request), request.marks)

    return cast(_Rpc, marked)


class WitnessService:
    """Safe to call from many threads, and to run in many processes over one store."""

    def __init__(
        self, key: PrivateKey, store: Store, clock: Clock = wall_clock_ms, marks: KeptMarks | None = None
    ) -> None:
        self.marker = Marker(key, store, marks or KeptMarks())
        self._key = key
        self._store = store
        self._clock = clock
        self._early = EarlyDisables(key.secret)
        self._tokens = Tokens(key.secret)
        self._feed = Feed(store, key.secret)
        self._directory_cursors = Cursors(key.secret, "accounts")
        self._scans = threading.Semaphore(_SCANS)
        # An id is the hash of its deployment, so an entry is never stale.
        self._registered = lru_cache(maxsize=1024)(self._load)

    @_marked
    def RegisterDeployment(self, request: rpc.RegisterDeploymentRequest) -> rpc.RegisterDeploymentResponse:
        deployment = Deployment(config=request.deployment.config, public_key=request.deployment.public_key)
        if len(deployment.config) > _MAX_CONFIG_BYTES:
            raise invalid(f"deployment.config is over the limit of {_MAX_CONFIG_BYTES} bytes")
        self._admit(deployment)
        epoch = self._store.register(identity.deployment_id(deployment), deployment.SerializeToString())
        return rpc.RegisterDeploymentResponse(epoch=epoch)

    @_marked
    def OpenCommits(self, request: rpc.OpenCommitsRequest) -> rpc.OpenCommitsResponse:
        return commits.open_batch(
            self._store, request.deployment_id, self.unseal(request), self._clock, self._early, self._tokens
        )

    @_marked
    def ReadAccounts(self, request: rpc.ReadAccountsRequest) -> rpc.ReadAccountsResponse:
        if len(request.lookups) > MAX_LOOKUPS:
            raise invalid(f"{len(request.lookups)} lookups are over the limit of {MAX_LOOKUPS}")
        with self._store.read(request.deployment_id) as scope:
            return records.look_up(scope, request.lookups, self._early, self._tokens)

    @_marked
    def DisableAccount(self, request: rpc.DisableAccountRequest) -> rpc.DisableAccountResponse:
        disable = request.disable
        account_id, digest = self._verified(disable)
        with self._store.write(disable.deployment_id) as scope:
            acknowledgement = disabling.disable(scope, account_id, digest, disable, self._clock, self._early)
        acknowledgement.marks.extend(self.marker.latest())
        return rpc.DisableAccountResponse(
            acknowledgement=sign_statement(self._key, domains.DISABLED, acknowledgement)
        )

    @_marked
    def ReadReceipts(self, request: rpc.ReadReceiptsRequest) -> rpc.ReadReceiptsResponse:
        selection = request.selection
        account_id = require_length(selection.account_id, 32, "selection.account_id")
        _require_short(selection.challenge)
        # Read before the snapshot: the head then holds everything stored by the time that it names.
        now = self._clock()
        with self._store.read(request.deployment_id) as scope:
            account = read_accounts(scope, [account_id]).get(account_id) or Account()
            if not (account.sequence or selection.challenge):
                raise Fault(
                    Code.NOT_FOUND, "this account has no receipts yet: no Pakt has been activated for it"
                )
            sequences = records.select(account, selection)
            page = records.read_page(
                scope, account, sequences, selection.limit, with_evidence=selection.with_evidence
            )
            head = heads.head_of(scope, account, selection, now)
        page.head.CopyFrom(sign_statement(self._key, domains.CHAIN_HEAD, head))
        return rpc.ReadReceiptsResponse(page=page)

    @_marked
    def Annotate(self, request: rpc.AnnotateRequest) -> rpc.AnnotateResponse:
        account_id = require_length(request.account_id, 32, "account_id")
        with self._store.write(request.deployment_id) as scope:
            records.annotate(scope, account_id, request.receipt_id, request.annotation, self._clock())
        return rpc.AnnotateResponse()

    @_marked
    def ReadDirectory(self, request: rpc.ReadDirectoryRequest) -> rpc.ReadDirectoryResponse:
        with self._scanning(), self._store.read(request.deployment_id) as scope:
            return directory.read_page(scope, request, self._directory_cursors, self._clock())

    @_marked
    def ReadFeed(self, request: rpc.ReadFeedRequest) -> rpc.ReadFeedResponse:
        with self._scanning():
            return self._feed.read(request)

    @_marked
    def GetHostSecret(self, request: rpc.GetHostSecretRequest) -> rpc.GetHostSecretResponse:
        label = b"pakt/host-secret/1" + require_length(request.deployment_id, 32, "deployment_id")
        return rpc.GetHostSecretResponse(secret=hmac.digest(self._key.secret, label, "sha256"))

    @_marked
    def GetStatus(self, request: rpc.GetStatusRequest) -> rpc.GetStatusResponse:
        _require_short(request.challenge)
        now = self._clock()
        with self._store.read(request.deployment_id) as scope:
            status = WitnessStatus(
                deployment_id=scope.deployment,
                challenge=request.challenge,
                time_ms=now,
                epoch=scope.epoch,
                upgrades=upgrades.announced(scope),
                retired_measurements=upgrades.retired(scope),
            )
        return rpc.GetStatusResponse(status=sign_statement(self._key, domains.WITNESS_STATUS, status))

    @_marked
    def AnnounceUpgrade(self, request: rpc.AnnounceUpgradeRequest) -> rpc.AnnounceUpgradeResponse:
        approval, deployment = request.approval, request.approval.deployment_id
        governance = self._registered(deployment).config.governance
        require_quorum(governance, deployment, approval)
        with self._store.write(deployment, exclusive=True) as scope:
            upgrade = upgrades.announce(scope, approval, self._clock(), governance.delay_secs)
        return rpc.AnnounceUpgradeResponse(upgrade=upgrade)

    def unseal(self, request: rpc.OpenCommitsRequest) -> CommitBatch:
        try:
            opened = self._registered(request.deployment_id).sealer.open(request.sealed_commits)
        except BrokenSeal:
            raise invalid("the commits were not sealed by this deployment for this witness") from None
        return decode_commits(opened)

    def is_owners_new_disable(self, request: rpc.DisableAccountRequest) -> bool:
        """A flood cannot be made of these: an account must have been activated, and has room for few."""
        try:
            account_id, digest = self._verified(request.disable)
        except Fault:
            return False
        with self._store.read(request.disable.deployment_id) as scope:
            account = read_accounts(scope, [account_id]).get(account_id)
            if not account or not account.sequence:
                return False
            seen, has_room = disabling.history(scope, account, digest)
            return not seen and (has_room or account.is_active(scope.epoch))

    @contextmanager
    def _scanning(self) -> Iterator[None]:
        if not self._scans.acquire(timeout=_SCAN_WAIT_SECS):
            raise retry_later(Code.OVERLOADED, "the witness is busy with other lists", 1000)
        try:
            yield
        finally:
            self._scans.release()

    def _verified(self, disable: Disable) -> tuple[bytes, bytes]:
        """The account's id, and the digest that its owner signed."""
        deployment = disable.deployment_id
        environment = self._registered(deployment).config.environment
        account_id = identity.account_id(deployment, disable.account)
        digest = typed_data.disable(deployment, environment, account_id, disable.signed_at_ms).digest()
        require_signer(digest, disable.owner_signature, disable.account.owner, "owner")
        return account_id, digest

    def _load(self, deployment_id: bytes) -> _Registered:
        with self._store.read(deployment_id) as scope:
            [(encoded,)] = scope.sql.run("SELECT deployment FROM deployments WHERE id = ?", deployment_id)
        return self._admit(Deployment.FromString(encoded))

    def _admit(self, deployment: Deployment) -> _Registered:
        public_key = parse_public_key(deployment.public_key, "deployment.public_key")
        config = decode(DeploymentConfig, deployment.config)
        own_key = self._key.public_key.format()
        if config.witness_key != own_key:
            raise invalid(f"the deployment names another witness than this one, 0x{own_key.hex()}")
        return _Registered(config, commit_sealer(self._key, public_key, identity.deployment_id(deployment)))


def _require_short(challenge: bytes) -> None:
    if len(challenge) > _MAX_CHALLENGE_BYTES:
        raise invalid(f"challenge is over the limit of {_MAX_CHALLENGE_BYTES} bytes")
