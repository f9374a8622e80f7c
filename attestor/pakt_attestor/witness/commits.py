"""Checking and storing a batch of commits: the step on which every promise rests."""

from hashlib import sha256
from hmac import compare_digest

from pakt_attestor.witness import events, feed_log, listings, upgrades
from pakt_attestor.witness.accounts import Account, lock_accounts
from pakt_attestor.witness.database import Row
from pakt_attestor.witness.early_disables import EarlyDisables
from pakt_attestor.witness.records import cited_evidence
from pakt_attestor.witness.store import MAX_INTEGER, Scope, Store
from pakt_attestor.witness.tokens import Tokens
from pakt_proto.clock import Clock
from pakt_proto.commits import Commit, CommitBatch
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.limits import CLOCK_TOLERANCE_MS, MAX_FRAME_BYTES, MAX_LOOKUPS
from pakt_proto.v1.witness_service_pb2 import OpenCommitsResponse

# With its evidence. Whatever is stored must fit a page, to be read and archived.
_MAX_RECEIPT_BYTES = MAX_FRAME_BYTES // 2


def open_batch(
    store: Store, deployment: bytes, batch: CommitBatch, clock: Clock, early: EarlyDisables, tokens: Tokens
) -> OpenCommitsResponse:
    """Returns only once the batch is durable."""
    commits = batch.commits
    evidence = {sha256(piece).digest(): piece for piece in batch.evidence}
    ids = {commit.account_id for commit in commits}
    new_ids = {
        commit.account_id for commit in commits if commit.sequence == 1 and len(commit.account_id) == 32
    }
    exclusive = False
    while True:
        with store.write(deployment, exclusive=exclusive) as scope:
            accounts = lock_accounts(scope, ids, create=new_ids)
            early.apply(scope, accounts)
            now = clock()
            standing = upgrades.standing_of(scope, batch.measurement, now)
            if standing.changes_live_code and not exclusive:
                # Start again, once the old code's batches under way have ended.
                exclusive = True
                continue
            if standing.refusal and (batch.export or not commits):
                raise standing.refusal
            upgrades.complete(scope, batch.measurement, standing)
            opening = _Opening(scope, batch.epoch, now, standing.refusal, accounts, evidence, tokens)
            response = opening.run(commits)
            if batch.export:
                response.key_statement = events.release_export(scope, batch.export, now)
            return response


class _Opening:
    """One batch, with its accounts locked. Each commit sees the effect of those before it."""

    def __init__(
        self,
        scope: Scope,
        claimed_epoch: int,
        now: int,
        refusal: Fault | None,
        accounts: dict[bytes, Account],
        evidence: dict[bytes, bytes],
        tokens: Tokens,
    ) -> None:
        self._scope = scope
        self._claimed_epoch = claimed_epoch
        self._now = now
        self._refusal = refusal
        self._accounts = accounts
        self._evidence = evidence
        self._tokens = tokens
        self._changed: dict[int, Account] = {}
        self._requests: list[Row] = []
        self._receipts: list[Row] = []
        self._listings: list[listings.Listing] = []
        self._cited: set[bytes] = set()

    def run(self, commits: list[Commit]) -> OpenCommitsResponse:
        # An account without a row gets number 0, under which nothing is ever stored.
        accounts = [self._accounts.get(commit.account_id) or Account() for commit in commits]
        ids = [
            account.request_id(commit.request_hash) for account, commit in zip(accounts, commits, strict=True)
        ]
        answers = self._stored_answers(ids)
        response = OpenCommitsResponse(epoch=self._scope.epoch)
        for commit, account, request_id in zip(commits, accounts, ids, strict=True):
            try:
                if request_id in answers:
                    response.results.add(answer=_require_held(answers[request_id]), replayed=True)
                    continue
                self._check(commit, account)
                cited = self._require_complete(commit, account)
            except Fault as fault:
                response.results.add(fault=fault.to_message())
                continue
            answers[request_id] = answer = commit.answer
            self._advance(commit, account, request_id, answer)
            self._cited.update(cited)
            response.results.add(answer=answer, sealed_state=account.sealed_state)
        self._save()
        return response

    def _stored_answers(self, request_ids: list[bytes]) -> dict[bytes, bytes | None]:
        sql = """SELECT id,
            (SELECT answer FROM receipts r WHERE r.account = q.account AND r.sequence = q.sequence)
            FROM requests q WHERE id IN (?*)"""
        return dict(self._scope.sql.run(sql, request_ids))

    def _check(self, commit: Commit, account: Account) -> None:
        # The host reads these messages, so none quotes the commit.
        if self._refusal:
            raise Fault(self._refusal.code, self._refusal.message)
        if self._claimed_epoch != self._scope.epoch:
            raise Fault(Code.STATE_CONFLICT, f"the witness is in another epoch, {self._scope.epoch}")
        if commit.starting_state_hash != sha256(account.sealed_state or b"").digest():
            raise Fault(Code.STATE_CONFLICT, "the starting state is not the account's latest")
        if commit.sequence != account.sequence + 1:
            raise Fault(Code.STATE_CONFLICT, "the sequence number is not the account's next")
        if commit.activation_ms:
            self._check_date(commit, account)
        elif commit.is_activation:
            self._check_token(commit, account)
        elif account.active_epoch != self._scope.epoch:
            raise Fault(
                Code.PAKT_NOT_ACTIVE,
                "the activation was disabled, or voided by a new epoch: only a new one resumes trading",
            )
        if abs(commit.time_ms - self._now) > CLOCK_TOLERANCE_MS:
            raise Fault(
                Code.CLOCK_SKEW,
                f"the assumed time is over {CLOCK_TOLERANCE_MS} ms from the witness's, {self._now} ms",
            )

    def _check_token(self, commit: Commit, account: Account) -> None:
        if not compare_digest(commit.token, self._tokens.current(self._scope, commit.account_id, account)):
            raise Fault(
                Code.PAKT_NOT_ACTIVE,
                "the activation's token is not the current one: another activation, a disable or a new epoch "
                "came after it, and the owner must sign again",
            )

    def _check_date(self, commit: Commit, account: Account) -> None:
        """For an activation signed for release 0.1.0, which has no token."""
        if commit.activation_ms <= account.void_through_ms:
            raise Fault(
                Code.PAKT_NOT_ACTIVE,
                f"the owner disabled every activation signed up to {account.void_through_ms} ms: "
                "only a new one resumes trading",
            )
        if commit.activation_ms <= self._scope.epoch:
            raise Fault(
                Code.PAKT_NOT_ACTIVE,
                f"the activation was signed before the witness's epoch began, at {self._scope.epoch} ms: "
                "the owner must sign again",
            )

    def _require_complete(self, commit: Commit, account: Account) -> list[bytes]:
        """Returns the evidence cited. A made-up deployment can seal anything, and must spoil only itself."""
        if not (
            account.number
            and len(commit.request_hash) == len(commit.receipt_hash) == 32
            and commit.activation_ms <= MAX_INTEGER
            and commit.sealed_state
        ):
            raise invalid("the commit is malformed")
        cited = cited_evidence(commit.inputs)
        try:
            size = len(commit.answer) + len(commit.inputs) + sum(len(self._evidence[key]) for key in cited)
        except KeyError:
            raise invalid("the commit cites evidence that its batch lacks") from None
        if size > _MAX_RECEIPT_BYTES or len(cited) > MAX_LOOKUPS:
            raise invalid(
                f"a receipt is limited to {MAX_LOOKUPS} pieces of evidence and {_MAX_RECEIPT_BYTES} bytes"
            )
        return cited

    def _advance(self, commit: Commit, account: Account, request_id: bytes, answer: bytes) -> None:
        account.sequence += 1
        account.sealed_state = commit.sealed_state
        account.receipt_hash = commit.receipt_hash
        account.activation_ms = commit.activation_ms
        if commit.is_activation:
            account.activation_sequence = account.sequence
            account.active_epoch = 0 if commit.activation_ms else self._scope.epoch
            self._listings.append(
                listings.listing_of(account.number, self._scope.deployment, commit.account_id, commit.inputs)
            )
        account.live_until_ms = max(account.live_until_ms, min(commit.signature_expires_ms, MAX_INTEGER))
        self._changed[account.number] = account
        self._requests.append((request_id, account.number, account.sequence))
        self._receipts.append(
            (account.number, account.sequence, commit.time_ms, account.receipt_hash, answer, commit.inputs)
        )

    def _save(self) -> None:
        sql = self._scope.sql
        sql.run_many(
            """UPDATE accounts SET sequence = ?, receipt_hash = ?, activation_ms = ?, activation_sequence = ?,
            active_epoch = ?, live_until_ms = ?, sealed_state = ? WHERE number = ?""",
            [
                (
                    a.sequence,
                    a.receipt_hash,
                    a.activation_ms,
                    a.activation_sequence,
                    a.active_epoch,
                    a.live_until_ms,
                    a.sealed_state,
                    a.number,
                )
                for a in self._changed.values()
            ],
        )
        sql.run_many("INSERT INTO requests VALUES (?, ?, ?)", self._requests)
        sql.run_many("INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?)", self._receipts)
        sql.run_many(
            "INSERT INTO evidence VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            [(self._scope.deployment, cited, self._evidence[cited]) for cited in sorted(self._cited)],
        )
        listings.save(sql, self._listings)
        if self._receipts:
            earliest_ms = min(receipt[2] for receipt in self._receipts)
            feed_log.append(self._scope, (receipt[:2] for receipt in self._receipts), earliest_ms)


def _require_held(answer: bytes | None) -> bytes:
    if answer is None:
        raise Fault(Code.RECEIPT_ARCHIVED, "this request was already answered, and its receipt is archived")
    return answer
