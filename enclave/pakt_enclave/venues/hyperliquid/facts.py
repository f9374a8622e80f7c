"""Checking a decision's evidence: is it there, is it fresh, and is it no older than what was last used."""

from collections.abc import Iterable

from msgspec.structs import replace

from pakt_enclave.model.windows import DAY_MS
from pakt_enclave.perps.account import VenueAccount
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.perps.market import Market
from pakt_enclave.perps.reservations import PendingLeverage, position_stops
from pakt_enclave.venues.base import Inputs
from pakt_enclave.venues.evidence import age_problem
from pakt_enclave.venues.hyperliquid.evidence import (
    AttestedAccount,
    account_query,
    market_query,
    parse_account,
    parse_market,
)
from pakt_enclave.venues.hyperliquid.ids import dex_of, dexes_of
from pakt_proto.limits import MAX_MARK_AGE_MS, MAX_POSITIONS_AGE_MS
from pakt_proto.v1.evidence_pb2 import EvidenceNeed
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidFreshness

_SETTINGS_REMEMBERED = 32
# Of margin tiers, funding and the rest, which change far more slowly than a mark.
_MAX_TERMS_AGE_MS = 60_000


def read_markets(
    assets: Iterable[int], ledger: Ledger, inputs: Inputs, *, allows_isolated: bool, for_exit: bool
) -> dict[int, Market]:
    """Any that cannot be used is left out, and added to the evidence's needs."""
    policy, markets = inputs.policy, {}
    max_age_ms = min(policy.max_staleness_ms, MAX_MARK_AGE_MS)
    max_terms_age_ms = min(policy.max_staleness_ms, _MAX_TERMS_AGE_MS)
    for asset in assets:
        query, problem = market_query(policy.chain, asset), ""
        last_used_ms = ledger.marks_ms.get(dex_of(asset), 0)
        if market := inputs.evidence.read(query, policy.oracle_key, parse_market):
            problem = age_problem("the mark", market.time_ms, last_used_ms, max_age_ms, inputs.now_ms)
            # An exit is judged by the mark alone.
            if market.terms_time_ms and not (problem or for_exit):
                problem = age_problem(
                    "the market's terms", market.terms_time_ms, 0, max_terms_age_ms, inputs.now_ms
                )
            if not problem:
                is_allowed = allows_isolated and market.isolated_only
                markets[asset] = replace(market, unsupported="") if is_allowed else market
                continue
        freshness = HyperliquidFreshness(marks_ms=_at_least(last_used_ms, max_age_ms, inputs))
        if not for_exit:
            freshness.terms_ms = _at_least(0, max_terms_age_ms, inputs)
        need = EvidenceNeed(query=query, hyperliquid=freshness, problem=problem, for_exit=for_exit)
        inputs.evidence.needs.append(need)
    return markets


def after_marks(ledger: Ledger, markets: dict[int, Market]) -> Ledger:
    marks_ms = dict(ledger.marks_ms)
    for market in markets.values():
        if market.mark_e8 and market.time_ms > marks_ms.get(market.dex, 0):
            marks_ms[market.dex] = market.time_ms
    return replace(ledger, marks_ms=marks_ms)


class AccountReading:
    """The account, with the settings of `traded` and of whatever live reservations could still trade."""

    def __init__(
        self, traded: Iterable[int], ledger: Ledger, inputs: Inputs, *, judges_stops: bool, has_resting: bool
    ) -> None:
        self._ledger = ledger
        self._inputs = inputs
        self._judges_stops = judges_stops
        self._has_resting = has_resting
        self._heartbeat_ms = inputs.policy.max_staleness_ms
        self._positions_age_ms = min(self._heartbeat_ms, MAX_POSITIONS_AGE_MS)
        self._assets = set(traded)
        dexes = dexes_of(inputs.policy.assets)
        for reservation in ledger.reserved.all():
            # Settings are dear to read, and releasing what has expired must never depend on affording them.
            if reservation.settled_ms > inputs.now_ms:
                self._assets.add(reservation.asset)
            elif dexes is not None and dex_of(reservation.asset) not in dexes:
                dexes = (*dexes, dex_of(reservation.asset))
        self._query = account_query(inputs.policy.chain, inputs.venue_account, dexes, self._assets)

    def read(self) -> AttestedAccount | None:
        """None, with a need added, unless it can be used."""
        attested = self._attested()
        problem = self._problem(attested) if attested else ""
        if attested is None or problem:
            need = EvidenceNeed(query=self._query, hyperliquid=self._freshness(), problem=problem)
            if attested and self._judges_stops:
                need.hyperliquid.positions_ms = max(need.hyperliquid.positions_ms, attested.newest_stop_ms)
            self._inputs.evidence.needs.append(need)
            return None
        # The attestor adds the settings of assets with resting orders. Without one, 1× is assumed.
        if stale := self._stale_settings(attested):
            settings = {
                asset: each for asset, each in attested.account.settings.items() if asset not in stale
            }
            return replace(attested, account=replace(attested.account, settings=settings))
        return attested

    def ledger_after(self, attested: AttestedAccount) -> Ledger:
        """Notes the facts as used, and releases the reservations that they show the outcome of."""
        ledger, account = self._ledger, attested.account
        settings_ms = dict(ledger.settings_ms)
        for asset in self._assets.union(attested.flat_assets):
            if asset in account.settings:
                settings_ms[asset] = account.settings[asset].time_ms
        if len(settings_ms) > _SETTINGS_REMEMBERED:
            # No heartbeat is longer than a day, so anything older is stale whatever was last used.
            settings_ms = {
                asset: ms for asset, ms in settings_ms.items() if ms >= self._inputs.now_ms - DAY_MS
            }
        reserved = ledger.reserved.not_shown_by(account)
        for change in ledger.reserved.leverages:
            if change not in reserved.leverages:
                # The setting need not be read now, so long as no earlier read of it is ever used again.
                settings_ms[change.asset] = max(settings_ms.get(change.asset, 0), change.settled_ms)
        return replace(
            ledger,
            reserved=reserved,
            account_read_at=account.read_at,
            settings_ms=settings_ms,
            position_stops=position_stops(account) if account.triggers else [],
        )

    def refresh_need(self) -> EvidenceNeed:
        """Asks for facts new enough to release every reservation that has expired."""
        needed = HyperliquidFreshness(
            steady_stops=self._judges_stops, positions_after_orders=self._has_resting
        )
        if self._judges_stops and self._ledger.stops_unsure_until_ms <= self._inputs.now_ms:
            needed.orders_ms = self._ledger.stops_unsure_until_ms
        for reservation in self._ledger.reserved.all():
            settled_ms = reservation.settled_ms
            if settled_ms <= self._inputs.now_ms:
                needed.positions_ms = max(needed.positions_ms, settled_ms)
                if reservation.waits_for_orders:
                    needed.orders_ms = max(needed.orders_ms, settled_ms)
                if isinstance(reservation, PendingLeverage):
                    needed.settings_ms[reservation.asset] = max(
                        needed.settings_ms[reservation.asset], settled_ms
                    )
        attested = self._attested()
        for asset in self._stale_settings(attested) if attested else ():
            needed.settings_ms[asset] = self._setting_at_least(asset)
        return EvidenceNeed(query=self._query, hyperliquid=needed, refresh=True)

    def _attested(self) -> AttestedAccount | None:
        policy = self._inputs.policy
        return self._inputs.evidence.read(
            self._query, policy.state_source_key, parse_account, policy.state_source_id
        )

    def _problem(self, attested: AttestedAccount) -> str:
        account, now_ms = attested.account, self._inputs.now_ms
        read, last = account.read_at, self._ledger.account_read_at
        problem = (
            age_problem("the account mode", read.mode_ms, last.mode_ms, self._heartbeat_ms, now_ms)
            or age_problem("fees", read.fees_ms, last.fees_ms, self._heartbeat_ms, now_ms)
            or age_problem("open orders", read.orders_ms, last.orders_ms, self._heartbeat_ms, now_ms)
            or age_problem("positions", read.positions_ms, last.positions_ms, self._positions_age_ms, now_ms)
        )
        if problem:
            return problem
        if read.orders_ms > read.positions_ms or (
            self._has_resting and not attested.has_positions_after_orders
        ):
            return "evidence of positions is older than that of open orders"
        for asset in self._assets:
            if asset in account.settings and (problem := self._setting_problem(account, asset)):
                return problem
        if self._judges_stops and attested.has_outdated_stops:
            return "evidence of open orders is from before a position last changed"
        if self._judges_stops and attested.newest_stop_ms > read.positions_ms:
            return "evidence of positions is from before a stop was placed"
        return ""

    def _stale_settings(self, attested: AttestedAccount) -> list[int]:
        return [
            asset
            for asset in attested.flat_assets
            if asset not in self._assets and self._setting_problem(attested.account, asset)
        ]

    def _setting_problem(self, account: VenueAccount, asset: int) -> str:
        time_ms, last_used_ms = account.settings[asset].time_ms, self._ledger.settings_ms.get(asset, 0)
        return age_problem(
            "the leverage setting", time_ms, last_used_ms, self._heartbeat_ms, self._inputs.now_ms
        )

    def _freshness(self) -> HyperliquidFreshness:
        last, inputs = self._ledger.account_read_at, self._inputs
        return HyperliquidFreshness(
            mode_ms=_at_least(last.mode_ms, self._heartbeat_ms, inputs),
            fees_ms=_at_least(last.fees_ms, self._heartbeat_ms, inputs),
            orders_ms=_at_least(last.orders_ms, self._heartbeat_ms, inputs),
            positions_ms=_at_least(last.positions_ms, self._positions_age_ms, inputs),
            settings_ms={asset: self._setting_at_least(asset) for asset in self._assets},
            steady_stops=self._judges_stops,
            positions_after_orders=self._has_resting,
        )

    def _setting_at_least(self, asset: int) -> int:
        return _at_least(self._ledger.settings_ms.get(asset, 0), self._heartbeat_ms, self._inputs)


def _at_least(last_used_ms: int, max_age_ms: int, inputs: Inputs) -> int:
    # A tenth is kept in hand, so that the fact is still fresh when it gets here.
    return max(last_used_ms, inputs.now_ms - max_age_ms * 9 // 10)
