"""How a Pakt differs from the one that it replaces: what is looser, and what is tighter."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pakt.drafting.wording.guards import signing_ends
from pakt.drafting.wording.reader import Kind, Reader
from pakt.drafting.wording.terms import ADDRESSES, NUMBERS, SWITCHES, Number, Switch
from pakt_enclave.constraints.base import Constraint, Policy
from pakt_enclave.constraints.ethereum import BitcoinRecipients
from pakt_enclave.constraints.losses import LossCap
from pakt_enclave.constraints.perpetuals import AllowedSides
from pakt_enclave.fields import AssetId, chain_name

Direction = Literal["looser", "tighter", "other"]


class Change(NamedTuple):
    direction: Direction
    text: str


def changes(old: Policy, reader: Reader) -> Iterator[Change]:
    new = reader.policy
    if old.chain != new.chain:
        # No limit on one network says anything about another.
        yield Change(
            "looser", f"Network: {chain_name(old.chain)} → {chain_name(new.chain)}".replace("_", " ")
        )
        return
    yield from _markets(old, reader)
    everywhere = list(_limits(old, new, None))
    yield from everywhere
    for asset in _scoped_in_either(old, new):
        for change in _limits(old, new, asset):
            if change not in everywhere:
                yield Change(change.direction, f"In {reader.listed([asset])}: {change.text}")
    yield from _recipients(old, new)
    yield from _addresses(old, new)
    if old.valid_until != new.valid_until:
        text = f"Signing until: {signing_ends(old)} → {signing_ends(new)}"
        yield Change(_direction(is_looser=new.valid_until > old.valid_until), text)
    if all(any(isinstance(each, LossCap) for each in policy.constraints) for policy in (old, new)):
        yield Change("other", "The loss caps start again, so what has been lost so far no longer counts")


def _direction(*, is_looser: bool) -> Direction:
    return "looser" if is_looser else "tighter"


def _markets(old: Policy, reader: Reader) -> Iterator[Change]:
    before, after = old.assets, reader.policy.assets
    if before is not None and after is not None:
        if after - before:
            yield Change("looser", f"Markets added: {reader.listed(after - before)}")
        if before - after:
            yield Change("tighter", f"Markets removed: {reader.listed(before - after)}")
    elif before is not None:
        yield Change("looser", f"Markets: {reader.listed(before)} → every one, present or future")
    elif after is not None:
        yield Change("tighter", f"Markets: every one → {reader.listed(after)}")


def _scoped_in_either(old: Policy, new: Policy) -> list[AssetId]:
    scoped = {each.scope.id for each in (*old.constraints, *new.constraints) if each.scope}
    return sorted(asset for asset in scoped if old.allows(asset) and new.allows(asset))


def _in_force(policy: Policy, kind: Kind, asset: AssetId | None) -> list[Constraint[Any]]:
    """In that asset, or without one in every asset that has no limits of its own."""
    if asset is not None:
        return policy.applying_to(kind, asset)
    unscoped = policy.find(kind)
    return [unscoped] if unscoped else []


def _limits(old: Policy, new: Policy, asset: AssetId | None) -> Iterator[Change]:
    for number in NUMBERS:
        yield from _number(number, *(_in_force(policy, number.kind, asset) for policy in (old, new)))
    for switch in SWITCHES:
        yield from _switch(switch, *(bool(_in_force(policy, switch.kind, asset)) for policy in (old, new)))
    for side in ("long", "short"):
        before, after = (
            all(side in rule.sides for rule in _in_force(policy, AllowedSides, asset))  # type: ignore[attr-defined]
            for policy in (old, new)
        )
        yield from _switch(Switch(AllowedSides, f"opening {side}"), before, after)


def _number(number: Number, old: list[Constraint[Any]], new: list[Constraint[Any]]) -> Iterator[Change]:
    tightest = min if number.is_cap else max
    before, after = (tightest((getattr(c, number.field) for c in each), default=None) for each in (old, new))
    if before == after:
        return
    if before is not None and after is not None:
        is_looser = after > before if number.is_cap else after < before
    elif number.bounds_a_power:
        # The power itself has come or gone, which its switch reports.
        return
    else:
        is_looser = after is None
    was, will_be = ("none" if value is None else number.show(value) for value in (before, after))
    yield Change(_direction(is_looser=is_looser), f"{number.label}: {was} → {will_be}")


def _switch(switch: Switch, was_present: bool, is_present: bool) -> Iterator[Change]:
    if was_present == is_present:
        return
    is_allowed = is_present if switch.permits else not is_present
    verb = "Now allows" if is_allowed else "No longer allows"
    yield Change(_direction(is_looser=is_allowed), f"{verb} {switch.what}")


def _recipients(old: Policy, new: Policy) -> Iterator[Change]:
    before, after = (set(getattr(policy.find(BitcoinRecipients), "addresses", ())) for policy in (old, new))
    for address in sorted(before ^ after):
        yield from _switch(
            Switch(BitcoinRecipients, f"paying {address}"), address in before, address in after
        )


def _addresses(old: Policy, new: Policy) -> Iterator[Change]:
    for kind, field, label in ADDRESSES:
        before, after = (getattr(policy.find(kind), field, None) for policy in (old, new))
        if before != after:
            yield Change("other", f"{label}: {_address(before)} → {_address(after)}")


def _address(value: bytes | int | None) -> str:
    if value is None:
        return "none"
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)
