"""`require_stop_loss`, judged by the stops that the venue truly holds, and by what truly removes them."""

from tests.hostile.model.broken import require

_RULE = "require_stop_loss"


def is_covered(size, asset, stops):
    side = 1 if size > 0 else -1
    own = [stop for stop in stops if (stop.asset, stop.side) == (asset, side)]
    return sum(stop.size or abs(size) for stop in own) >= abs(size)


class Threats:
    """What the `live` requests could do to an account's stops, on the venue as this run has it behave."""

    def __init__(self, account, live):
        switches = account.unconfirmed
        self._is_scheduled = account.scheduled_ms or any(each.scheduled_ms for each in live)
        self._named = {name for each in live if not each.is_fast for _, name in each.targets}
        # By (asset, side).
        self._displaced, self._replacements = set(), []
        for request in live:
            if switches["reduce_only_displaces_triggers"]:
                self._displaced |= {(each.asset, -each.direction) for each in request.resting_exits}
            if switches["position_tpsl_replaces"] and request.grouping == "positionTpsl":
                stops = [each for each in request.triggers if each.is_stop]
                self._replacements += [
                    ((each.asset, -each.direction), request.position_stop) for each in stops
                ]

    def reach_a_new_stop(self, asset, side):
        """A cloid can be given to any order."""
        names_a_cloid = any(isinstance(name, str) for name in self._named)
        return self._is_scheduled or names_a_cloid or (asset, side) in self._displaced

    def survivors(self, stops):
        """Each at the loosest that it could be left."""
        kept = [
            self.at_loosest(stop)
            for stop in stops
            if not (
                self._is_scheduled or stop.names & self._named or (stop.asset, stop.side) in self._displaced
            )
        ]
        return [stop for stop in kept if stop.trigger]

    def at_loosest(self, stop):
        """With no trigger, if one that is no cover could replace it."""
        for position, trigger in self._replacements if stop.on_position else ():
            if position == (stop.asset, stop.side) and stop.trigger:
                is_looser = not trigger or (stop.trigger - trigger) * stop.side > 0
                stop = stop._replace(trigger=trigger) if is_looser else stop
        return stop


def require_cover_for_new_risk(account, attested, worst_case, request, threats, removed):
    """Each position has had its stop since the evidence was read. `removed` holds the oids signed away.

    What came later is not the enclave's to know: an open that fills in part loses its stop.
    """
    for leg in worst_case.legs:
        if leg.stop is not None:
            in_time = worst_case.fires_in_time(leg.asset, leg.side, leg.stop)
            require(in_time, 2, _RULE, "the stop at {} is beyond liquidation", leg.stop)
    for leg in request.legs:
        is_safe = not threats.reach_a_new_stop(leg.asset, leg.side)
        require(is_safe, 2, _RULE, "opened while an earlier signature could remove the new stop")

    uncovered = set(account.now.positions)
    for moment in account.moments_since(attested.account.positions_time_ms):
        stops = [
            stop
            for stop in threats.survivors(moment.stops)
            if stop.oid not in removed and worst_case.fires_in_time(stop.asset, stop.side, stop.trigger)
        ]
        uncovered = {asset for asset in uncovered if not is_covered(moment.positions[asset], asset, stops)}
    require(not uncovered, 2, _RULE, "added risk while the position in {} truly had no stop", uncovered)


def require_cover_for_removal(account, request, threats):
    """Returns how many live stops the cancel or modify would remove."""
    names = {name for _, name in request.targets}
    for parent, stop in account.waiting_stops.items():
        require(not stop.names & names, 2, _RULE, "the resting open {} would lose its stop", parent)
    doomed = [threats.at_loosest(stop) for stop in account.now.stops if stop.names & names]
    require_replaced([stop for stop in doomed if stop.trigger], threats.survivors(account.now.stops))
    return len(doomed)


def require_replaced(gone, remaining):
    """A sized stop can go with its take-profit, so it replaces none."""
    for old in gone:
        replaced = any(
            (stop.asset, stop.side, stop.size) == (old.asset, old.side, 0)
            and (stop.trigger - old.trigger) * old.side >= 0
            for stop in remaining
        )
        require(replaced, 2, _RULE, "no true whole-position stop is as tight as the removed {}", old)
