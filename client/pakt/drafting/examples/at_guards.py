"""Examples at the limits that every chain has."""

from collections.abc import Iterable
from dataclasses import replace

from pakt.drafting.examples.samples import Example, Sample, examples_of, whole_cents
from pakt_enclave.constraints import config, guards
from pakt_enclave.fields import AssetId, asset_label
from pakt_enclave.perps.actions import Exit
from pakt_enclave.units import (
    BPS,
    CENT,
    MICRO,
    ceil_div,
    dollars,
    duration,
    percent,
)
from pakt_enclave.wallet.actions import GatewayOrder
from pakt_proto.limits import MAX_MARK_AGE_MS


@examples_of.register
def _(rule: config.HeartbeatConfig, base: Sample) -> Iterable[Example]:
    seconds = rule.max_staleness_secs
    if base.action is not GatewayOrder:
        seconds = min(seconds, MAX_MARK_AGE_MS // 1000)
    yield base.at_limit(f"An order on evidence {duration(seconds)} old", evidence_age_ms=seconds * 1000)
    yield base.past_limit("The same on evidence 1 ms older", evidence_age_ms=seconds * 1000 + 1)


@examples_of.register
def _(rule: config.ExpiryConfig, base: Sample) -> Iterable[Example]:
    if base.action is GatewayOrder:
        return
    lifetime_ms = rule.delta_secs * 1000
    yield base.at_limit(f"An order valid for {duration(rule.delta_secs)}", lifetime_ms=lifetime_ms)
    yield base.past_limit("The same, valid for 1 ms longer", lifetime_ms=lifetime_ms + 1)


@examples_of.register
def _(rule: guards.AllowedAssets, base: Sample) -> Iterable[Example]:
    if not rule.any_on_chain:
        listed = {asset for _, asset in rule.assets}
        candidates: Iterable[AssetId] = (
            range(len(listed) + 1)
            if isinstance(base.asset, int)
            else (number.to_bytes(20, "big") for number in range(1, len(listed) + 2))
        )
        other = next(asset for asset in candidates if asset not in listed)
        yield base.at_limit(f"An order in {asset_label(base.asset)}")
        yield base.past_limit(f"An order in {asset_label(other)}", asset=other)


@examples_of.register
def _sizes(rule: guards.SizeCap, base: Sample) -> Iterable[Example]:
    size = whole_cents(rule.limit())
    yield base.at_limit(f"An order of {dollars(size)}", notional=size, position=0)
    yield base.past_limit(f"An order of {dollars(size + CENT)}", notional=size + CENT, position=0)


@examples_of.register
def _(rule: guards.RateLimit, base: Sample) -> Iterable[Example]:
    earlier = rule.max_actions - (1 if base.stop_distance_bps is None else 2)
    window = duration(rule.window_secs)
    yield base.at_limit(f"Action number {rule.max_actions:,} within {window}", recent_actions=max(0, earlier))
    yield base.past_limit(
        f"Action number {rule.max_actions + 1:,} within {window}", recent_actions=earlier + 1
    )


@examples_of.register
def _(rule: guards.EffectiveRateCollar, base: Sample) -> Iterable[Example]:
    high, low = rule.max_rate_micro // (MICRO // BPS), ceil_div(rule.min_rate_micro, (MICRO // BPS))
    yield base.at_limit(f"A price {percent(high - BPS)} above the attested one", rate_bps=high)
    yield base.past_limit(f"A price {percent(high + 1 - BPS)} above it", rate_bps=high + 1)
    yield base.at_limit(f"A price {percent(BPS - low)} below the attested one", rate_bps=low)
    if low > 1:
        yield base.past_limit(f"A price {percent(BPS + 1 - low)} below it", rate_bps=low - 1)


@examples_of.register
def _(rule: guards.CollateralMovement, base: Sample) -> Iterable[Example]:
    return _sizes(rule, base) if base.action is GatewayOrder else ()


@examples_of.register
def _(rule: guards.ExitAllowance, base: Sample) -> Iterable[Example]:
    base = replace(base, is_buy=True)
    exit_, bps, count = Exit, rule.max_slippage_bps, rule.max_actions
    yield base.at_limit(f"An exit {percent(bps)} above the attested price", action=exit_, rate_bps=BPS + bps)
    yield base.past_limit(f"An exit {percent(bps + 1)} above it", action=exit_, rate_bps=BPS + bps + 1)
    yield base.at_limit(f"Exit number {count:,} in one window", action=exit_, recent_exits=count - 1)
    yield base.past_limit(f"Exit number {count + 1:,} in one window", action=exit_, recent_exits=count)
