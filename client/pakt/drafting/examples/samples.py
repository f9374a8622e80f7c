"""The made-up situations behind a review's examples. A chain's builder turns each into evidence and an intent."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, NamedTuple

from pakt_enclave.constraints.base import Constraint
from pakt_enclave.fields import AssetId
from pakt_enclave.model.proposed import Action
from pakt_enclave.units import BPS, CENT

# The sample market has a mark of $100, lots worth one cent, ticks of one basis point, one margin
# tier and no fees, so that a sample can land exactly on a limit.
MARKET_MAX_LEVERAGE = 50


@dataclass(frozen=True)
class Sample:
    """Amounts are in micro-dollars and whole cents. One that cannot exist, such as a $0 order, is dropped."""

    asset: AssetId
    action: type[Action]
    is_buy: bool
    notional: int
    # Limit price ÷ mark.
    rate_bps: int
    lifetime_ms: int
    equity: int
    # Already held on the order's side (for an exit, on the other), and covered by a stop.
    position: int
    # The venue's setting; for a leverage change, the new one.
    leverage: int
    # How far from the mark the order's stop triggers; None for no stop.
    stop_distance_bps: int | None
    stop_slippage_bps: int = 0
    # The stop has the order's size, and is tied to no order or position.
    stop_is_sized: bool = False
    isolated: bool = False
    rests: bool = False
    # How many opens, of a cent each, already rest on the order's side.
    resting_opens: int = 0
    vault_address: bytes = b""
    evidence_age_ms: int = 0
    recent_actions: int = 0
    recent_exits: int = 0
    recent_open_volume: int = 0
    # How far equity has fallen from its highest.
    lost: int = 0
    lost_days_ago: int = 0
    # What closing the base sample's order could cost, at the worst price that the Pakt allows.
    cost_to_leave: int = 0
    # Against the order's side.
    funding_micro_per_hour: int = 0
    builder: tuple[bytes, int] | None = None

    @property
    def exposure(self) -> int:
        return self.position + self.notional

    @property
    def maintenance_bps(self) -> int:
        return BPS // (2 * MARKET_MAX_LEVERAGE)

    def at_limit(self, description: str, **changes: Any) -> "Example":
        return Example(description, True, replace(self, **changes))

    def past_limit(self, description: str, **changes: Any) -> "Example":
        return Example(description, False, replace(self, **changes))


class Example(NamedTuple):
    description: str
    # Whether its own constraint should let it through. Others may still refuse it.
    within_limit: bool
    sample: Sample


@singledispatch
def examples_of(rule: Constraint[Any], base: Sample) -> Iterable[Example]:
    """Changes to `base`, which the Pakt allows, that land at the rule's limit and just past it."""
    return ()


def whole_cents(micro: int) -> int:
    return micro // CENT * CENT
