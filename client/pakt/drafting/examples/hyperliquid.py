"""Samples as Hyperliquid evidence, usage and actions, on the market that `samples` describes."""

import json
import math
from dataclasses import replace
from fractions import Fraction

from pakt.drafting.examples.samples import MARKET_MAX_LEVERAGE, Sample, whole_cents
from pakt.drafting.examples.scene import NOW_MS, VENUE_ACCOUNT, Scene, just_spent
from pakt.drafting.values import Json
from pakt_enclave.constraints import config, guards, invariants, losses, perpetuals, stop_loss
from pakt_enclave.constraints.base import Policy
from pakt_enclave.fields import AssetId, asset_label
from pakt_enclave.model.windows import DAY_MS
from pakt_enclave.perps.actions import Exit, Open, Protect, SetLeverage
from pakt_enclave.perps.equity import EquityHistory
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.units import (
    BPS,
    CENT,
    MICRO,
    decimal,
)
from pakt_enclave.venues.hyperliquid.evidence import account_query, market_query
from pakt_enclave.venues.hyperliquid.ids import dex_of, dexes_of
from pakt_enclave.venues.usage import Usage
from pakt_proto.v1 import hyperliquid_pb2 as pb
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.proposal_pb2 import Intent

# Prices are reckoned in ticks of a cent, so the $100 mark is BPS of them. A lot is worth a cent.
_TICK_E8, _LOT_E8, _SIZE_DECIMALS = 10**6, 10**4, 4
_MARK_E8 = BPS * _TICK_E8
_LARGEST = 2**63 - 1
_ORDER = 20 * MICRO
_EXPOSURE = 3_000 * MICRO


def base(policy: Policy, asset: AssetId) -> Sample:
    exposure_caps = [cap.max_usd_micro for cap in policy.applying_to(perpetuals.TotalExposureCap, asset)]
    caps = [
        *exposure_caps,
        *(cap.max_usd_micro for cap in policy.applying_to(guards.TradeSizeCap, asset)),
        *(cap.max_usd_micro for cap in policy.applying_to(perpetuals.OpenSizeCap, asset)),
        *(cap.max_usd_micro for cap in policy.applying_to(perpetuals.DailyOpenVolumeCap, asset)),
    ]
    notional = max(CENT, whole_cents(min([_ORDER, *caps])))
    # Large beside the equity floor, so that the floor does not hide the limits on ratios.
    floor = policy.find(invariants.EquityFloor)
    exposure = min(
        [max(_EXPOSURE, 20 * floor.floor_usd_micro if floor else 0), 10**9 * MICRO, *exposure_caps]
    )
    sample = Sample(
        asset=asset,
        action=Open,
        is_buy=all("long" in rule.sides for rule in policy.applying_to(perpetuals.AllowedSides, asset)),
        notional=notional,
        rate_bps=BPS,
        lifetime_ms=min(15, policy.require(config.ExpiryConfig).delta_secs) * 1000,
        equity=whole_cents(_LARGEST),
        position=max(0, whole_cents(exposure) - notional),
        leverage=min(
            [
                MARKET_MAX_LEVERAGE,
                *(c.max_x for c in policy.applying_to(perpetuals.LeverageSettingCap, asset)),
            ]
        ),
        stop_distance_bps=10 if policy.find(stop_loss.RequireStopLoss) else None,
    )
    return replace(sample, cost_to_leave=_cost_to_leave(policy, sample))


def _cost_to_leave(policy: Policy, sample: Sample) -> int:
    """The sample account pays the venue no fees, which leaves the builder's."""
    assert isinstance(sample.asset, int)
    stop_price = _stop_prices(sample)[0] * _TICK_E8 if sample.stop_distance_bps else 0
    worst = losses.worst_exit_price(policy, sample.asset, _MARK_E8, stop_price, long=sample.is_buy)
    builder = policy.find(perpetuals.BuilderFee)
    fee = Fraction(builder.max_fee_tenths_bp if builder else 0, 10 * BPS)
    return math.ceil(sample.notional * (abs(_MARK_E8 - worst) + fee * max(_MARK_E8, worst)) / _MARK_E8)


def scene(policy: Policy, sample: Sample) -> Scene | None:
    asset = sample.asset
    assert isinstance(asset, int)
    amounts = (sample.notional, sample.position, sample.recent_open_volume, sample.lost, abs(sample.equity))
    if not sample.notional or min(amounts) < 0 or max(amounts) > _LARGEST or _stop_prices(sample)[1] <= 0:
        return None
    action, expires_ms = _action(sample), NOW_MS + sample.lifetime_ms
    message = pb.HyperliquidAction(
        action_json=json.dumps(action),
        nonce=NOW_MS,
        expires_after_ms=expires_ms,
        vault_address=sample.vault_address,
    )
    query = account_query(policy.chain, VENUE_ACCOUNT, dexes_of(policy.assets), frozenset({asset}))
    evidence = [
        Evidence(query=market_query(policy.chain, asset), hyperliquid_market=_market(sample)),
        Evidence(query=query, hyperliquid_account=_account(sample, asset)),
    ]
    return Scene(Intent(hyperliquid_action=message), evidence, _usage(policy, sample), action)


def _action(sample: Sample) -> Json:
    if sample.action is SetLeverage:
        return {"type": "updateLeverage", "asset": sample.asset, "isCross": True, "leverage": sample.leverage}
    if sample.stop_is_sized:
        orders, grouping = [_stop(sample, sample.notional // CENT)], "na"
    elif sample.action is Protect:
        orders, grouping = [_stop(sample, 0)], "positionTpsl"
    else:
        # Above the mark the limit price sets the notional, so fewer lots keep it the same.
        lots = max(1, sample.notional // CENT * BPS // max(BPS, sample.rate_bps))
        exits = sample.action is Exit
        kind = {"limit": {"tif": "Gtc" if sample.rests else "Ioc"}}
        orders = [_order(sample, sample.is_buy, sample.rate_bps, lots, exits, kind)]
        grouping = "na"
        if sample.stop_distance_bps is not None and not exits:
            orders, grouping = [*orders, _stop(sample, lots)], "normalTpsl"
    action: Json = {"type": "order", "orders": orders, "grouping": grouping}
    if sample.builder:
        action["builder"] = {"b": f"0x{sample.builder[0].hex()}", "f": sample.builder[1]}
    return action


def _order(sample: Sample, is_buy: bool, ticks: int, lots: int, reduce_only: bool, kind: Json) -> Json:
    price, size = decimal(ticks * _TICK_E8, 8), decimal(lots * _LOT_E8, 8)
    return {"a": sample.asset, "b": is_buy, "p": price, "s": size, "r": reduce_only, "t": kind}


def _stop(sample: Sample, lots: int) -> Json:
    trigger, limit = _stop_prices(sample)
    kind = {"trigger": {"isMarket": True, "triggerPx": decimal(trigger * _TICK_E8, 8), "tpsl": "sl"}}
    return _order(sample, not sample.is_buy, limit, lots, True, kind)


def _stop_prices(sample: Sample) -> tuple[int, int]:
    """The trigger and the limit, in ticks."""
    away = -1 if sample.is_buy else 1
    trigger = BPS + away * (sample.stop_distance_bps or 1)
    return trigger, trigger + away * (trigger * sample.stop_slippage_bps // BPS)


def _market(sample: Sample) -> pb.Market:
    return pb.Market(
        time_ms=NOW_MS - sample.evidence_age_ms,
        name=asset_label(sample.asset),
        mark_e8=_MARK_E8,
        size_decimals=_SIZE_DECIMALS,
        tiers=[pb.MarginTier(max_leverage=MARKET_MAX_LEVERAGE)],
        funding_nano_per_hour=sample.funding_micro_per_hour * (1000 if sample.is_buy else -1000),
        fee_scale_micro=MICRO,
    )


def _account(sample: Sample, asset: int) -> pb.HyperliquidAccount:
    time_ms, leverage = NOW_MS - sample.evidence_age_ms, min(sample.leverage, MARKET_MAX_LEVERAGE)
    account = pb.HyperliquidAccount(
        mode="default",
        mode_time_ms=time_ms,
        fees_time_ms=time_ms,
        orders_time_ms=time_ms,
        positions_time_ms=time_ms,
        orders_read_by_ms=time_ms,
        dexes=[pb.DexEquity(dex=dex_of(asset), cross_equity_usd_micro=sample.equity)],
        settings=[
            pb.LeverageSetting(asset=asset, leverage=leverage, isolated=sample.isolated, time_ms=time_ms)
        ],
    )
    if sample.position:
        long = sample.is_buy != (sample.action is Exit)
        size = sample.position // CENT * _LOT_E8
        account.positions.add(
            asset=asset,
            size_e8=size if long else -size,
            value_usd_micro=sample.position,
            leverage=leverage,
            steady=True,
        )
        stop_e8 = (BPS - 1 if long else BPS + 1) * _TICK_E8
        account.orders.add(
            asset=asset,
            oid=1,
            is_buy=not long,
            limit_price_e8=stop_e8,
            reduce_only=True,
            trigger=pb.TRIGGER_STOP_MARKET,
            trigger_price_e8=stop_e8,
        )
    for oid in range(2, 2 + sample.resting_opens):
        account.orders.add(
            asset=asset, oid=oid, is_buy=sample.is_buy, size_e8=_LOT_E8, limit_price_e8=_MARK_E8
        )
    return account


def _usage(policy: Policy, sample: Sample) -> Usage:
    equity, fell_ms = EquityHistory(), NOW_MS - sample.lost_days_ago * DAY_MS
    for usd_micro in (sample.equity + sample.lost, sample.equity):
        equity = equity.after_seeing(dexes_of(policy.assets), usd_micro, fell_ms, policy.sub_account)
    ledger = Ledger(open_volume_usd_micro=just_spent(sample.recent_open_volume), equity=equity)
    return Usage(just_spent(sample.recent_actions), just_spent(sample.recent_exits), {policy.chain: ledger})
