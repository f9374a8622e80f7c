"""Hyperliquid's evidence: the queries that ask for it, and the perps model that it is read into."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct, msgpack

from pakt_enclave.cache import Cache
from pakt_enclave.perps.account import PendingOpen, PlacedTrigger, Position, ReadTimes, Setting, VenueAccount
from pakt_enclave.perps.market import MAIN_DEX, Market, Tier
from pakt_enclave.units import E8, E16_PER_MICRO
from pakt_enclave.venues.hyperliquid.ids import dex_of
from pakt_proto.v1 import hyperliquid_pb2 as pb
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceQuery

_STANDARD_MODES = ("default", "disabled")
_UNIFIED_MODE = "unifiedAccount"
# Any other type is never cover, and is not the agent's to cancel.
_KNOWN_TRIGGERS = (pb.TRIGGER_STOP_MARKET, pb.TRIGGER_STOP_LIMIT, pb.TRIGGER_TAKE_PROFIT)


@lru_cache(maxsize=2048)
def market_query(chain: int, asset: int) -> bytes:
    return EvidenceQuery(hyperliquid_market=pb.MarketQuery(chain=chain, asset=asset)).SerializeToString()  # type: ignore[arg-type]


def account_query(chain: int, user: bytes, dexes: Iterable[int] | None, assets: Iterable[int]) -> bytes:
    """Covers `dexes`, or all if None, and the dexes of `assets`, whose leverage settings it asks for."""
    return _account_queries[msgpack.encode((chain, user, dexes and sorted(dexes), sorted(assets)))]


def _encode_account_query(arguments: bytes) -> bytes:
    chain, user, dexes, assets = msgpack.decode(arguments)
    covered = [] if dexes is None else sorted({MAIN_DEX, *dexes, *map(dex_of, assets)})
    query = pb.AccountQuery(chain=chain, user=user, dexes=covered, all_dexes=dexes is None, assets=assets)
    return EvidenceQuery(hyperliquid_account=query).SerializeToString()


_account_queries = Cache(_encode_account_query, generation_bytes=320 * 1024)


def parse_market(evidence: Evidence) -> Market:
    facts = evidence.hyperliquid_market
    dex = dex_of(EvidenceQuery.FromString(evidence.query).hyperliquid_market.asset)
    can_be_margined = facts.mark_e8 and facts.tiers
    market = Market(
        name=facts.name or "the asset",
        dex=dex,
        # A HIP-3 market is named after its dex, as in xyz:TSLA.
        dex_name="main" if dex == MAIN_DEX else facts.name.partition(":")[0],
        time_ms=facts.time_ms,
        terms_time_ms=facts.terms_time_ms,
        mark_e8=facts.mark_e8,
        lot_e8=E8 // 10 ** min(facts.size_decimals, 8),
        max_leverage=max(1, facts.tiers[0].max_leverage) if facts.tiers else 0,
        tiers=[],
        funding_nano_per_hour=facts.funding_nano_per_hour,
        fee_scale_micro=facts.fee_scale_micro,
        unsupported=facts.unsupported or ("" if can_be_margined else "has no mark or no margin table"),
        isolated_only=bool(facts.isolated_only and can_be_margined),
    )
    for tier in facts.tiers:
        # Maintenance is half the initial margin at the tier's highest leverage, and has no steps.
        divisor = 2 * max(1, tier.max_leverage)
        bound_e16 = tier.lower_bound_usd_micro * E16_PER_MICRO if market.tiers else 0
        deduction_e16 = bound_e16 // divisor - market.maintenance_e16(bound_e16) if market.tiers else 0
        market.tiers.insert(0, Tier(bound_e16, divisor, deduction_e16))
    return market


class AttestedAccount(Struct, kw_only=True, gc=False):
    account: VenueAccount
    # Empty if opens can be judged in it.
    unsupported_mode: str
    # The assets whose setting was read on its own, and not with a position.
    flat_assets: list[int]
    # A position changed after the orders were read, and may have taken its stops with it.
    has_outdated_stops: bool
    # Of the sized stops on positions. One that is newer than the positions may be for a fill that they lack.
    newest_stop_ms: int
    # An order that filled between the two reads is then in one of them at least.
    has_positions_after_orders: bool


def parse_account(evidence: Evidence) -> AttestedAccount:
    facts = evidence.hyperliquid_account
    account = VenueAccount(
        read_at=ReadTimes(
            facts.mode_time_ms, facts.fees_time_ms, facts.orders_time_ms, facts.positions_time_ms
        ),
        unified=facts.mode == _UNIFIED_MODE,
        taker_rate_e8=facts.taker_rate_e8,
        cross_equity_e16={dex.dex: dex.cross_equity_usd_micro * E16_PER_MICRO for dex in facts.dexes[:]},
        positions={},
        settings={
            each.asset: Setting(each.leverage, each.isolated, each.time_ms) for each in facts.settings[:]
        },
        resting_opens=[],
        resting={},
        triggers={},
        live_stops={},
    )
    flat_assets = list(account.settings)
    orders = facts.orders[:]
    waiting_stops = {order.parent_oid: order for order in orders if order.inactive and _is_market_stop(order)}
    for order in orders:
        _add_order(account, order, waiting_stops.get(order.oid))
    has_outdated_stops, newest_stop_ms = False, 0
    for held in facts.positions[:]:
        margin_e16 = held.isolated_margin_usd_micro * E16_PER_MICRO if held.isolated else None
        account.positions[held.asset] = Position(
            held.size_e8, held.value_usd_micro * E16_PER_MICRO, margin_e16
        )
        account.settings[held.asset] = Setting(held.leverage, held.isolated, facts.positions_time_ms)
        if held.asset in account.live_stops and not held.steady:
            has_outdated_stops = True
        for stop in account.live_stops.get(held.asset, ()):
            if stop.size_e8:
                newest_stop_ms = max(newest_stop_ms, stop.placed_ms)
    if account.unified:
        # Its perp figures are not its equity.
        isolated_e16 = sum(max(0, each.isolated_margin_e16 or 0) for each in account.positions.values())
        account.cross_equity_e16 = {MAIN_DEX: facts.spot_usdc_micro * E16_PER_MICRO - isolated_e16}
    is_supported = account.unified or facts.mode in _STANDARD_MODES
    return AttestedAccount(
        account=account,
        unsupported_mode="" if is_supported else facts.mode or "an unknown",
        flat_assets=flat_assets,
        has_outdated_stops=has_outdated_stops,
        newest_stop_ms=newest_stop_ms,
        has_positions_after_orders=0 < facts.orders_read_by_ms <= facts.positions_time_ms,
    )


def _add_order(account: VenueAccount, order: pb.OpenOrder, its_stop: pb.OpenOrder | None) -> None:
    if not order.reduce_only:
        stop_e8 = its_stop.trigger_price_e8 if its_stop and its_stop.size_e8 >= order.size_e8 else 0
        pending = PendingOpen(
            order.asset, order.is_buy, order.size_e8, order.limit_price_e8, stop_e8=stop_e8, rests=True
        )
        account.resting_opens.append(pending)
    if not order.trigger:
        account.resting[order.oid] = order.asset
    if order.trigger not in _KNOWN_TRIGGERS:
        return
    trigger = account.triggers[order.oid] = PlacedTrigger(
        asset=order.asset,
        oid=order.oid,
        is_buy=order.is_buy,
        size_e8=order.size_e8,
        trigger_e8=order.trigger_price_e8,
        is_stop=order.trigger != pb.TRIGGER_TAKE_PROFIT,
        on_position=order.on_position or not order.size_e8,
        is_waiting=order.inactive,
        placed_ms=order.placed_ms,
    )
    if _is_market_stop(order) and not order.inactive:
        account.live_stops.setdefault(order.asset, []).append(trigger)


def _is_market_stop(order: pb.OpenOrder) -> bool:
    """One that can only reduce the position, and can fill at its trigger."""
    room_e8 = order.limit_price_e8 - order.trigger_price_e8
    can_fill = room_e8 >= 0 if order.is_buy else room_e8 <= 0
    return order.trigger == pb.TRIGGER_STOP_MARKET and order.reduce_only and can_fill
