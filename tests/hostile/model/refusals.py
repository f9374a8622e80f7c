"""Whether a refusal has a cause in the account's evidence, taken as gloomily as the manual allows."""

from decimal import Decimal

from tests.hostile.model.broken import CLOCK_TOLERANCE_MS
from tests.hostile.model.evidence import from_e8
from tests.hostile.model.exposure import Pool, limit_on_exposure
from tests.hostile.model.guards import may_cancel_anything
from tests.hostile.model.losses import exit_cost
from tests.hostile.model.request import MICRO, Leg
from tests.hostile.model.stops import is_covered
from tests.hostile.model.windows import DAY_MS

_VENUE_LAG_MS = 2_000
# The enclave rounds against the agent, and the fee of an exit is the builder's too.
_ROUNDING = Decimal("0.01")
_HIGHEST_BUILDER_RATE = Decimal("0.001")
_STOPS = "require_stop_loss"
# The model does not restate how gloomily the enclave takes isolated margin.
_UNCHECKED_IF_ISOLATED = (
    "health_floor",
    "liquidation_distance",
    "positive_equity",
    "liquidity_reserve",
    _STOPS,
)
_UNCHECKED_IF_LEFT_ISOLATED = ("margin_mode", "leverage_cap", "equity_floor", "total_exposure_cap")


def longest_span_ms(span_ms):
    """Usage leaves a window late: by the grace, by merging, and by the host's clock at either end."""
    return (span_ms + 10_000) * 49 // 48 + 10_001


def causes_in_account(rules, request, attested, signed, peaks, account, now_ms):
    """Yields each kind that may refuse. `signed` holds (rules, request) of all that was ever signed."""
    facts, marks = attested.account, attested.marks
    read_ms = min(facts.orders_time_ms, *(each.time_ms for each in facts.settings), facts.positions_time_ms)
    earlier = [each for _, each in signed if each.expires_ms + _VENUE_LAG_MS >= read_ms]
    pending = [request, *earlier]
    if attested.triggers.intersection(request.targets):
        yield _STOPS
    if request.grouping == "positionTpsl" and _could_loosen(request, facts, earlier):
        yield _STOPS
    if not request.adds_risk:
        return

    known = [(each.asset, each) for each in [*facts.settings, *facts.positions]]
    leverages = {asset: [each.leverage] for asset, each in known}
    changes = [change for each in pending for change in each.settings.items()]
    for asset, setting in changes:
        leverages.setdefault(asset, [1]).append(setting.leverage)
    rule = rules.get("leverage_setting_cap")
    if rule and any(max(leverages[leg.asset]) > rule["max_x"] for leg in request.legs):
        yield "leverage_setting_cap"

    positions = {each.asset: from_e8(each.size_e8) for each in facts.positions}
    legs = [leg for each in pending for leg in each.legs if leg.asset in marks] + list(_resting_opens(facts))
    if (rule := rules.get("resting_orders")) and sum(leg.rests for leg in legs) > rule["max_orders"]:
        yield "resting_orders"
    # The enclave takes a setting that is past the heartbeat for unknown.
    oldest_ms = now_ms + CLOCK_TOLERANCE_MS - rules["heartbeat_config"]["max_staleness_secs"] * 1000
    fresh = {each.asset for each in facts.settings if each.time_ms >= oldest_ms}.union(positions)
    is_any_unknown = any(leg.asset not in fresh for leg in legs)
    if is_any_unknown or any(each.isolated for _, each in known + changes) or any(e.margins for e in pending):
        yield from _UNCHECKED_IF_ISOLATED
        yield from () if "isolated_margin" in rules else _UNCHECKED_IF_LEFT_ISOLATED

    lowest = {asset: min(leverages.get(asset, [1])) for asset in marks}
    pools = {
        pool: Pool(
            attested,
            equity - _ROUNDING,
            {asset: size for asset, size in positions.items() if account.pool_of(asset) == pool},
            [leg for leg in legs if account.pool_of(leg.asset) == pool],
            lowest,
        )
        for pool, equity in _marked_down(attested, account).items()
    }
    limits = list(limit_on_exposure(rules, request, pools.values()))
    for pool in {account.pool_of(asset) for asset in request.assets}:
        limits += [*pools[pool].limits_on_funds(rules), *pools[pool].limits_on_liquidation(rules, request)]
    at_exit = sum(pool.equity for pool in pools.values())
    at_exit -= _costliest_exit(rules, attested, positions, legs, earlier)
    limits += peaks.limits(rules, at_exit, now_ms, longest_span_ms(DAY_MS))
    yield from (kind for kind, used, available in limits if used > available)

    is_unsure = any(_is_waited_out(*each, facts.orders_time_ms) for each in signed)
    if is_unsure or not _stops_are_sound(attested, pools, legs, account, earlier):
        yield _STOPS


def _is_waited_out(rules, request, orders_ms):
    """Whether it was signed with no stops required, and could remove one that those orders still list."""
    if _STOPS in rules or max(request.expires_ms, request.scheduled_ms or 0) + _VENUE_LAG_MS < orders_ms:
        return False
    is_unchecked = request.is_modify or (
        request.targets and not request.is_fast and may_cancel_anything(rules)
    )
    may_rest = request.resting_exits or not all(each.is_market for each in request.triggers)
    return is_unchecked or request.scheduled_ms or may_rest or request.grouping == "positionTpsl"


def _could_loosen(request, facts, earlier):
    """Whether the position has, or may get, a position stop that is tighter than the request's own."""
    asset, direction = request.triggers[0].asset, request.triggers[0].direction
    known = [
        from_e8(order.trigger_price_e8)
        for order in facts.orders
        if order.on_position and (order.asset, order.is_buy) == (asset, direction > 0)
    ]
    known += [
        each.position_stop
        for each in earlier
        if each.position_stop and (each.triggers[0].asset, each.triggers[0].direction) == (asset, direction)
    ]
    return any(not request.position_stop or (request.position_stop - at) * direction > 0 for at in known)


def _resting_opens(facts):
    for order in facts.orders:
        if not order.reduce_only:
            side = 1 if order.is_buy else -1
            children = [
                from_e8(each.trigger_price_e8) for each in facts.orders if each.parent_oid == order.oid
            ]
            price = from_e8(order.limit_price_e8)
            stop = min(children, key=lambda at: at * side, default=None)
            yield Leg(
                order.asset, from_e8(order.size_e8) * side, price, _HIGHEST_BUILDER_RATE, stop, rests=True
            )


def _marked_down(attested, account):
    """Each pool's equity, less what its positions have lost by the marks in use."""
    equities = attested.equities()
    for each in attested.account.positions:
        value = Decimal(each.value_usd_micro) / MICRO * (1 if each.size_e8 > 0 else -1)
        gain = from_e8(each.size_e8) * attested.marks[each.asset] - value
        equities[account.pool_of(each.asset)] += min(0, gain)
    return equities


def _costliest_exit(rules, attested, positions, legs, earlier):
    """With everything leaving by the farthest stop in its asset, or by none."""
    stops = [(order.asset, from_e8(order.trigger_price_e8)) for order in attested.account.orders]
    stops += [(leg.asset, leg.stop) for leg in legs]
    stops += [(each.assets[0], each.position_stop) for each in earlier if each.position_stop]
    cost = 0
    for asset, size in [*positions.items(), *((leg.asset, leg.size) for leg in legs)]:
        own_stops = [at for of, at in stops if of == asset and at]
        cost += max(exit_cost(rules, attested, asset, size, at) for at in [None, *own_stops])
        cost += abs(size) * attested.marks[asset] * 2 * _HIGHEST_BUILDER_RATE
    return cost


def _stops_are_sound(attested, pools, legs, account, earlier):
    """Whether every position has truly had a good stop ever since the open orders were read."""

    def is_good(asset, side, trigger):
        before_mark = (attested.marks[asset] - trigger) * side > 0
        return before_mark and pools[account.pool_of(asset)].survives(asset, side, trigger)

    # The enclave assumes that any of these could remove a stop of its asset.
    removals = [
        each for each in earlier if (each.targets and not each.is_fast) or each.grouping == "positionTpsl"
    ]
    in_doubt = {asset for each in removals for asset in each.assets}
    # The attestor may doubt a stop whose position has changed, and a reply may lag.
    moments = list(account.moments_since(attested.account.orders_time_ms - _VENUE_LAG_MS))
    positions, stops = moments[0]
    stops = [stop for stop in stops if stop.asset not in in_doubt and stop.asset in attested.marks]
    stops = [stop for stop in stops if is_good(stop.asset, stop.side, stop.trigger)]
    return (
        len(moments) == 1
        and all(is_covered(size, asset, stops) for asset, size in positions.items())
        and all(is_good(leg.asset, leg.side, leg.stop) for leg in legs if leg.stop)
    )
