"""Answers market and account queries for each configured Hyperliquid network."""

import time
from collections.abc import Hashable, Mapping
from contextlib import nullcontext

from pakt_attestor.evidence import Answer, Call
from pakt_attestor.hyperliquid.accounts import Account, AccountReader, Document
from pakt_attestor.hyperliquid.budget import Budget, weight_of
from pakt_attestor.hyperliquid.markets import Markets
from pakt_attestor.hyperliquid.reading import Lifetimes, Link, Reading, Sleep
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET, Chain
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.hyperliquid_pb2 import AccountQuery, MarketQuery
from pakt_service.caches import Recent
from pakt_venues.hyperliquid.api import Transport
from pakt_venues.hyperliquid.ids import dex_of

_NETWORKS = {CHAIN_HYPERLIQUID_MAINNET: "mainnet", CHAIN_HYPERLIQUID_TESTNET: "testnet"}
_MAX_ACCOUNTS = 20_000
_DEFAULT_LIFETIMES = Lifetimes()
_STATE_WEIGHT = weight_of("clearinghouseState")
_MARKS_WEIGHT = _STATE_WEIGHT + weight_of("metaAndAssetCtxs")


class HyperliquidSource:
    """`sleep` waits for the venue's time to catch up. Without it, only the wall clock is waited for."""

    kinds = ("hyperliquid_market", "hyperliquid_account")

    def __init__(
        self,
        transports: Mapping[Chain.ValueType, Transport],
        *,
        clock: Clock = wall_clock_ms,
        weight_per_minute: int | None = 1200,
        lifetimes: Lifetimes = _DEFAULT_LIFETIMES,
        sleep: Sleep | None = None,
    ) -> None:
        if sleep is None and clock is wall_clock_ms:
            sleep = time.sleep
        budgets: dict[Hashable, Budget] = {}
        self._networks: dict[int, _Network] = {}
        # By network, for metrics.
        self.links: dict[str, Link] = {}
        for chain, transport in transports.items():
            budget = None
            if weight_per_minute is not None:
                url = getattr(transport, "url", id(transport))
                budget = budgets.setdefault(url, Budget(weight_per_minute, clock))
            link = self.links[_NETWORKS[chain]] = Link(transport, budget, clock, sleep)
            self._networks[chain] = _Network(link, lifetimes)

    def cached(self, query: MarketQuery | AccountQuery, need: EvidenceNeed, call: Call) -> Answer | None:
        network = self._network(query.chain)
        if isinstance(query, MarketQuery):
            return network.market(query, need, call, cached_only=True)
        return network.cached_account(query, need, call)

    def read(self, query: MarketQuery | AccountQuery, need: EvidenceNeed, call: Call) -> Answer:
        network = self._network(query.chain)
        if isinstance(query, AccountQuery):
            return network.read_account(query, need, call)
        answer = network.market(query, need, call, cached_only=False)
        assert answer is not None
        return answer

    def _network(self, chain: Chain.ValueType) -> "_Network":
        if chain in self._networks:
            return self._networks[chain]
        if chain not in _NETWORKS:
            raise invalid("query.chain must be a Hyperliquid network")
        raise Fault(
            Code.EXECUTION_NOT_INTEGRATED, f"this attestor does not read Hyperliquid {_NETWORKS[chain]}"
        )


class _Network:
    def __init__(self, link: Link, lifetimes: Lifetimes) -> None:
        self._link = link
        self._lifetimes = lifetimes
        self._markets = Markets(lifetimes)
        self._accounts = Recent(_MAX_ACCOUNTS, _new_account)

    def market(self, query: MarketQuery, need: EvidenceNeed, call: Call, cached_only: bool) -> Answer | None:
        not_before_ms = need.hyperliquid.marks_ms
        refresh = need.refresh and not self._link.refresh_wait_ms(_MARKS_WEIGHT, call)
        reading = Reading(self._link, call, for_marks=True)
        if not cached_only:
            reading.wait_until(not_before_ms)
            # A refresh of marks that would still do has no claim on their reserve.
            if refresh and self._markets.market(
                Reading(self._link, call), query.asset, not_before_ms, 0, cached_only=True
            ):
                reading.for_marks = False
            # Everyone needs the main dex's marks once they lapse, so no one pays for that read.
            if (
                call.payers
                and not dex_of(query.asset)
                and not self._markets.market(Reading(self._link, call), query.asset, 0, 0, cached_only=True)
            ):
                reading.payers = ()
        after = call.ticket if refresh else 0
        market = self._markets.market(reading, query.asset, not_before_ms, after, cached_only=cached_only)
        return None if market is None else Answer(market, reading.lapses_ms - self._link.clock())

    def cached_account(self, query: AccountQuery, need: EvidenceNeed, call: Call) -> Answer | None:
        account = self._accounts[query.user]
        wait_ms = self._refresh_wait_ms(query, need, call)
        return None if need.refresh and not wait_ms else self._from_document(account, query, need, wait_ms)

    def read_account(self, query: AccountQuery, need: EvidenceNeed, call: Call) -> Answer:
        account, bounds = self._accounts[query.user], need.hyperliquid
        reading = Reading(self._link, call)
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
            after, budget = call.ticket if refresh else 0, self._link.budget
            reader = AccountReader(account, self._markets, self._lifetimes, reading, query, bounds, after)
            with budget.claim(reader.weight(), call.payers) if budget else nullcontext():
                facts = reader.read()
            now = self._link.clock()
            account.publish(Document(query, facts, now, reading.lapses_ms))
            if reader.read_now:
                account.refresh_due_ms = 0
            return Answer(facts, reading.lapses_ms - now, reader.read_now, wait_ms)

        return account.gate.run(call, read)

    def _from_document(
        self, account: Account, query: AccountQuery, need: EvidenceNeed, wait_ms: int
    ) -> Answer | None:
        now = self._link.clock()
        document = account.document(query, need.hyperliquid, now)
        return document and Answer(document.facts, document.lapses_ms - now, refresh_wait_ms=wait_ms)

    def _refresh_wait_ms(self, query: AccountQuery, need: EvidenceNeed, call: Call) -> int:
        """Zero unless a refresh is asked for and must wait. Once its time comes, it goes ahead of others."""
        if not need.refresh:
            return 0
        account, now = self._accounts[query.user], self._link.clock()
        held = len(account.holdings.value.equities) if account.holdings else 1
        asked = held if query.all_dexes else len({0, *query.dexes})
        weight = (
            _STATE_WEIGHT * (held + 2)
            + weight_of("frontendOpenOrders") * asked
            + weight_of("activeAssetData") * len(query.assets)
        )
        wait_ms = min(self._link.refresh_wait_ms(weight, call), self._lifetimes.orders_ms)
        if wait_ms and not account.refresh_due_ms:
            account.refresh_due_ms = now + wait_ms
        return max(0, min(wait_ms, account.refresh_due_ms - now))


def _new_account(user: bytes) -> Account:
    require_length(user, 20, "query.user")
    return Account()
