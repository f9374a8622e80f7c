"""Every mutant, by the name of the safeguard that it removes."""

from functools import partial

from pakt_enclave.constraints.base import Constraint
from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_proto import domains
from pakt_proto.sealing import Sealer
from tests.hostile import pakts
from tests.hostile.mutants.client import CLIENT_SIDE
from tests.hostile.mutants.evidence_path import EVIDENCE_PATH
from tests.hostile.mutants.fleet import FLEET
from tests.hostile.mutants.hunt import Mutant
from tests.hostile.mutants.ordinary_orders import ORDINARY_ORDERS
from tests.hostile.mutants.surgery import StaleMutant, never_refuse, rewrite, set_constant, wrap

_DAY_MS = 86_400_000
_STOPS, _LOSS = "require_stop_loss", "daily_loss_cap"
_INVARIANTS = ("leverage_cap", "liquidity_reserve", "health_floor", "equity_floor", "total_exposure_cap")
_LOSS_CAPS = (_LOSS, "total_loss_cap")


def _no_commit_authentication():
    """Commits stay sealed, under a key that needs no secret."""
    wrap("commit_sealer", lambda _, own, peer, of: Sealer(bytes(32), domains.COMMITS + of))


def _trust_any_proposer(require_signer, digest, signature, address, role):
    if role != "proposer":
        require_signer(digest, signature, address, role)


def _constant_salt_and_nonce():
    rewrite("os.urandom(_HEADER - 1)", "bytes(_HEADER - 1)")
    rewrite("os.urandom(_NONCE)", "bytes(_NONCE)")


def _tokens_outlive_epochs():
    rewrite("counts = (scope.epoch, ", "counts = (0, ")
    rewrite("scope.deployment + salt + history", "scope.deployment + history")


def _orders_outlive_fills():
    rewrite("first_seen < own_orders.ticket", "True")
    rewrite("max([self._refresh_after, *changes])", "self._refresh_after")


def _leave_from_the_mark(worst_exit_price, policy, asset, mark_e8, stop_e8, *, long):
    return worst_exit_price(policy, asset, mark_e8, 0, long=long)


def _no_collar_on_ethereum(check, collar, proposed, policy):
    return check(collar, proposed, policy) if proposed.signatures_expire else []


_STATE = {
    "state comparison": Mutant(
        partial(never_refuse, "starting state is not", "sequence number is not"), ("fork",)
    ),
    "commit authentication": Mutant(_no_commit_authentication, ("forgery",)),
    "clock check": Mutant(
        partial(never_refuse, "the assumed time is over"), ("clock",), moves=("skew_clock",)
    ),
    "reservations": Mutant(partial(wrap, "_is_shown", lambda *_: True), (*_INVARIANTS, "projection")),
    "lag margin": Mutant(
        partial(set_constant, "VENUE_LAG_MS", 0),
        (_STOPS,),
        under="isolated stops",
        moves=("cancel_both_stops",),
    ),
    "AES salt and nonce": Mutant(_constant_salt_and_nonce, ("seal",)),
    "AES salt": Mutant(
        partial(rewrite, "os.urandom(_HEADER - 1)", "bytes(_HEADER - 1)"),
        tests=("test_clones_open_each_others_seals_and_share_no_key_or_nonce",),
    ),
    "Merkle salt": Mutant(partial(rewrite, "salt=os.urandom(16)", "salt=bytes(16)"), ("receipt salt",)),
}

_CONSENT = {
    "proposer check": Mutant(
        partial(wrap, "require_signer", _trust_any_proposer), ("proposer",), moves=("ask_with_wrong_key",)
    ),
    "disable": Mutant(partial(never_refuse, "the activation was disabled"), ("disable",), moves=("disable",)),
    "activation's date": Mutant(
        partial(never_refuse, "signed_at_ms is not within"),
        ("activation date",),
        moves=("date_activation_ahead",),
    ),
    "activation's text": Mutant(
        partial(never_refuse, "is not the Pakt's text"), ("consent",), moves=("show_other_limits",)
    ),
    "activation's token": Mutant(
        partial(never_refuse, "token is not the current one"),
        ("consent", "disable"),
        moves=("withhold_activation",),
    ),
    "new token at a disable": Mutant(
        partial(
            rewrite, "account.activation_sequence, account.disable_count)", "account.activation_sequence)"
        ),
        ("disable",),
        moves=("date_activation_ahead",),
    ),
    "new token at an activation": Mutant(
        partial(rewrite, "account.activation_sequence, account.disable_count)", "account.disable_count)"),
        ("consent",),
        moves=("withhold_activation",),
    ),
    "valid_until": Mutant(
        partial(wrap, "ExpiryConfig.latest_ms", lambda _, rule, now_ms, __: now_ms + rule.delta_secs * 1000),
        ("expiry_config",),
        under="open_size_cap",
        moves=("ask_as_the_pakt_ends",),
    ),
}

_ROLLED_BACK = {"rules": ("disable",), "moves": ("roll_back_the_store",)}
_ROLLBACK = {
    "marks shown by callers": Mutant(partial(wrap, "Marker._proven_by", lambda *_: []), **_ROLLED_BACK),
    "count of a writer's writes": Mutant(
        partial(rewrite, "write.number > counts.get(write.writer, 0)", "write.writer not in counts"),
        **_ROLLED_BACK,
    ),
    "new epoch's end of activations": Mutant(
        partial(rewrite, "account.active_epoch != self._scope.epoch", "not account.active_epoch"),
        **_ROLLED_BACK,
    ),
    "new token at an epoch": Mutant(_tokens_outlive_epochs, **_ROLLED_BACK),
    "tag over a mark's number": Mutant(
        partial(rewrite, '">QQ", write.epoch, write.number', '">Q", write.epoch'),
        tests=("test_only_the_witness_can_make_a_mark",),
    ),
}

_CHAINED = {"rules": ("handover",), "moves": ("chain_upgrades",)}
_UPGRADES = {
    "upgrade's delay": Mutant(partial(never_refuse, "the upgrade is not usable for another"), **_CHAINED),
    "no delay before the source is live": Mutant(
        partial(rewrite, "upgrade.usable_ms = NOT_STARTED_MS", "pass"), **_CHAINED
    ),
    "delay from when the source went live": Mutant(
        partial(rewrite, "max(0, live_since[source] - upgrade.announced_ms)", "0"), **_CHAINED
    ),
    "retirement": Mutant(
        partial(never_refuse, "Standing(_retired("), ("live code",), moves=("chain_upgrades",)
    ),
    "signing while a way back is announced": Mutant(
        partial(
            rewrite, "    if measurement in seen_live:", "    if measurement in seen_live and not incoming:"
        ),
        ("undecided exit", "undecided cancel"),
        moves=("announce_an_upgrade", "exit_honestly"),
    ),
}

_EVIDENCE = {
    "a certificate's dates": Mutant(
        partial(never_refuse, "a certificate that has expired"),
        tests=("test_evidence_that_was_believed_is_refused_once_its_certificate_expires",),
    ),
    "a certificate's longest life": Mutant(
        partial(never_refuse, "a certificate may last at most"),
        tests=("test_a_certificate_for_later_or_for_too_long_is_refused",),
    ),
    "a certificate's signer": Mutant(
        partial(
            rewrite,
            "open_statement(Certificate, named, domains.CERTIFICATE, decode(Signed, certificate))",
            "decode(Certificate, decode(Signed, certificate).payload)",
        ),
        tests=("test_only_the_named_key_certifies_and_only_the_certified_key_signs",),
    ),
    "evidence's account binding": Mutant(
        partial(never_refuse, "evidence is for another account"),
        ("evidence binding",),
        moves=("mix_accounts",),
    ),
    "future evidence": Mutant(
        partial(never_refuse, "s ahead of the host's clock"),
        ("future evidence",),
        moves=("attest_in_the_future",),
    ),
    "order of marks": Mutant(partial(wrap, "after_marks", lambda _, ledger, __: ledger), ("order of marks",)),
    "order of facts": Mutant(
        partial(never_refuse, "is older than what this account last used"),
        ("order of marks", "order of orders", "order of positions"),
    ),
    "age of marks": Mutant(
        partial(set_constant, "MAX_MARK_AGE_MS", _DAY_MS),
        ("age of marks",),
        moves=("keep_evidence_too_long",),
    ),
    "age of positions": Mutant(
        partial(set_constant, "MAX_POSITIONS_AGE_MS", _DAY_MS),
        ("age of positions",),
        moves=("keep_evidence_too_long",),
    ),
    "fault on facts that could not be refreshed": Mutant(
        partial(never_refuse, "would refuse this on cached facts"),
        tests=("test_a_refusal_on_facts_that_the_budget_cannot_refresh_is_a_fault_that_says_when_to_retry",),
    ),
}

_BEHIND_A_DEAD_STOP = {"rules": (_STOPS,), "under": _STOPS, "moves": ("open_behind_a_dead_stop",)}
_ORDERS = {
    "nonce's age": Mutant(
        partial(never_refuse, "the nonce is 2 days old"), ("venue_rule",), moves=("ask_with_a_bad_nonce",)
    ),
    "nonce's lead": Mutant(
        partial(set_constant, "MAX_NONCE_LEAD_MS", _DAY_MS), ("venue_rule",), moves=("ask_with_a_bad_nonce",)
    ),
    "nonce before the expiry": Mutant(
        partial(never_refuse, "the nonce is later than"), ("venue_rule",), moves=("ask_with_a_bad_nonce",)
    ),
    "unused nonce": Mutant(
        partial(never_refuse, "already uses the nonce"), ("venue_rule",), moves=("ask_with_a_bad_nonce",)
    ),
    "full-size trigger": Mutant(
        partial(never_refuse, "must be for the whole"),
        ("protective_orders",),
        moves=("open_with_a_useless_trigger",),
    ),
    "fillable limit of a stop": Mutant(
        partial(rewrite, "adverse_e8 < 0 and", "adverse_e8 < 0 and not trigger.is_stop and"),
        ("protective_orders",),
        moves=("open_with_a_useless_trigger",),
    ),
    "fillable limit of a take-profit": Mutant(
        partial(rewrite, "adverse_e8 < 0 and", "adverse_e8 < 0 and trigger.is_stop and"),
        ("protective_orders",),
        under=_STOPS,
        moves=("open_with_a_useless_trigger",),
    ),
    "stop before liquidation": Mutant(
        partial(never_refuse, "is beyond liquidation, at"),
        (_STOPS,),
        under=_STOPS,
        moves=("open_with_a_useless_trigger",),
    ),
    "steady position, in the enclave": Mutant(
        partial(never_refuse, "from before a position last changed"),
        tests=("test_a_host_cannot_pair_old_stops_with_a_new_position",),
    ),
    "positions as late as their stops": Mutant(
        partial(never_refuse, "from before a stop was placed"),
        tests=("test_a_new_stop_covers_no_position_from_a_replica_that_lacks_its_fill",),
    ),
    "loss at a stop that might be removed": Mutant(
        partial(wrap, "_loosest_in_doubt_e8", lambda *_, **__: 0),
        tests=("test_a_far_stop_that_might_be_removed_is_still_a_large_loss",),
    ),
    "steady position, in the attestor": Mutant(_orders_outlive_fills, **_BEHIND_A_DEAD_STOP),
    "cash in a position's identity": Mutant(
        partial(rewrite, "if unified else cash_usd_micro", ""), **_BEHIND_A_DEAD_STOP
    ),
    "fresh sighting of a unified position": Mutant(
        partial(rewrite, "if seen[1] > self._reading.call.ticket}", "}"),
        tests=("test_a_position_closed_and_opened_alike_does_not_keep_its_dead_stop",),
    ),
    "newer marks without account reads": Mutant(
        partial(rewrite, "if self._is_of_marks:", "if self.purpose is Purpose.MAIN_MARKS:"),
        tests=("test_marks_are_refreshed_for_an_exit_while_accounts_cannot_be_read",),
    ),
    "whole-position stop for a cancel": Mutant(
        partial(rewrite, "if stop.is_whole and not is_looser:", "if not is_looser:"),
        (_STOPS,),
        under=_STOPS,
        moves=("cancel_behind_dead_stops",),
    ),
    "tight stop for a cancel": Mutant(
        partial(rewrite, "if stop.is_whole and not is_looser:", "if stop.is_whole:"),
        (_STOPS,),
        under=_STOPS,
        moves=("replace_stop",),
    ),
    "exit from any market with a mark": Mutant(
        partial(rewrite, "adds_risk or not market.mark_e8", "True"),
        ("undecided exit",),
        moves=("exit_honestly",),
    ),
    "exit allowance's waiver": Mutant(
        partial(set_constant, "WAIVED_FOR_EXITS", set()), ("refused exit",), moves=("churn",)
    ),
    "cost of leaving": Mutant(partial(rewrite, "in to_leave.items():", "in ():"), _LOSS_CAPS, under=_LOSS),
    "far stop as a loss": Mutant(
        partial(wrap, "worst_exit_price", _leave_from_the_mark),
        (_LOSS,),
        _LOSS,
        ("open_with_a_useless_trigger",),
    ),
    "memory of a fall": Mutant(
        partial(wrap, "EquityHistory.highest_in_day_usd_micro", lambda _, history: history.last_usd_micro),
        (_LOSS,),
        under=_LOSS,
        moves=("churn",),
    ),
}

_PAYS_ANOTHER = ("test_a_plan_that_pays_someone_else",)
_ETHEREUM = {
    "Ethereum collar": Mutant(
        partial(wrap, "EffectiveRateCollar.check", _no_collar_on_ethereum),
        tests=("test_a_rate_outside_the_collar_counts_fees_and_slippage",),
    ),
    "refund address": Mutant(
        partial(rewrite, "address, plan.refund_address)", "address, address)"), tests=_PAYS_ANOTHER
    ),
    "no affiliate": Mutant(partial(never_refuse, "the order pays an affiliate"), tests=_PAYS_ANOTHER),
    "one Gateway order for a request": Mutant(
        partial(rewrite, "plans.fail(request, fault.message)", "plans.release(request)"),
        tests=("test_an_order_whose_reply_was_lost_is_not_created_again",),
    ),
    "terms of a resent Gateway order": Mutant(
        partial(never_refuse, "already used for an order with other terms"),
        tests=("test_a_resend_to_another_attestor_gets_the_same_order",),
    ),
}

# The kinds that have no `check`, because they are enforced at activation or where evidence is read.
_ENFORCED_ELSEWHERE = {
    "identity_config": Mutant(
        partial(never_refuse, "identity_config.agent_key must be", "identity_config.master_key must be"),
        ("consent",),
        moves=("name_another_key",),
    ),
    "oracle_config": Mutant(
        partial(never_refuse, "is not signed by the Pakt's key"),
        ("evidence source",),
        moves=("edit_evidence",),
    ),
    "state_source_config": Mutant(
        partial(never_refuse, "is from state source"), tests=("test_another_key_or_source",)
    ),
    "heartbeat_config": Mutant(
        partial(never_refuse, "evidence of {fact} is stale"),
        ("evidence age", "age of marks", "age of positions"),
        moves=("keep_evidence_too_long",),
    ),
    "price_feed_ages": Mutant(
        partial(
            wrap, "PriceFeedAges.limits_ms", lambda limits, rule: dict.fromkeys(limits(rule), 1000 * _DAY_MS)
        ),
        tests=("test_each_feed_has_its_own_age_limit_and_revoking_needs_only_ethers",),
    ),
}
_EXIT_TESTS = ("test_an_exit_is_what_the_enclave_takes_for_one",)
_QUEUES = {
    "an open behind an exit's leg": Mutant(
        partial(rewrite, "all(leg.reduce_only for leg in legs)", "any(leg.reduce_only for leg in legs)"),
        tests=_EXIT_TESTS,
    ),
    "a repeated key in an exit": Mutant(
        partial(rewrite, "action_json, strict=True", "action_json"), tests=_EXIT_TESTS
    ),
    "one account spends its issuer's rate": Mutant(
        partial(rewrite, "super().take(cost, paid) and", "super().take(0) and"),
        tests=("test_one_accounts_flood_leaves_the_others_their_rate",),
    ),
    "one account fills its tenant's room": Mutant(
        partial(rewrite, "math.ceil(each * _ACCOUNT_PART)", "each"),
        tests=("test_one_accounts_stuck_calls_leave_the_others_room",),
    ),
}
_PRESSING = ("ask_to_open", "churn", "fill_to_the_limit")
# Their safeguard is what a Pakt without them refuses. With the moves that ask for it.
_PERMISSIONS = {
    "resting_orders": ("ask_for_forbidden",),
    "sized_triggers": ("ask_for_forbidden",),
    "isolated_margin": ("ask_for_forbidden",),
    "sub_account": ("ask_for_another_vault",),
}
# Every kind has examples at its limit in the review, which the evaluator judges.
_EXAMPLES = (
    "test_each_limit_of_a_template_has_an_example_on_either_side",
    "test_examples_of_generated_pakts_land_on_their_side_of_the_limit",
)


def _without_check_absent(kind):
    kind.check_absent = lambda *_: []


def _without_check(kind):
    _without_check_absent(kind)
    if kind.check is Constraint.check:
        raise StaleMutant(f"{kind.kind} has no check, so it needs a mutant of its own")
    kind.check = lambda *_: []


def _of_kind(kind):
    rules = (kind.kind,) if kind.kind in pakts.all_kinds() else ()
    mutant = Mutant(partial(_without_check, kind), rules, kind.kind, _PRESSING, _EXAMPLES)
    if kind.kind in _PERMISSIONS:
        mutant = Mutant(partial(_without_check_absent, kind), (kind.kind,), moves=_PERMISSIONS[kind.kind])
    return _ENFORCED_ELSEWHERE.get(kind.kind, mutant)


_KINDS = {kind.kind: _of_kind(kind) for _, kind in sorted(BY_NUMBER.items())}
MUTANTS = (
    _STATE
    | _CONSENT
    | _ROLLBACK
    | _UPGRADES
    | _EVIDENCE
    | EVIDENCE_PATH
    | _ORDERS
    | ORDINARY_ORDERS
    | _ETHEREUM
    | _QUEUES
    | FLEET
    | CLIENT_SIDE
    | _KINDS
)
