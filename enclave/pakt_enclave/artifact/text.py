"""A Pakt's limits as the lines that its owner's wallet shows.

Owners sign these lines, and receipts keep them, so the text of an existing Pakt can never change:
docs/vectors/limits.json freezes it. A new kind needs nothing here, unless it brings a new unit.
"""

from collections.abc import Callable
from typing import Any

from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.constraints.base import Constraint
from pakt_enclave.fields import ETHEREUM, HYPERLIQUID, AssetField, Field, SetOf, asset_label, chain_name
from pakt_enclave.units import BPS, MICRO, date, decimal, dollars, duration, percent, usdt
from pakt_proto.limits import NEVER

# A field's name ends in its unit. The first ending that fits counts; a number with none is a count.
_UNITS: dict[str, Callable[[int], str]] = {
    "_usd_micro": dollars,
    "_tokens_micro": usdt,
    "_micro": lambda value: percent(value, of=MICRO),
    "_micro_per_hour": lambda value: f"{percent(value, of=MICRO)} per hour",
    "_bps": percent,
    "_tenths_bp": lambda value: percent(value, of=10 * BPS),
    "_centi_x": lambda value: f"{decimal(value, 2)}x",
    "_x": lambda value: f"{value}x",
    "_secs": duration,
    "_on_chain": lambda value: "asset" if value else "",
}
# By kind, the chains on which the text says that a Pakt lacks it, and those on which it does nothing.
_LOSS_CAPS = {"daily_loss_cap": HYPERLIQUID, "total_loss_cap": HYPERLIQUID, "daily_tokens_out_cap": ETHEREUM}
_NO_EFFECT = {"collateral_movement": HYPERLIQUID, "expiry_config": ETHEREUM}
_YEAR_10000 = 253_402_300_800


def limits_text(pakt: Pakt, proposer: bytes) -> list[str]:
    """Warnings first, then where and until when, then one line for each constraint, in the Pakt's order."""
    chain = pakt.policy().chain
    present = {constraint.kind for constraint in pakt.constraints}
    lines = [
        f"WARNING: no {_words(kind)}"
        for kind, chains in _LOSS_CAPS.items()
        if chain in chains and kind not in present
    ]
    if not any(proposer):
        lines.append("WARNING: no proposer, so the host can trade too")
    lines.append(f"Network: {_words(chain_name(chain))}")
    lines.append(f"Valid until: {_date(pakt.valid_until)}")
    for constraint in pakt.constraints:
        remark = " (no effect on this network)" if chain in _NO_EFFECT.get(constraint.kind, ()) else ""
        lines.append(_line(constraint) + remark)
    return lines


def _line(constraint: Constraint[Any]) -> str:
    """Such as "Rate limit: max actions 10; window 1 minute"."""
    title = _words(constraint.kind.removesuffix("_config")).capitalize()
    if constraint.scope:
        title += f" in {asset_label(constraint.scope.id)}"
    parts = []
    for name, field in constraint.layout.items():
        unit = next((ending for ending in _UNITS if name.endswith(ending)), "")
        value = getattr(constraint, name)
        text = _UNITS[unit](value) if unit else _plain(field, value)
        if not text:
            continue
        # "Allowed sides: long" needs no second "sides".
        label = "" if constraint.kind == f"allowed_{name}" else _words(name.removesuffix(unit)) + " "
        parts.append(label + text)
    return f"{title}: {'; '.join(parts)}" if parts else title


def _plain(field: Field, value: Any) -> str:
    """A value that has no unit. An absent address and an empty set have no text."""
    if value is None:
        return ""
    if isinstance(field, SetOf):
        return ", ".join(_plain(field.item, item) for item in value)
    if isinstance(field, AssetField):
        _, asset = value
        return asset_label(asset)
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)


def _date(unix_secs: int) -> str:
    if unix_secs == NEVER:
        return "disabled or replaced"
    if unix_secs >= _YEAR_10000:
        return "after the year 9999"
    return date(unix_secs)


def _words(name: str) -> str:
    return name.replace("_", " ")
