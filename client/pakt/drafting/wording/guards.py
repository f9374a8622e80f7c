"""Keys, time and the limits on each action."""

from pakt.drafting.wording.reader import WHEN_ABSENT, Lines, Reader, review, when_absent
from pakt_enclave.constraints import config, guards, permissions, stop_loss, triggers
from pakt_enclave.constraints.base import Policy
from pakt_enclave.fields import ETHEREUM, HYPERLIQUID, chain_name
from pakt_enclave.units import (
    MICRO,
    counted,
    date,
    dollars,
    duration,
    percent,
)
from pakt_proto.limits import MAX_MARK_AGE_MS, MAX_POSITIONS_AGE_MS

_YEAR_10000 = 253_402_300_800


def signing_ends(policy: Policy) -> str:
    return (
        date(policy.valid_until) if policy.valid_until < _YEAR_10000 else "you disable or replace this Pakt"
    )


@review.register
def _(rule: config.IdentityConfig, reader: Reader) -> Lines:
    funds = f"the account 0x{rule.master_key.hex()}" if rule.master_key else "the funds at its own address"
    if reader.policy.sub_account:
        funds = "a sub-account of " + (f"0x{rule.master_key.hex()}" if rule.master_key else "its own address")
    return Lines(f"The key 0x{rule.agent_key.hex()} signs for {funds}")


@review.register
def _(rule: config.OracleConfig, reader: Reader) -> Lines:
    return Lines(not_allowed=f"Acting on prices that are not signed by 0x{rule.pubkey.hex()}")


@review.register
def _(rule: config.StateSourceConfig, reader: Reader) -> Lines:
    return Lines(
        not_allowed=f"Acting on account figures that are not signed by 0x{rule.pubkey.hex()}"
        f" as source {rule.state_source_id}"
    )


@review.register
def _(rule: config.HeartbeatConfig, reader: Reader) -> Lines:
    age = duration(rule.max_staleness_secs)
    if reader.policy.chain in ETHEREUM:
        return Lines(not_allowed=f"Acting on evidence more than {age} old")
    marks, positions = (
        duration(min(rule.max_staleness_secs, limit_ms // 1000))
        for limit_ms in (MAX_MARK_AGE_MS, MAX_POSITIONS_AGE_MS)
    )
    return Lines(
        not_allowed=f"Acting on prices more than {marks} old, adding risk on positions more than"
        f" {positions} old, or on other evidence more than {age} old"
    )


@review.register
def _(rule: config.ExpiryConfig, reader: Reader) -> Lines:
    signing = f"Signing until {signing_ends(reader.policy)}"
    if reader.policy.chain in ETHEREUM:
        return Lines(
            f"{signing}. Even after that, a signed transaction can be mined until its nonce is spent"
        )
    return Lines(signing, f"A signature that stays valid for more than {duration(rule.delta_secs)}")


@review.register
def _(rule: guards.AllowedAssets, reader: Reader) -> Lines:
    chain = chain_name(rule.only_chain())
    if rule.any_on_chain:
        margined = "" if reader.has(permissions.IsolatedMargin) else "cross-margined "
        return Lines(f"Trading any {margined}USDC perpetual on {chain}, present or future")
    names = ", ".join(reader.name_of(asset) for _, asset in rule.assets)
    return Lines(f"Trading {names} on {chain}", "Any other asset or network")


@review.register
def _(rule: guards.TradeSizeCap, reader: Reader) -> Lines:
    size, where = dollars(rule.max_usd_micro), reader.where(rule)
    return Lines(
        f"Orders of up to {size} each{where}", f"An order of more than {size}{where}{reader.but_exits()}"
    )


@when_absent(guards.TradeSizeCap)
def _(reader: Reader) -> Lines:
    caps = [c for c in reader.policy.constraints if isinstance(c, guards.SizeCap)]
    if reader.policy.chain in HYPERLIQUID:
        caps = [cap for cap in caps if not isinstance(cap, guards.CollateralMovement)]
    if any(cap.scope is None for cap in caps):
        return Lines()
    return Lines("Orders with no size cap" + ", in assets without one of their own" * bool(caps))


@review.register
def _(rule: guards.RateLimit, reader: Reader) -> Lines:
    rate = f"{counted(rule.max_actions, 'action')} in any {duration(rule.window_secs)}"
    but = reader.but_exits()
    if reader.has(permissions.RestingOrders):
        but += " and cancels" if but else ", other than for cancels"
    return Lines(f"Up to {rate}, counting each leg", f"More than {rate}{but}")


@review.register
def _(rule: guards.EffectiveRateCollar, reader: Reader) -> Lines:
    below, above = (
        percent(MICRO - rule.min_rate_micro, of=MICRO),
        percent(rule.max_rate_micro - MICRO, of=MICRO),
    )
    where, but = reader.where(rule), reader.but_exits()
    if reader.has(triggers.ProtectiveOrders):
        but += ", stops and take-profits" if but else ", other than for stops and take-profits"
    if reader.has(permissions.RestingOrders):
        return Lines(
            f"Prices from {below} below to {above} above the attested price{where}."
            " A resting buy may be any lower, and a resting sell any higher",
            f"Buying more than {above} above or selling more than {below} below the attested price{where}{but}",
        )
    return Lines(
        f"Prices from {below} below to {above} above the attested price{where}",
        f"A price more than {below} below or {above} above the attested one{where}{but}",
    )


@review.register
def _(rule: guards.CollateralMovement, reader: Reader) -> Lines:
    size = dollars(rule.max_out_usd_micro)
    if reader.policy.chain in ETHEREUM:
        return Lines(not_allowed=f"An order that sends out more than {size} of tokens")
    return Lines(f"The collateral_movement limit of {size} has no effect on Hyperliquid")


@review.register
def _(rule: guards.ExitAllowance, reader: Reader) -> Lines:
    slippage = percent(rule.max_slippage_bps)
    rate = f"{counted(rule.max_actions, 'exit')} in any {duration(reader.policy.rate_window_ms // 1000)}"
    may_rest = reader.has(permissions.RestingOrders) and not reader.has(stop_loss.RequireStopLoss)
    away = "worse than" if may_rest else "from"
    return Lines(
        f"Exits of any size within {slippage} of the attested price, up to {rate}, even when opens are refused"
        + _but_triggers(reader),
        f"An exit more than {slippage} {away} the attested price, or more than {rate}",
    )


@when_absent(guards.ExitAllowance)
def _(reader: Reader) -> Lines:
    return Lines(
        "Exits even when opens are refused, within the same size, price and rate limits as any order"
        + _but_triggers(reader)
    )


def _but_triggers(reader: Reader) -> str:
    has_triggers = reader.policy.find(triggers.ProtectiveOrders)
    return ". A stop or take-profit is not held to that price, and may slip further" if has_triggers else ""


WHEN_ABSENT[guards.RateLimit] = lambda _: Lines("Actions with no rate limit")
