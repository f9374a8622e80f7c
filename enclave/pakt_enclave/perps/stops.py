"""Which of an account's stops protect a position, and what could take them away.

The venue does not document three things, so each is assumed to happen: new position triggers replace
the old, cancelling a take-profit cancels the stop placed with it, and a resting reduce-only order
displaces a stop.
"""

from msgspec.structs import replace

from pakt_enclave.perps.account import PlacedTrigger, VenueAccount
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.perps.reservations import is_tighter


def with_siblings(order: PlacedTrigger, account: VenueAccount) -> list[PlacedTrigger]:
    """The stops that cancelling it could remove."""
    if order.is_stop:
        return [order]
    return [
        stop
        for stop in account.triggers.values()
        if stop.is_stop
        and (stop.asset, stop.is_buy, stop.placed_ms) == (order.asset, order.is_buy, order.placed_ms)
    ]


def at_loosest(stop: PlacedTrigger, proposed: ProposedPerps) -> PlacedTrigger:
    """As a live signature for other position triggers could leave it: with a trigger of zero, gone."""
    for pending in proposed.earlier.stops if stop.on_position else ():
        if pending.would_loosen(stop.asset, stop.is_buy, stop.trigger_e8):
            stop = replace(stop, trigger_e8=pending.trigger_e8)
    return stop


def of_position(proposed: ProposedPerps, asset: int, *, long: bool) -> list[PlacedTrigger]:
    """Its attested market stops that have yet to fire, and that nothing signed or proposed could remove."""
    account = proposed.account
    position = account.positions.get(asset)
    # The venue drops the stops of a position that closes, so any that are still listed are dead.
    if position is None or (position.size_e8 > 0) != long:
        return []
    named = [account.triggers[each.oid] for each in proposed.reserved.cancels if each.oid in account.triggers]
    cancelled = {stop.oid for order in named for stop in with_siblings(order, account)}
    mark_e8 = proposed.markets[asset].mark_e8
    stops = [
        at_loosest(stop, proposed)
        for stop in account.live_stops.get(asset, ())
        if stop.is_buy != long
        and is_tighter(mark_e8, stop.trigger_e8, long=long)
        and stop.oid not in cancelled
    ]
    return [stop for stop in stops if stop.trigger_e8]


def covering(proposed: ProposedPerps, asset: int, *, long: bool) -> list[PlacedTrigger]:
    """Those of them that fire before liquidation."""
    liquidation_e8 = proposed.liquidation_e8(asset, long=long)
    stops = of_position(proposed, asset, long=long)
    return [stop for stop in stops if is_tighter(stop.trigger_e8, liquidation_e8, long=long)]


def is_replaced(proposed: ProposedPerps, order: PlacedTrigger) -> bool:
    """A sized stop can vanish with its take-profit, so only a whole-position stop replaces another."""
    long = not order.is_buy
    for stop in covering(proposed, order.asset, long=long):
        # Both as they stand, and as a live signature could leave them.
        attested_e8 = proposed.account.triggers[stop.oid].trigger_e8
        is_looser = is_tighter(order.trigger_e8, attested_e8, long=long)
        is_looser |= is_tighter(at_loosest(order, proposed).trigger_e8, stop.trigger_e8, long=long)
        if stop.is_whole and not is_looser:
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
    whole_e8 = next((stop.trigger_e8 for stop in reversed(loosest_first) if stop.is_whole), 0)
    parts, left_e8 = [], abs(position_e8)
    for stop in loosest_first:
        size_e8 = min(left_e8, stop.size_e8)
        is_too_late = whole_e8 and is_tighter(whole_e8, stop.trigger_e8, long=long)
        parts.append((size_e8, whole_e8 if is_too_late else stop.trigger_e8))
        left_e8 -= size_e8
    return [*parts, (left_e8, whole_e8 or _loosest_in_doubt_e8(proposed, asset, loosest_first, long=long))]


def _loosest_in_doubt_e8(
    proposed: ProposedPerps, asset: int, sure: list[PlacedTrigger], *, long: bool
) -> int:
    """A stop that might be removed is no cover. But it might as well stay, and a far one is a large loss."""
    sure_oids = {stop.oid for stop in sure}
    triggers_e8 = [
        stop.trigger_e8
        for stop in proposed.account.live_stops.get(asset, ())
        if stop.is_buy != long and stop.oid not in sure_oids
    ]
    return (min if long else max)(triggers_e8, default=0)
