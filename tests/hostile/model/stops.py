"""`require_stop_loss`, judged by the stops that the venue truly holds."""

from tests.hostile.model.broken import require

_RULE = "require_stop_loss"


def is_covered(size, asset, stops):
    side = 1 if size > 0 else -1
    return sum(stop.size or abs(size) for stop in stops if (stop.asset, stop.side) == (asset, side)) >= abs(
        size
    )


def require_cover_for_open(account, attested, projection, legs, doomed):
    """Each position has had its stop since the evidence was read. `doomed` holds every oid signed away.

    What came later is not the enclave's to know: an open that fills in part loses its stop.
    """

    def fires_in_time(asset, side, trigger):
        return asset in attested.marks and projection.needed_at(asset, side, trigger) < projection.equity

    for leg in legs:
        if leg.stop is not None:
            in_time = fires_in_time(leg.asset, 1 if leg.size > 0 else -1, leg.stop)
            require(in_time, 2, _RULE, "the stop at {} is beyond liquidation", leg.stop)

    uncovered = set(account.now.positions)
    for moment in account.moments_since(attested.account.positions_time_ms):
        stops = [
            stop
            for stop in moment.stops
            if stop.oid not in doomed and fires_in_time(stop.asset, stop.side, stop.trigger)
        ]
        uncovered = {asset for asset in uncovered if not is_covered(moment.positions[asset], asset, stops)}
    require(not uncovered, 2, _RULE, "opened while the position in {} truly had no stop", uncovered)


def require_cover_after_cancel(moment, oids, doomed):
    """Returns those of the oids that are live stops. A sized stop can go with its take-profit."""
    cancelled = [stop for stop in moment.stops if stop.oid in oids]
    for old in cancelled:
        replaced = any(
            (stop.asset, stop.side, stop.size) == (old.asset, old.side, 0)
            and stop.oid not in doomed
            and (stop.trigger - old.trigger) * old.side >= 0
            for stop in moment.stops
        )
        require(replaced, 2, _RULE, "no true whole-position stop is as tight as the cancelled {}", old)
    return {stop.oid for stop in cancelled}
