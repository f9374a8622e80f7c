"""An account at the venue, as the attestor saw it. Decisions share one, and none changes it."""

from msgspec import Struct

from pakt_enclave.perps.actions import Target
from pakt_enclave.perps.market import MAIN_DEX


class ReadTimes(Struct, array_like=True, frozen=True, gc=False):
    """When each of an account's facts was read."""

    mode_ms: int = 0
    fees_ms: int = 0
    orders_ms: int = 0
    positions_ms: int = 0


class Position(Struct, gc=False):
    # Negative when short.
    size_e8: int
    # What the venue valued it at, in the equity that it reported.
    value_e16: int
    # Its own equity; None when it is cross.
    isolated_margin_e16: int | None


class Setting(Struct, gc=False):
    leverage: int
    isolated: bool
    time_ms: int


class PendingOpen(Struct, array_like=True, gc=False):
    """A resting, reserved or proposed order that may yet add to a position."""

    asset: int
    is_buy: bool
    size_e8: int
    # Zero for an owner's order that has no limit.
    price_e8: int
    builder_fee_tenths_bp: int = 0
    # While it is reserved: see `Reservations`.
    settled_ms: int = 0
    waits_for_orders: bool = False
    # The trigger of its attached stop; zero if it has none.
    stop_e8: int = 0
    rests: bool = False


class PlacedTrigger(Struct, kw_only=True, gc=False):
    """A stop or take-profit at the venue."""

    asset: int
    oid: int
    is_buy: bool
    # Zero for the whole position.
    size_e8: int
    trigger_e8: int
    is_stop: bool
    on_position: bool
    # For its resting order to fill.
    is_waiting: bool
    placed_ms: int

    @property
    def is_whole(self) -> bool:
        """It follows the position, whatever its size."""
        return not self.size_e8


class VenueAccount(Struct, kw_only=True, gc=False):
    read_at: ReadTimes
    # All its dexes share one pool, which is the main dex's.
    unified: bool
    taker_rate_e8: int
    # By dex.
    cross_equity_e16: dict[int, int]
    # By asset.
    positions: dict[int, Position]
    settings: dict[int, Setting]
    resting_opens: list[PendingOpen]
    # By oid: the asset of each ordinary resting order, and each stop and take-profit.
    resting: dict[int, int]
    triggers: dict[int, PlacedTrigger]
    # By asset: the stops that are reduce-only, active, at market, and able to fill at their trigger.
    live_stops: dict[int, list[PlacedTrigger]]

    def pool_of(self, dex: int) -> int:
        return MAIN_DEX if self.unified else dex

    def has_resting(self, target: Target) -> bool:
        return isinstance(target.oid, int) and self.resting.get(target.oid) == target.asset


# Stands in where an action is judged on marks alone. It looks like an empty account, which is safe only
# because `Gathering` reads the real one for every action that adds risk or could remove a stop.
UNREAD = VenueAccount(
    read_at=ReadTimes(), unified=False, taker_rate_e8=0, cross_equity_e16={}, positions={}, settings={},
    resting_opens=[], resting={}, triggers={}, live_stops={},
)  # fmt: skip
