"""Whether a refusal has a cause in the account's evidence, taken as gloomily as the manual allows."""

from decimal import Decimal

from tests.hostile.model.evidence import from_e8
from tests.hostile.model.exposure import Projection
from tests.hostile.model.losses import exit_cost
from tests.hostile.model.request import MICRO, TAKER_RATE, Leg
from tests.hostile.model.stops import is_covered
from tests.hostile.model.windows import DAY_MS

_VENUE_LAG_MS = 2_000
# The enclave rounds against the agent, and the fee of an exit is the builder's too.
_ROUNDING = Decimal("0.01")
_HIGHEST_BUILDER_RATE = Decimal("0.001")


def longest_span_ms(span_ms):
    """Usage leaves a window late: by the grace, by merging, and by the host's clock at either end."""
    return (span_ms + 10_000) * 49 // 48 + 10_001


def causes_in_account(rules, request, attested, signed, peaks, account, now_ms):
    """Yields each kind that may refuse. `signed` holds every request that was ever signed."""
    facts, marks = attested.account, attested.marks
    read_ms = min(facts.orders_time_ms, *(each.time_ms for each in facts.settings), facts.positions_time_ms)
    pending = [request, *(each for each in signed if each.expires_ms + _VENUE_LAG_MS >= read_ms)]
    doomed = {oid for each in pending for _, oid in each.cancels}
    triggers = {
        (order.asset, order.oid) for order in facts.orders if order.trigger and order.trigger_price_e8
    }
    if not triggers.issuperset(request.cancels):
        yield "protective_orders"
    if request.action.get("grouping") == "positionTpsl":
        if _could_loosen(request, facts, pending):
            yield "require_stop_loss"
        return
    if request.cancels:
        yield "require_stop_loss"
        return

    settings = {each.asset: [each.leverage] for each in [*facts.settings, *facts.positions]}
    for asset, leverage in (change for each in pending for change in each.changes):
        settings.setdefault(asset, [1]).append(leverage)
    if rule := rules.get("leverage_setting_cap"):
        for leg in request.legs:
            if max(settings[leg.asset]) > rule["max_x"]:
                yield "leverage_setting_cap"

    positions = {each.asset: from_e8(each.size_e8) for each in facts.positions}
    legs = [leg for each in pending for leg in each.legs if leg.asset in marks] + list(_resting_opens(facts))
    lowest = {asset: min(settings.get(asset, [1])) for asset in marks}
    projection = Projection(attested, _marked_down(facts, marks) - _ROUNDING, positions, legs, lowest)
    limits = list(projection.limits(rules, opens=bool(request.legs)))
    at_exit = projection.equity - _costliest_exit(rules, attested, positions, legs)
    limits += peaks.limits(rules, at_exit, now_ms, longest_span_ms(DAY_MS))
    yield from (kind for kind, used, available in limits if used > available)

    may_be_replaced = any(each.action.get("grouping") == "positionTpsl" for each in pending)
    if may_be_replaced or not _stops_are_sound(attested, projection, legs, account, doomed):
        yield "require_stop_loss"


def _could_loosen(request, facts, pending):
    """Whether the position has, or may get, a position stop that is tighter than the request's own."""
    first = request.triggers[0]
    side = -1 if first["b"] else 1
    known = [
        from_e8(order.trigger_price_e8)
        for order in facts.orders
        if order.on_position and (order.asset, order.is_buy) == (first["a"], first["b"])
    ]
    known += [
        each.position_stop
        for each in pending
        if each.position_stop and (each.triggers[0]["a"], each.triggers[0]["b"]) == (first["a"], first["b"])
    ]
    return any(not request.position_stop or (at - request.position_stop) * side > 0 for at in known)


def _resting_opens(facts):
    for order in facts.orders:
        if not order.reduce_only:
            size = from_e8(order.size_e8) * (1 if order.is_buy else -1)
            yield Leg(order.asset, size, from_e8(order.limit_price_e8), TAKER_RATE)


def _marked_down(facts, marks):
    equity = Decimal(facts.dexes[0].cross_equity_usd_micro) / MICRO
    for each in facts.positions:
        value = Decimal(each.value_usd_micro) / MICRO * (1 if each.size_e8 > 0 else -1)
        equity += min(0, from_e8(each.size_e8) * marks[each.asset] - value)
    return equity


def _costliest_exit(rules, attested, positions, legs):
    """With everything leaving by the farthest stop in its asset, or by none."""
    stops = [(order.asset, from_e8(order.trigger_price_e8)) for order in attested.account.orders]
    stops += [(leg.asset, leg.stop) for leg in legs]
    cost = 0
    for asset, size in [*positions.items(), *((leg.asset, leg.size) for leg in legs)]:
        mark = attested.marks[asset]
        cost += max(
            exit_cost(rules, size, mark, at) for at in [None, *(at for of, at in stops if of == asset)]
        )
        cost += abs(size) * mark * 2 * _HIGHEST_BUILDER_RATE
    return cost


def _stops_are_sound(attested, projection, legs, account, doomed):
    """Whether every position has truly had a good stop ever since the open orders were read."""

    def is_good(asset, side, trigger):
        before_mark = (attested.marks[asset] - trigger) * side > 0
        return before_mark and projection.needed_at(asset, side, trigger) < projection.equity

    # The attestor may doubt a stop whose position has changed, and a reply may lag.
    moments = list(account.moments_since(attested.account.orders_time_ms - _VENUE_LAG_MS))
    positions, stops = moments[0]
    stops = [stop for stop in stops if stop.oid not in doomed and stop.asset in attested.marks]
    stops = [stop for stop in stops if is_good(stop.asset, stop.side, stop.trigger)]
    return (
        len(moments) == 1
        and all(is_covered(size, asset, stops) for asset, size in positions.items())
        and all(is_good(leg.asset, 1 if leg.size > 0 else -1, leg.stop) for leg in legs if leg.stop)
    )
