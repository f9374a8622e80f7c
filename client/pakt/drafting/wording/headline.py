"""The few rows that a review leads with: loss, size, leverage and markets, in words that name no kind."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pakt.drafting.loss.figures import Loss
from pakt.drafting.wording.guards import signing_ends
from pakt.drafting.wording.reader import Reader
from pakt_enclave.constraints import ethereum, guards, invariants, permissions, perpetuals
from pakt_enclave.constraints.base import Constraint, Policy
from pakt_enclave.constraints.stop_loss import RequireStopLoss
from pakt_enclave.constraints.triggers import ProtectiveOrders
from pakt_enclave.fields import ETHEREUM
from pakt_enclave.units import BPS, decimal, dollars, percent, usdt
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_TESTNET


class Row(NamedTuple):
    # For programs; it never changes.
    topic: str
    label: str
    text: str


def headline(reader: Reader, loss: Loss) -> list[Row]:
    policy = reader.policy
    return [
        Row("loss", "Loss by trading", loss.by_trading_in_short),
        Row("further_loss", "Beyond that", loss.beyond_in_short),
        Row("size", "Size", _size(policy)),
        *(_on_ethereum(policy) if policy.chain in ETHEREUM else _on_hyperliquid(reader)),
        Row("until", "Until", _sentence(signing_ends(policy))),
    ]


def _on_ethereum(policy: Policy) -> Iterator[Row]:
    yield Row("markets", "Markets", "Sells USDT on Ethereum for BTC")
    yield Row("recipients", "Pays BTC to", ", ".join(policy.require(ethereum.BitcoinRecipients).addresses))


def _on_hyperliquid(reader: Reader) -> Iterator[Row]:
    policy = reader.policy
    yield Row("leverage", "Leverage", _leverage(policy))
    yield Row("markets", "Markets", _markets(reader))
    if policy.sub_account:
        yield Row("sub_account", "Sub-account", f"0x{policy.sub_account.hex()}")
    yield Row("stops", "Stops", _stops(policy))
    if powers := list(_powers(policy)):
        yield Row("powers", "Also allows", _sentence("; ".join(powers)))


def _size(policy: Policy) -> str:
    caps = []
    if order := policy.find(guards.TradeSizeCap):
        caps.append(f"{dollars(order.max_usd_micro)} an order")
    if opening := policy.find(perpetuals.OpenSizeCap):
        caps.append(f"{dollars(opening.max_usd_micro)} an open")
    if exposure := policy.find(perpetuals.TotalExposureCap):
        caps.append(f"{dollars(exposure.max_usd_micro)} held in all")
    if volume := policy.find(perpetuals.DailyOpenVolumeCap):
        caps.append(f"{dollars(volume.max_usd_micro)} opened in a day")
    if sold := policy.find(ethereum.DailyTokensOutCap):
        caps.append(f"{usdt(sold.max_tokens_micro)} in a day")
    text = f"Up to {', '.join(caps)}" if caps else "No cap in dollars"
    if _is_scoped(policy, guards.TradeSizeCap) or _is_scoped(policy, perpetuals.OpenSizeCap):
        text += "; some markets have caps of their own"
    return text


def _leverage(policy: Policy) -> str:
    cap = policy.find(invariants.LeverageCap)
    text = f"Up to {decimal(cap.max_centi_x, 2)}× the account" if cap else "No cap for the account"
    if not policy.find(permissions.IsolatedMargin):
        return text
    # On cross margin the venue's setting only reserves margin. Here it sets the liquidation price.
    setting = policy.find(perpetuals.LeverageSettingCap)
    most = f"{setting.max_x}×" if setting else "the venue's maximum"
    return f"{text}; an isolated position up to {most} on its own margin"


def _markets(reader: Reader) -> str:
    policy = reader.policy
    text = (
        "Every USDC perpetual, present or future" if policy.assets is None else reader.listed(policy.assets)
    )
    if policy.chain == CHAIN_HYPERLIQUID_TESTNET:
        text += ", on testnet"
    sides = policy.find(perpetuals.AllowedSides)
    if sides and len(sides.sides) == 1:
        return f"{text}; {sides.sides[0]} only"
    if _is_scoped(policy, perpetuals.AllowedSides):
        return f"{text}; sides depend on the market"
    return f"{text}; long or short"


def _stops(policy: Policy) -> str:
    if policy.find(RequireStopLoss):
        return "Required on every open"
    if policy.find(ProtectiveOrders):
        return "Not required; the agent can place them, and cancel yours"
    return "The agent cannot place any"


def _powers(policy: Policy) -> Iterator[str]:
    if policy.find(permissions.RestingOrders):
        yield "resting orders, which outlive a disable and this Pakt"
    if policy.find(permissions.IsolatedMargin):
        yield "isolated margin"
    if builder := policy.find(perpetuals.BuilderFee):
        fee = percent(builder.max_fee_tenths_bp, of=10 * BPS)
        yield f"a fee of up to {fee} of each order to the builder 0x{builder.address.hex()}"


def _is_scoped(policy: Policy, kind: type[Constraint[Any]]) -> bool:
    return any(isinstance(each, kind) and each.scope for each in policy.constraints)


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]
