"""The limits on one Hyperliquid action by itself.

They are exact, so they judge both ways: a signature breaks none, and a refusal names only those broken.
"""

from decimal import Decimal

from tests.hostile.model.request import BPS, MICRO, notional
from tests.hostile.model.windows import DAY_MS

_NONCE_LEAD_MS = 10_000


def broken_guards(rules, request, attested, time_ms):
    """Yields the kind of each guard that the action breaks, at the time of its receipt."""
    allowed = {each["asset"]["index"] for each in rules["allowed_assets"]["assets"]}
    if not allowed.issuperset(request.assets):
        yield "allowed_assets"
    latest_ms = min(time_ms + rules["expiry_config"]["delta_secs"] * 1000, rules["valid_until"] * 1000)
    if not time_ms < request.expires_ms <= latest_ms:
        yield "expiry_config"
    if not time_ms - 2 * DAY_MS < request.nonce <= min(time_ms + _NONCE_LEAD_MS, request.expires_ms):
        yield "venue_rule"
    if request.scheduled_ms and request.scheduled_ms > time_ms + DAY_MS:
        yield "venue_rule"
    if request.vault not in (None, sub_account(rules)):
        yield "sub_account"
    if builder := request.action.get("builder"):
        rule = rules.get("builder_fee")
        if not rule or builder["b"] != rule["address"] or builder["f"] > rule["max_fee_tenths_bp"]:
            yield "builder_fee"
    for setting in request.settings.values():
        if setting.leverage > rules.get("leverage_setting_cap", {"max_x": 0})["max_x"]:
            yield "leverage_setting_cap"
    yield from (kind for kind in _permissions_needed(request) if kind not in rules)
    if not _may_name_its_targets(rules, request, attested):
        yield "protective_orders"
    if "require_stop_loss" in rules and _endangers_a_stop(request):
        yield "require_stop_loss"
    if attested.marks.keys() >= set(request.assets):
        yield from _broken_at_marks(rules, request, attested)


def sub_account(rules):
    return rules.get("sub_account", {}).get("address")


def may_cancel_anything(rules):
    return {"resting_orders", "protective_orders"} <= rules.keys() and "require_stop_loss" not in rules


def is_cancel_of_resting(rules, request, attested):
    """Such a cancel passes the rate limit."""
    if not request.is_cancel:
        return False
    if request.is_fast or may_cancel_anything(rules):
        return True
    return "resting_orders" in rules and attested.resting.issuperset(request.targets)


def size_caps(rules, request, marks):
    """Yields (kind, used, available)."""
    if (rule := rules.get("trade_size_cap")) and not uses_exit_allowance(rules, request):
        yield "trade_size_cap", notional(request.limit_orders, marks) * MICRO, rule["max_usd_micro"]
    if rule := rules.get("open_size_cap"):
        yield "open_size_cap", opening_notional(request, marks) * MICRO, rule["max_usd_micro"]


def opening_notional(request, marks):
    return notional([each for each in request.limit_orders if not each.reduce_only], marks)


def uses_exit_allowance(rules, request):
    return request.is_exit and "exit_allowance" in rules


def price_band(rules, *, for_exit):
    """The kind that bounds a limit price, and its lowest and highest ratio to the mark."""
    if for_exit and "exit_allowance" in rules:
        slippage = Decimal(rules["exit_allowance"]["max_slippage_bps"]) / BPS
        return "exit_allowance", 1 - slippage, 1 + slippage
    collar = rules["effective_rate_collar"]
    low, high = Decimal(collar["min_rate_micro"]) / MICRO, Decimal(collar["max_rate_micro"]) / MICRO
    return "effective_rate_collar", low, high


def _permissions_needed(request):
    if request.is_fast or request.kind == "scheduleCancel" or any(each.rests for each in request.orders):
        yield "resting_orders"
    if request.triggers:
        yield "protective_orders"
    if request.triggers and request.grouping == "na":
        yield "sized_triggers"
    if request.margins or any(setting.isolated for setting in request.settings.values()):
        yield "isolated_margin"


def _may_name_its_targets(rules, request, attested):
    if not request.targets or request.is_fast or may_cancel_anything(rules):
        return True
    nameable = set()
    if "protective_orders" in rules:
        nameable |= attested.triggers
    if "resting_orders" in rules:
        nameable |= attested.resting
    return nameable.issuperset(request.targets)


def _endangers_a_stop(request):
    return (
        any(leg.stop is None for leg in request.legs)
        or request.kind == "scheduleCancel"
        or request.resting_exits
        or request.has_small_take_profit
        or not all(each.is_market for each in request.triggers)
    )


def _broken_at_marks(rules, request, attested):
    marks = attested.marks
    for kind, used, available in size_caps(rules, request, marks):
        if used > available:
            yield kind
    kind, low, high = price_band(rules, for_exit=request.is_exit)
    for order in request.limit_orders:
        # A resting order may lie any distance away on its own side.
        if order.price > high * marks[order.asset] and not (order.rests and order.direction < 0):
            yield kind
        if order.price < low * marks[order.asset] and not (order.rests and order.direction > 0):
            yield kind
    for order in request.triggers if "protective_orders" in rules else ():
        if not (
            _has_allowed_shape(rules, request, order) and _has_allowed_prices(rules, request, order, marks)
        ):
            yield "protective_orders"
    for asset, setting in request.settings.items():
        market = attested.markets[asset]
        if setting.leverage > market.tiers[0].max_leverage or (market.isolated_only and not setting.isolated):
            yield "venue_rule"
    for leg in request.legs:
        if (rule := rules.get("allowed_sides")) and ("long" if leg.side > 0 else "short") not in rule[
            "sides"
        ]:
            yield "allowed_sides"
        paid_nano = attested.markets[leg.asset].funding_nano_per_hour * leg.side
        if (rule := rules.get("funding_rate_cap")) and paid_nano > rule["max_micro_per_hour"] * 1000:
            yield "funding_rate_cap"


def _has_allowed_shape(rules, request, order):
    if request.grouping == "na":
        return True
    is_whole = order.size == (request.limit_orders[0].size if request.limit_orders else 0)
    if "sized_triggers" in rules:
        return is_whole or order.size > 0
    return is_whole and order.is_market


def _has_allowed_prices(rules, request, order, marks):
    start = marks[order.asset]
    if request.grouping == "normalTpsl" and (parent := request.limit_orders[0]).rests:
        start = min(start, parent.price) if parent.direction > 0 else max(start, parent.price)
    fires_above = (order.direction > 0) == order.is_stop
    slippage = (order.price - order.trigger) * order.direction
    return (
        order.reduce_only
        and (order.trigger > start if fires_above else order.trigger < start)
        and slippage * BPS <= rules["protective_orders"]["max_slippage_bps"] * order.trigger
        and (slippage >= 0 or not order.is_market)
    )
