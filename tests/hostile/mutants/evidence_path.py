"""Mutants of how the attestor streams, dates, extends and shares out what it reads."""

from functools import partial

from tests.hostile.mutants.hunt import Mutant
from tests.hostile.mutants.surgery import never_refuse, rewrite


def _without(old, new, test):
    return Mutant(partial(rewrite, old, new), tests=(test,))


EVIDENCE_PATH = {
    "venue's time on streamed marks": Mutant(
        partial(
            rewrite, 'min(integer(field(message, "data", dict), "time", 1), self._clock())', "self._clock()"
        ),
        ("streamed mark",),
        moves=("stream_fails", "move_mark"),
    ),
    "new connection after a lost change": _without(
        "that follow.\n            self.close()",
        "that follow.",
        "test_a_change_that_cannot_be_read_does_not_leave_the_old_mark_standing",
    ),
    "age of a market's terms": _without(
        "if market.terms_time_ms and not (problem or for_exit):",
        "if False:",
        "test_an_open_is_not_judged_on_the_old_terms_that_serve_an_exit",
    ),
    "acknowledgement before a snapshot": _without(
        "pending.is_acknowledged and ",
        "",
        "test_a_snapshot_left_over_from_an_earlier_subscription_is_not_an_answer",
    ),
    "node's lag": Mutant(
        partial(never_refuse, "the node or stream is"),
        tests=("test_a_node_that_lags_or_fails_is_passed_over_until_it_recovers",),
    ),
    "position on a new dex": _without(
        "self._require_no_new_dex(by_name)",
        "pass",
        "test_an_account_on_two_of_209_dexes_costs_little_and_a_new_dex_is_seen",
    ),
    "orders on a funded dex": _without(
        "*funded, ", "", "test_orders_are_read_on_each_dex_where_a_standard_account_has_money"
    ),
    "short life of watched orders": _without(
        "not (is_watched or _has_stops(value))",
        "True",
        "test_orders_do_not_last_where_stops_are_judged_or_orders_rest",
    ),
    "fact stamped in the future": _without(
        "max(self.started_ms, self.ended_ms) <= now_ms",
        "self.started_ms <= now_ms",
        "test_orders_that_arrived_under_a_clock_an_hour_ahead_are_read_again",
    ),
    "budget's own clock": _without(
        "self._clock = steady(clock)",
        "self._clock = clock",
        "test_one_request_under_a_clock_an_hour_ahead_leaves_no_trace",
    ),
    "room for polls after a burst": _without(
        "if sources > 1 else",
        "if sources else",
        "test_exits_get_marks_when_the_stream_dies_with_the_budget_spent",
    ),
}
