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
    if builder := request.action.get("builder"):
        rule = rules.get("builder_fee")
        if not rule or builder["b"] != rule["address"] or builder["f"] > rule["max_fee_tenths_bp"]:
            yield "builder_fee"
    for _, leverage in request.changes:
        if leverage > rules.get("leverage_setting_cap", {"max_x": 0})["max_x"]:
            yield "leverage_setting_cap"
    if (request.triggers or request.cancels) and "protective_orders" not in rules:
        yield "protective_orders"
    if not request.action.get("isCross", True):
        yield "isolated_margin"
    if "require_stop_loss" in rules and request.has_small_take_profit:
        yield "require_stop_loss"
    if attested.marks.keys() >= set(request.assets):
        yield from _broken_at_marks(rules, request, attested)


def size_caps(rules, request, marks):
    """Yields (kind, used, available)."""
    if (rule := rules.get("trade_size_cap")) and not uses_exit_allowance(rules, request):
        yield "trade_size_cap", notional(request.immediate, marks) * MICRO, rule["max_usd_micro"]
    if rule := rules.get("open_size_cap"):
        yield "open_size_cap", opening_notional(request, marks) * MICRO, rule["max_usd_micro"]


def opening_notional(request, marks):
    return notional([each for each in request.immediate if not each["r"]], marks)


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


def _broken_at_marks(rules, request, attested):
    marks = attested.marks
    for kind, used, available in size_caps(rules, request, marks):
        if used > available:
            yield kind
    kind, low, high = price_band(rules, for_exit=request.is_exit)
    for order in request.immediate:
        if not low * marks[order["a"]] <= Decimal(order["p"]) <= high * marks[order["a"]]:
            yield kind
    if "protective_orders" in rules:
        for order in request.triggers:
            if not _is_protective(rules, request, order, marks[order["a"]]):
                yield "protective_orders"
    for asset, leverage in request.changes:
        if leverage > attested.markets[asset].tiers[0].max_leverage:
            yield "venue_rule"
    for leg in request.legs:
        side, direction = ("long", 1) if leg.size > 0 else ("short", -1)
        if (rule := rules.get("allowed_sides")) and side not in rule["sides"]:
            yield "allowed_sides"
        paid_nano = attested.markets[leg.asset].funding_nano_per_hour * direction
        if (rule := rules.get("funding_rate_cap")) and paid_nano > rule["max_micro_per_hour"] * 1000:
            yield "funding_rate_cap"
    if "require_stop_loss" in rules and any(leg.stop is None for leg in request.legs):
        yield "require_stop_loss"


def _is_protective(rules, request, order, mark):
    rule = rules["protective_orders"]
    trigger = order["t"]["trigger"]
    at, direction = Decimal(trigger["triggerPx"]), 1 if order["b"] else -1
    whole_size = request.immediate[0]["s"] if request.immediate else "0"
    fires_above = order["b"] == (trigger["tpsl"] == "sl")
    slippage = (Decimal(order["p"]) - at) * direction
    return (
        order["r"]
        and trigger["isMarket"]
        and (order["s"] == whole_size or "sized_triggers" in rules)
        and (at > mark if fires_above else at < mark)
        and 0 <= slippage * BPS <= rule["max_slippage_bps"] * at
    )
