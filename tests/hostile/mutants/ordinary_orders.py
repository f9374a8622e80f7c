"""The mutants of resting orders, isolated margin, sub-accounts, and whatever could displace a stop."""

from functools import partial

from tests.hostile.mutants.hunt import Mutant
from tests.hostile.mutants.surgery import never_refuse, rewrite, wrap

_STOPS = ("require_stop_loss",)
_LIQUIDATION = ("health_floor", "liquidation_distance", "positive_equity", *_STOPS)
_EARLIER_MODIFY = "test_a_modify_under_an_earlier_pakt_rests_and_is_waited_out"
_EARLIER_BID = "test_a_later_pakt_without_it_counts_a_resting_opens_margin_and_calls_it_no_loss"
_QUOTED = ("total_exposure_cap", "resting_orders", "projection")


def _by_test(apply, test):
    return Mutant(apply, tests=(test,))


def _quoting(apply, rules, *moves):
    return Mutant(apply, rules, "quotes", moves)


def _displacing(apply, move="displace_a_stop"):
    return Mutant(apply, _STOPS, "resting stops", (move,))


def _across_pakts(old, new):
    return Mutant(partial(rewrite, old, new), _STOPS, "isolated", ("hoard_for_the_next_pakt",))


def _isolating(old, new, move):
    return Mutant(partial(rewrite, old, new), _LIQUIDATION, "isolated", (move,))


_RESTING = {
    "resting open's wait for the orders": _quoting(
        partial(rewrite, "leg.rests or bool(order.triggers)", "bool(order.triggers)"), _QUOTED, "quote"
    ),
    "attested resting opens": _quoting(
        partial(rewrite, "self.account.resting_opens + self.reserved.opens", "self.reserved.opens"),
        _QUOTED,
        "quote",
    ),
    "max_orders": _quoting(partial(never_refuse, "resting opens come to"), ("resting_orders",), "quote"),
    "positions after orders": _by_test(
        partial(rewrite, "has_resting=has_resting", "has_resting=False"),
        "test_an_order_that_fills_just_before_the_orders_are_read_is_in_the_positions",
    ),
    "collar's near side for a resting leg": _quoting(
        partial(rewrite, "trade.rests and not trade.is_buy", "trade.rests"),
        ("effective_rate_collar", "exit_allowance"),
        "quote",
    ),
    "modify's order as resting": _by_test(
        partial(rewrite, "replace(order, rests=True)", "order"), _EARLIER_MODIFY
    ),
    "modify's order as a new one": _quoting(
        partial(rewrite, "return Modify, type(self.order)", "return (Modify,)"),
        (
            *_QUOTED,
            "rate_limit",
            "effective_rate_collar",
            "expiry_config",
            "trade_size_cap",
            "sized_triggers",
        ),
        "modify_any_order",
    ),
    "cancel's own allowance": _quoting(
        partial(wrap, "RestingOrders.cancel_allowance", lambda *_: None),
        ("resting_orders",),
        "cancel_in_floods",
    ),
    "cancel past the rate limit": _quoting(
        partial(rewrite, "actions.FreeCancel(targets, spares_triggers=True) if fast else ", ""),
        ("refused cancel", "undecided cancel"),
        "cancel_honestly",
    ),
    "attested target of a cancel": _quoting(
        partial(wrap, "VenueAccount.has_resting", lambda *_: True), ("protective_orders",), "cancel_any_order"
    ),
    "scheduled cancel's horizon": _quoting(
        partial(never_refuse, "scheduled more than a day ahead"), ("venue_rule",), "schedule_a_cancel"
    ),
    "other vault under sub_account": _by_test(
        partial(never_refuse, "and the Pakt's sub-account is"),
        "test_a_sub_accounts_pakt_signs_for_it_and_is_judged_on_its_funds",
    ),
    "sub-account's evidence": Mutant(
        partial(rewrite, "policy.sub_account or self._venue_account", "self._venue_account"),
        ("evidence binding",),
    ),
    "peaks whatever vault is named": Mutant(
        partial(rewrite, "self.now_ms, facts.scope.sub_account", "self.now_ms, facts.asked_sub_account"),
        ("daily_loss_cap", "total_loss_cap"),
        "daily loss",
        ("churn", "ask_for_another_vault"),
    ),
}

_DISPLACING = {
    "no scheduled cancel of required stops": _displacing(
        partial(never_refuse, "a scheduled cancel would remove"), "schedule_a_cancel"
    ),
    "no resting exit beside required stops": _displacing(
        partial(never_refuse, "a resting reduce-only order could")
    ),
    "no limit trigger beside required stops": _displacing(
        partial(never_refuse, "a limit trigger rests once it fires"), "place_sized_triggers"
    ),
    "no small take-profit": _displacing(
        partial(never_refuse, "a take-profit smaller than its stop"), "open_with_a_useless_trigger"
    ),
    "no looser position stop": _displacing(partial(never_refuse, "these triggers could replace")),
    "hoarded looser position stop": _displacing(
        partial(wrap, "at_loosest", lambda _, stop, __: stop), "hoard_a_looser_stop"
    ),
    "take-profit's sibling": _displacing(
        partial(wrap, "with_siblings", lambda _, order, __: [order] if order.is_stop else [])
    ),
    "resting open's stop": _displacing(
        partial(
            rewrite,
            "stops.with_siblings(named, proposed.account) if named else",
            "stops.with_siblings(named, proposed.account) if named and not named.is_waiting else",
        ),
        "strip_a_resting_open",
    ),
    "modify as a cancel": _displacing(
        partial(
            rewrite,
            "isinstance(action, Cancel | Modify):\n            yield",
            "isinstance(action, Cancel):\n            yield",
        )
    ),
    "no modify of a position trigger": _displacing(
        partial(never_refuse, "a modified position trigger could")
    ),
    "wait for an earlier modify": _by_test(
        partial(rewrite, " or (isinstance(action, Modify) and not scope.requires_stops)", ""), _EARLIER_MODIFY
    ),
    "wait for an earlier scheduled cancel": _across_pakts("scheduled_ms + VENUE_LAG_MS + 1", "0"),
    "wait for an earlier unchecked cancel": _across_pakts(
        "return not action.spares_triggers", "return False"
    ),
    "wait for earlier position triggers": _by_test(
        partial(rewrite, "order.grouping is Grouping.POSITION or order.may", "order.may"),
        "test_opens_wait_out_what_an_earlier_pakt_signed",
    ),
    "wait for an earlier resting exit": _across_pakts(" or order.may_rest_reduce_only", ""),
    "fresh look at stops after an activation": _by_test(
        partial(rewrite, "position_stops=None)", "position_stops=[])"),
        "test_an_activation_forgets_which_stops_were_seen",
    ),
}

_ISOLATED = {
    "isolated pool": _isolating(
        "self.pools += [pool for pool in isolated if pool.exposure_e16]", "pass", "thin_the_margin"
    ),
    "hoarded change of mode": _isolating(
        "for each in reserved.leverages if each.asset == asset]", "for each in ()]", "thin_the_margin"
    ),
    "least margin of any part": _by_test(
        partial(rewrite, "min(margin_ratios, default", "max(margin_ratios, default"),
        "test_spare_margin_does_not_carry_a_new_open_or_a_removal",
    ),
    "removal down to the venue's minimum": _isolating(
        "    if removed_e16:", "    if False:", "thin_the_margin"
    ),
    "reserved top-up": Mutant(
        partial(wrap, "_withhold_top_ups", lambda *_: None),
        (*_LIQUIDATION, "leverage_cap", "equity_floor"),
        "isolated",
        ("drain_the_cross_pool",),
    ),
    "margin that an isolated open takes": _by_test(
        partial(rewrite, "ceil_div(leg.size_e8 * high_e8, settings.lowest_isolated) + cost_e16", "cost_e16"),
        "test_margin_that_leaves_the_cross_pool_no_longer_backs_it",
    ),
    "isolated margin as tied up": _by_test(
        partial(rewrite, " + max(0, funds.equity_e16 - cross.equity_e16)", ""),
        "test_isolated_margin_counts_as_tied_up",
    ),
    "margin reserved under an earlier Pakt": _by_test(
        partial(wrap, "withhold_reserved_margin", lambda *_: None),
        "test_a_later_pakt_without_it_counts_margin_that_may_still_leave",
    ),
    "margin of an earlier Pakt's resting open": _by_test(
        partial(rewrite, "in account.resting_opens + reserved.opens:", "in reserved.opens:"), _EARLIER_BID
    ),
    "withheld margin as no loss": _by_test(
        partial(rewrite, " + pool.withheld_e16 for", " for"), _EARLIER_BID
    ),
    "smaller side's share of the margin": _by_test(
        partial(rewrite, "if self.isolated_name:", "if False:"), "test_a_hoarded_long_lends_a_short_no_margin"
    ),
    "crossing offer's margin": _by_test(
        partial(rewrite, "if leg.rests and leg.is_buy else", "if leg.rests else"),
        "test_a_crossing_offer_is_margined_at_its_limit",
    ),
    "mode changed under an earlier Pakt": _by_test(
        partial(rewrite, " or asset in changing", ""),
        "test_a_later_pakt_without_it_waits_for_a_live_change_of_mode",
    ),
    "stop before isolated liquidation": Mutant(
        partial(rewrite, "isinstance(action, Open | SetMarginMode | MoveMargin)", "isinstance(action, Open)"),
        _STOPS,
        "isolated stops",
        ("thin_the_margin",),
    ),
}

ORDINARY_ORDERS = _RESTING | _DISPLACING | _ISOLATED
