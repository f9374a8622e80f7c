"""Which of an account's stops protect a position."""

from pakt_enclave.perps.account import PlacedTrigger
from pakt_enclave.perps.proposed import ProposedPerps


def is_tighter(price_e8: int, than_e8: int, *, long: bool) -> bool:
    """Whether a market that moves against the position reaches `price_e8` first."""
    return price_e8 > than_e8 if long else price_e8 < than_e8


def of_position(proposed: ProposedPerps, asset: int, *, long: bool) -> list[PlacedTrigger]:
    """Its attested market stops that have yet to fire, and that no live or proposed cancel names."""
    position = proposed.account.positions.get(asset)
    # The venue drops the stops of a position that closes, so any that are still listed are dead.
    if position is None or (position.size_e8 > 0) != long:
        return []
    mark_e8 = proposed.markets[asset].mark_e8
    cancelled = {cancel.oid for cancel in proposed.reserved.cancels}
    return [
        stop
        for stop in proposed.account.live_stops.get(asset, ())
        if stop.is_buy != long
        and is_tighter(mark_e8, stop.trigger_e8, long=long)
        and stop.oid not in cancelled
    ]


def covering(proposed: ProposedPerps, asset: int, *, long: bool) -> list[PlacedTrigger]:
    """Those of them that fire before liquidation."""
    liquidation_e8 = proposed.liquidation_e8(asset, long=long)
    stops = of_position(proposed, asset, long=long)
    return [stop for stop in stops if is_tighter(stop.trigger_e8, liquidation_e8, long=long)]


def is_replaced(proposed: ProposedPerps, order: PlacedTrigger) -> bool:
    """A sized stop can vanish with its take-profit, so only a whole-position stop replaces another."""
    long = not order.is_buy
    for stop in covering(proposed, order.asset, long=long):
        is_looser = order.is_stop and is_tighter(order.trigger_e8, stop.trigger_e8, long=long)
        if not stop.size_e8 and not is_looser:
            return True
    return False


def parts_by_stop(proposed: ProposedPerps, asset: int) -> list[tuple[int, int]]:
    """A position as sizes, each with the trigger of the stop that ends it, or zero if none does.

    Any sized stop may vanish with its take-profit, so the loosest are counted first. Nothing
    outlasts the tightest stop on the whole position.
    """
    position_e8 = proposed.account.positions[asset].size_e8
    long = position_e8 > 0
    loosest_first = sorted(
        of_position(proposed, asset, long=long), key=lambda stop: stop.trigger_e8, reverse=not long
    )
    whole_e8 = next((stop.trigger_e8 for stop in reversed(loosest_first) if not stop.size_e8), 0)
    parts, left_e8 = [], abs(position_e8)
    for stop in loosest_first:
        size_e8 = min(left_e8, stop.size_e8)
        is_too_late = whole_e8 and is_tighter(whole_e8, stop.trigger_e8, long=long)
        parts.append((size_e8, whole_e8 if is_too_late else stop.trigger_e8))
        left_e8 -= size_e8
    return [*parts, (left_e8, whole_e8)]
