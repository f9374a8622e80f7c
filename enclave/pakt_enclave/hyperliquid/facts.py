"""Reading the evidence for a decision: is it there, is it fresh, and is it no older than last time."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import msgpack

from pakt_enclave.cache import Cache
from pakt_enclave.case import Situation
from pakt_enclave.evidence import age_problem
from pakt_enclave.hyperliquid.account import FACTS, Account, FactTimes
from pakt_enclave.hyperliquid.market import Market, dex_of
from pakt_enclave.windows import DAY_MS
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import MAX_MARK_AGE_MS, MAX_POSITIONS_AGE_MS
from pakt_proto.v1.evidence_pb2 import EvidenceNeed, EvidenceQuery
from pakt_proto.v1.hyperliquid_pb2 import AccountQuery, HyperliquidFreshness, MarketQuery

_SETTINGS_REMEMBERED = 32


@lru_cache(maxsize=2048)
def market_query(chain: int, asset: int) -> bytes:
    return EvidenceQuery(hyperliquid_market=MarketQuery(chain=chain, asset=asset)).SerializeToString()  # type: ignore[arg-type]


def account_query(chain: int, user: bytes, dexes: Iterable[int] | None, assets: Iterable[int]) -> bytes:
    """Covers `dexes`, or all if None, and the dexes of `assets`, whose leverage settings it asks for."""
    return _account_queries[msgpack.encode((chain, user, dexes and sorted(dexes), sorted(assets)))]


def _encode_account_query(arguments: bytes) -> bytes:
    chain, user, dexes, assets = msgpack.decode(arguments)
    covered = [] if dexes is None else sorted({0, *dexes, *map(dex_of, assets)})
    query = AccountQuery(chain=chain, user=user, dexes=covered, all_dexes=dexes is None, assets=assets)
    return EvidenceQuery(hyperliquid_account=query).SerializeToString()


_account_queries = Cache(_encode_account_query, generation_bytes=320 * 1024)


@lru_cache(maxsize=256)
def dexes_of(assets: frozenset[int] | None) -> frozenset[int] | None:
    return None if assets is None else frozenset(map(dex_of, assets))


class Facts:
    """What cannot be used is added to the situation's needs, so that the host can fetch it all at once."""

    __slots__ = ("_account_query", "_judges_stops", "_situation", "_stale_settings", "ledger", "markets")

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._account_query = b""
        self._judges_stops = False
        self._stale_settings: list[int] = []
        self.ledger = situation.usage.on_hyperliquid(situation.policy.chain)
        self.markets: dict[int, Market] = {}

    def read_markets(self, assets: Iterable[int]) -> None:
        situation, markets, last_ms = self._situation, self.markets, self.ledger.marks_ms
        policy, evidence = situation.policy, situation.evidence
        max_age_ms = min(policy.max_staleness_ms, MAX_MARK_AGE_MS)
        for asset in assets:
            if asset in markets:
                continue
            query, floor_ms, problem = market_query(policy.chain, asset), last_ms.get(dex_of(asset), 0), ""
            if market := evidence.read(query, policy.oracle_key, Market):
                problem = age_problem("the mark", market.time_ms, floor_ms, max_age_ms, situation.now_ms)
                if not problem:
                    markets[asset] = market
                    continue
            freshness = HyperliquidFreshness(marks_ms=self._at_least(floor_ms, max_age_ms))
            evidence.needs.append(EvidenceNeed(query=query, hyperliquid=freshness, problem=problem))

    def read_account(self, traded: Iterable[int], *, judges_stops: bool) -> Account | None:
        """With the leverage settings of `traded`, and of the assets that live reservations could still trade."""
        situation, ledger = self._situation, self.ledger
        policy, source = situation.policy, situation.policy.state_source
        dexes, assets = dexes_of(policy.assets), set(traded)
        for entry in ledger.reserved.entries():
            # Settings are dear to read, and releasing what has expired must never depend on affording them.
            if entry.settled_ms > situation.now_ms:
                assets.add(entry.asset)
            elif dexes is not None:
                dexes |= {dex_of(entry.asset)}
        self._account_query = query = account_query(policy.chain, situation.venue_account, dexes, assets)
        self._judges_stops = judges_stops
        problem = ""
        if account := situation.evidence.read(query, source.pubkey, Account, source.state_source_id):
            problem = self._account_problem(account, assets)
            if not problem and judges_stops and account.has_outdated_stops():
                problem = "evidence of open orders is from before a position last changed"
            if not problem:
                # The attestor adds the settings of assets with resting orders. Without one, 1× is assumed.
                for asset in account.flat_assets:
                    if asset not in assets and self._setting_problem(account, asset):
                        self._stale_settings.append(asset)
                    else:
                        assets.add(asset)
                if self._stale_settings:
                    account = account.without_settings(self._stale_settings)
                self._remember_account(account, assets)
                return account
        mode_ms, fees_ms, orders_ms, positions_ms = map(
            self._at_least, ledger.account_ms, self._max_ages_ms()
        )
        freshness = HyperliquidFreshness(
            mode_ms=mode_ms,
            fees_ms=fees_ms,
            orders_ms=orders_ms,
            positions_ms=positions_ms,
            settings_ms={asset: self._setting_at_least(asset) for asset in assets},
            steady_stops=judges_stops,
        )
        situation.evidence.needs.append(EvidenceNeed(query=query, hyperliquid=freshness, problem=problem))
        return None

    def _account_problem(self, account: Account, assets: set[int]) -> str:
        max_ages_ms, now_ms = self._max_ages_ms(), self._situation.now_ms
        times_ms, last_ms = account.times_ms, self.ledger.account_ms
        for index, fact in enumerate(FACTS):
            if problem := age_problem(fact, times_ms[index], last_ms[index], max_ages_ms[index], now_ms):
                return problem
        _, _, orders_ms, positions_ms = times_ms
        if orders_ms > positions_ms:
            return "evidence of positions is older than that of open orders"
        for asset in assets:
            if asset in account.settings and (problem := self._setting_problem(account, asset)):
                return problem
        return ""

    def _setting_problem(self, account: Account, asset: int) -> str:
        time_ms, floor_ms = account.settings[asset].time_ms, self.ledger.settings_ms.get(asset, 0)
        situation = self._situation
        return age_problem(
            "the leverage setting", time_ms, floor_ms, situation.policy.max_staleness_ms, situation.now_ms
        )

    def _max_ages_ms(self) -> FactTimes:
        heartbeat_ms = self._situation.policy.max_staleness_ms
        return heartbeat_ms, heartbeat_ms, heartbeat_ms, min(heartbeat_ms, MAX_POSITIONS_AGE_MS)

    def _setting_at_least(self, asset: int) -> int:
        return self._at_least(self.ledger.settings_ms.get(asset, 0), self._situation.policy.max_staleness_ms)

    def _at_least(self, last_used_ms: int, max_age_ms: int) -> int:
        # A tenth is kept in hand, so that the fact is still fresh when it gets here.
        return max(last_used_ms, self._situation.now_ms - max_age_ms * 9 // 10)

    def remember_marks(self) -> None:
        last_ms = self.ledger.marks_ms
        for asset, market in self.markets.items():
            dex = dex_of(asset)
            if market.mark and market.time_ms > last_ms.get(dex, 0):
                last_ms[dex] = market.time_ms

    def _remember_account(self, account: Account, assets: set[int]) -> None:
        ledger = self.ledger
        ledger.account_ms = account.times_ms
        for asset in assets:
            if setting := account.settings.get(asset):
                ledger.settings_ms[asset] = setting.time_ms
        if len(ledger.settings_ms) > _SETTINGS_REMEMBERED:
            # No heartbeat is longer than a day, so anything older is stale whatever was last used.
            oldest_ms = self._situation.now_ms - DAY_MS
            ledger.settings_ms = {asset: ms for asset, ms in ledger.settings_ms.items() if ms >= oldest_ms}

    def refresh_needs(self) -> list[EvidenceNeed]:
        chain = self._situation.policy.chain
        needs = [EvidenceNeed(query=market_query(chain, asset), refresh=True) for asset in self.markets]
        if self._account_query:
            freshness = self.ledger.reserved.freshness_to_release(self._situation.now_ms)
            freshness.steady_stops = self._judges_stops
            for asset in self._stale_settings:
                freshness.settings_ms[asset] = self._setting_at_least(asset)
            needs.append(EvidenceNeed(query=self._account_query, hyperliquid=freshness, refresh=True))
        return needs


def unsupported(market: Market, asset: int) -> Fault:
    return Fault(Code.UNSUPPORTED_MARKET_METADATA, f"{market.name} ({asset}) {market.unsupported}")
