"""Examples of the kinds that each add a power. One with no field has no far side to show."""

from collections.abc import Iterable
from dataclasses import replace

from pakt.drafting.examples.samples import Example, Sample, examples_of
from pakt_enclave.constraints import permissions, triggers
from pakt_enclave.perps.actions import Protect


@examples_of.register
def _(rule: permissions.RestingOrders, base: Sample) -> Iterable[Example]:
    base, count = replace(base, rests=True, position=0), rule.max_orders
    yield base.at_limit(f"Resting open number {count:,}", resting_opens=count - 1)
    yield base.past_limit(f"Resting open number {count + 1:,}", resting_opens=count)


@examples_of.register
def _(rule: triggers.SizedTriggers, base: Sample) -> Iterable[Example]:
    yield base.at_limit(
        "A stop for part of a position", action=Protect, stop_distance_bps=1, stop_is_sized=True
    )


@examples_of.register
def _(rule: permissions.IsolatedMargin, base: Sample) -> Iterable[Example]:
    yield base.at_limit("An open on isolated margin", isolated=True, position=0, leverage=1)


@examples_of.register
def _(rule: permissions.SubAccount, base: Sample) -> Iterable[Example]:
    other = next(address for address in (b"\xcc" * 20, b"\xdd" * 20) if address != rule.address)
    yield base.at_limit("An order for that sub-account", vault_address=rule.address)
    yield base.past_limit("An order for another", vault_address=other)
