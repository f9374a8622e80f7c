"""One network's evidence: served from what is known, read when needed, and read ahead for active accounts."""

import time
from contextlib import nullcontext, suppress
from threading import Lock
from typing import NamedTuple

from pakt_attestor.evidence import Answer, Call, Payer, next_ticket
from pakt_attestor.hyperliquid.account_reader import AccountReader
from pakt_attestor.hyperliquid.accounts import Account, Document
from pakt_attestor.hyperliquid.budget import weight_of
from pakt_attestor.hyperliquid.facts import Lifetimes
from pakt_attestor.hyperliquid.listings import Listings
from pakt_attestor.hyperliquid.markets import POLL_WEIGHT, Markets
from pakt_attestor.hyperliquid.reading import Reading
from pakt_attestor.hyperliquid.routes import STATE, Link
from pakt_proto.faults import Fault, require_length
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.hyperliquid_pb2 import AccountQuery, HyperliquidFreshness
from pakt_service.caches import Recent
from pakt_venues.hyperliquid.listings import MAIN_DEX

_MAX_ACCOUNTS = 20_000
# The budget is spare while this share of it would remain. That leaves room for refreshes, which need half.
_SPARE = 0.65
_NOT_TIGHT = 0.2
# While it is spare, slow facts are extended no further than this.
_BRIEF_EXTENSION_MS = 120_000
# How long after its last need an account is kept ready, and how many are.
_ACTIVE_MS = 33_000
_MAX_ACTIVE = 32
_AHEAD_MS = 750
_AHEAD_TIMEOUT_SECS = 3
# The enclave stops taking terms 6 s before they lapse, and a streamed mark may outlast them by 3 s.
_TERMS_AHEAD_MS = 15_000
_TERMS_CHECK_MS = 5_000


class Active(NamedTuple):
    """An account's last need."""

    query: AccountQuery
    bounds: HyperliquidFreshness
    payers: tuple[Payer, ...]
    asked_ms: int


class Network:
    def __init__(self, link: Link, lifetimes: Lifetimes) -> None:
        self.link = link
        self._lifetimes = lifetimes
        self._listings = Listings(lifetimes)
        self.markets = Markets(link, self._listings, lifetimes)
        self._accounts = Recent(_MAX_ACCOUNTS, _new_account)
        self._active: dict[bytes, Active] = {}
        self._active_lock = Lock()
        self._terms_checked_ms = 0

    def cached_account(self, query: AccountQuery, need: EvidenceNeed, call: Call) -> Answer | None:
        account = self._accounts[query.user]
        self._note_active(query, need, call)
        wait_ms = self._refresh_wait_ms(query, need, call)
        return None if need.refresh and not wait_ms else self._from_document(account, query, need, wait_ms)

    def read_account(self, query: AccountQuery, need: EvidenceNeed, call: Call) -> Answer:
        account, bounds = self._accounts[query.user], need.hyperliquid
        reading = self._reading(query, call)
        reading.wait_until(
            max(
                bounds.mode_ms,
                bounds.fees_ms,
                bounds.orders_ms,
                bounds.positions_ms,
                *bounds.settings_ms.values(),
            )
        )

        def read() -> Answer:
            wait_ms = self._refresh_wait_ms(query, need, call)
            refresh = need.refresh and not wait_ms
            # Whoever held the gate before may have read the same thing.
            if not refresh and (answer := self._from_document(account, query, need, wait_ms)):
                return answer
            reader = self._reader(
                reading,
                query,
                bounds,
                refresh_after=call.ticket if refresh else 0,
                extended_ms=self._extension_ms(reading, bounds),
            )
            # A refresh has had its turn, however much the account has cost.
            document = self._publish(reader, reading, query, spender="" if refresh else reading.user)
            if reader.read_now:
                account.refresh_due_ms = 0
            return Answer(document.facts, document.lapses_ms - document.made_ms, reader.read_now, wait_ms)

        return account.gate.run(call, read)

    def due_accounts(self) -> list[Active]:
        """The active ones whose evidence is about to lapse."""
        now = self.link.clock()
        with self._active_lock:
            recent = {
                user: each for user, each in self._active.items() if 0 <= now - each.asked_ms < _ACTIVE_MS
            }
            self._active = recent
            active = list(recent.values())
        return [
            each
            for each in active
            if not self._accounts[each.query.user].document(each.query, each.bounds, now + _AHEAD_MS)
        ]

    def read_ahead(self, active: Active) -> None:
        """Reads all that is about to lapse, or else positions alone, if the budget can spare it."""
        query, call = active.query, _call_of_our_own(active.payers)
        reading = self._reading(query, call, ahead_ms=_AHEAD_MS)

        def read() -> None:
            for extended_ms in (0, self._lifetimes.extended_ms):
                reader = self._reader(reading, query, active.bounds, extended_ms=extended_ms)
                weight = reader.weight()
                if not weight or reading.would_leave(_SPARE, weight):
                    self._publish(reader, reading, query, spender=reading.user)
                    return

        try:
            self._accounts[query.user].gate.run_if_free(read)
        except Fault:
            # Its next need will meet the fault, and report it.
            with self._active_lock:
                self._active.pop(query.user, None)

    def read_terms_ahead(self) -> None:
        """So that an open on the main dex never waits for them."""
        now, stream, lifetimes = self.link.clock(), self.link.marks, self._lifetimes
        is_in_use = stream and stream.is_live() and self.markets.were_asked_within(lifetimes.listings_ms)
        if not is_in_use or 0 <= now - self._terms_checked_ms < _TERMS_CHECK_MS:
            return
        self._terms_checked_ms = now
        reading = Reading(self.link, _call_of_our_own(), ahead_ms=_TERMS_AHEAD_MS)
        if reading.would_leave(_SPARE, POLL_WEIGHT):
            with suppress(Fault):
                self._listings.shared(MAIN_DEX).get(reading, lifetimes.terms_ms)

    def _extension_ms(self, reading: Reading, bounds: HyperliquidFreshness) -> int:
        """How old a slow fact may be: the tighter the budget, the nearer to what the need allows."""
        if reading.would_leave(_SPARE, 0):
            return _BRIEF_EXTENSION_MS
        # Accounts that were first read together would otherwise all fall due together, and overrun it.
        if reading.would_leave(_NOT_TIGHT, 0):
            return max(_BRIEF_EXTENSION_MS, (self.link.clock() - bounds.mode_ms) // 2)
        return self._lifetimes.extended_ms

    def _reading(self, query: AccountQuery, call: Call, ahead_ms: int = 0) -> Reading:
        return Reading(self.link, call, user="0x" + query.user.hex(), ahead_ms=ahead_ms)

    def _reader(
        self, reading: Reading, query: AccountQuery, bounds: HyperliquidFreshness, **options: int
    ) -> AccountReader:
        account = self._accounts[query.user]
        return AccountReader(account, self._listings, self._lifetimes, reading, query, bounds, **options)

    def _publish(
        self, reader: AccountReader, reading: Reading, query: AccountQuery, spender: str
    ) -> Document:
        budget, weight = self.link.budget, reader.weight()
        with budget.claim(weight, reading.payers, spender) if budget and weight else nullcontext():
            facts = reader.read()
        document = Document(query, facts, self.link.clock(), reading.lapses_ms)
        self._accounts[query.user].publish(document)
        return document

    def _note_active(self, query: AccountQuery, need: EvidenceNeed, call: Call) -> None:
        # A refresh's bounds do not say how old a fact may be.
        if need.refresh:
            return
        if self.link.users:
            self.link.users.slots.note("0x" + query.user.hex(), weight_of(STATE))
        with self._active_lock:
            self._active.pop(query.user, None)
            self._active[query.user] = Active(query, need.hyperliquid, call.payers, self.link.clock())
            if len(self._active) > _MAX_ACTIVE:
                del self._active[next(iter(self._active))]

    def _from_document(
        self, account: Account, query: AccountQuery, need: EvidenceNeed, wait_ms: int
    ) -> Answer | None:
        now = self.link.clock()
        document = account.document(query, need.hyperliquid, now)
        return document and Answer(document.facts, document.lapses_ms - now, refresh_wait_ms=wait_ms)

    def _refresh_wait_ms(self, query: AccountQuery, need: EvidenceNeed, call: Call) -> int:
        """Zero unless a refresh is asked for and must wait. Once its time comes, it goes ahead of others."""
        if not need.refresh:
            return 0
        account, now = self._accounts[query.user], self.link.clock()
        reader = self._reader(self._reading(query, call), query, need.hyperliquid, refresh_after=call.ticket)
        wait_ms = min(self.link.refresh_wait_ms(reader.weight(), call), self._lifetimes.orders_ms)
        # A promise further ahead was made by a clock that has since been put back.
        if wait_ms and not 0 < account.refresh_due_ms <= now + self._lifetimes.orders_ms:
            account.refresh_due_ms = now + wait_ms
        return max(0, min(wait_ms, account.refresh_due_ms - now))


def _call_of_our_own(payers: tuple[Payer, ...] = ()) -> Call:
    return Call(next_ticket(), time.monotonic() + _AHEAD_TIMEOUT_SECS, payers)


def _new_account(user: bytes) -> Account:
    require_length(user, 20, "query.user")
    return Account()
