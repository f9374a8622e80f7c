"""The mutants of what protects money and keys on the client's side, where the enclave cannot."""

from functools import partial

from tests.hostile.mutants.hunt import Mutant
from tests.hostile.mutants.surgery import CLIENT, never_refuse, rewrite

_PROPOSER = "test_only_the_proposer_key_trades_through_the_proxy"
_RESEND = "test_a_resend_gets_its_first_reply_and_no_other_request_does"
_LOST_REPLY = "test_a_resend_after_a_lost_reply_is_the_same_proposal_and_no_failure"
_PARTIAL_FILL = "test_a_partial_fill_gets_a_stop_of_its_own_size"
_UNHEARD_FILL = "test_a_partial_fill_that_the_proxy_never_heard_of_gets_its_stop"
_UNSHOWN_FILL = "test_a_fill_that_only_the_position_shows_is_told_and_its_live_stop_not_doubled"
_REPEAT = "test_a_repeat_gets_the_first_result_and_another_request_an_error"
_CRASH = "test_a_crash_after_a_partial_fill_is_finished_and_not_repeated"
_NONCES = "test_a_wallets_nonces_are_burnt_before_anything_is_closed"
_STOP_STAYS = "test_a_stop_is_cancelled_only_once_its_position_is_gone"
_OTHER_MARKETS = "test_the_owners_other_markets_are_left_alone_whatever_a_stale_profile_says"
_INTERRUPTED = "test_an_interrupted_renewal_leaves_a_working_profile_and_carries_on"
_LINK = "test_a_link_gives_one_session_and_is_not_one"
_OTHER_SITE = "test_another_site_is_refused_and_does_not_use_up_the_link"
_SHOWN = "test_a_confirmation_counts_only_for_the_request_that_was_shown"


def _edited(old, new, test):
    return Mutant(partial(rewrite, old, new, within=CLIENT), tests=(test,))


def _skipped(phrase, test):
    return Mutant(partial(never_refuse, phrase, within=CLIENT), tests=(test,))


def _signatures_end_last():
    rewrite("not_ended = self._end_signatures(key)", "pass", within=CLIENT)
    rewrite("*not_ended]", "*(not_ended := self._end_signatures(key))]", within=CLIENT)


_PROXY = {
    "proxy's signer": _edited("recover_address(digest, signature) == proposer", "True", _PROPOSER),
    "proxy's origin": _skipped("pakt proxy serves programs on this computer", _PROPOSER),
    "proxy relays nothing": _edited(
        "return error_reply(fault.message)",
        "return self.api.exchange(document)",
        "test_the_proxy_relays_no_transfer_or_approval_even_of_the_owners",
    ),
    "resend's reply": _skipped("sent again, and given the same reply", _RESEND),
    "resend's identity": _skipped("Invalid nonce: duplicate nonce", _RESEND),
    "resend's proposal": _edited("return self._propose(self._memory.prepared)", "pass", _LOST_REPLY),
    "resend's doubt": _edited("if is_resent or ", "if ", _LOST_REPLY),
    "bot's own nonce": _edited(
        "(preparation.action, self._request.nonce)",
        "(preparation.action, self._own_nonce())",
        "test_a_resend_to_a_proxy_that_has_lost_its_journal_buys_nothing",
    ),
    "host's copy": _edited(
        " or USED_NONCE in str(error)", "", "test_a_copy_of_what_the_host_submitted_is_no_failure"
    ),
    "late open": _skipped("for its turn, so nothing", "test_an_open_that_waited_too_long_is_not_signed"),
    "bot's account": _skipped(
        "but the bot reads", "test_no_order_goes_to_an_account_that_the_bot_does_not_read"
    ),
}

_REPAIRS = {
    "repair": _edited("return bracket.repair(reply)", "return reply", _PARTIAL_FILL),
    "repair's size": _edited('min(Decimal(leg["s"]), filled)', 'Decimal(leg["s"])', _PARTIAL_FILL),
    "repair after a lost reply": _edited("bracket.repair(None)", "pass", _UNHEARD_FILL),
    "repair after a copy": _edited(
        'fill.fate in ("unknown", "rejected")', 'fill.fate == "unknown"', _UNHEARD_FILL
    ),
    "repair of a live stop": _edited("_WAITING if is_live else ", "", _UNSHOWN_FILL),
    "repair of a required stop": _edited(
        "brackets.protect_fill(self._ticket, self._order, fill, self._held)",
        "pass",
        "test_a_required_stop_that_was_dropped_is_placed_on_the_position",
    ),
}

_PERPS = {
    "key's result": _skipped("replace(record.report, replayed=True)", _REPEAT),
    "key's request": _skipped("it was used for another request", _REPEAT),
    "key's attempts": _edited("entry.note(attempt)", "pass", _CRASH),
    "key's unknown outcome": _edited(
        'attempt.order is None or execution.fate == "unknown"',
        "attempt.order is None",
        "test_an_unknown_outcome_is_asked_about_and_never_sent_again",
    ),
    "stop after a partial fill": _edited(
        "protecting.ensure_stop(ticket, order.side, stop, filled, held, missing)",
        "pass",
        "test_a_rejected_attached_stop_is_placed_again",
    ),
    "tighter stop kept": _skipped(
        "stop = kept", "test_a_repair_keeps_the_tighter_stop_that_it_could_replace"
    ),
    "close without a stop": _edited(
        "if is_safe():\n        return\n    if accepted",
        "if True:\n        return\n    if accepted",
        "test_a_position_that_cannot_be_protected_is_closed",
    ),
    "leverage's dry run": _skipped(
        "The leverage was left as it was", "test_a_refused_open_leaves_the_leverage"
    ),
    "leverage's room": _skipped(
        "the change of leverage and the open are",
        "test_the_leverage_does_not_take_the_last_action_that_the_open_needs",
    ),
    "leverage put back": _skipped(
        "leverage.put_back(", "test_the_leverage_is_put_back_if_the_new_setting_is_what_fails"
    ),
}

_STOPPING = {
    "closing key's slot": _edited(
        "address, name, venue_steps.CLOSING_KEY_LIFETIME_MS",
        'address, "another", venue_steps.CLOSING_KEY_LIFETIME_MS',
        "test_the_agents_api_wallet_is_revoked_before_anything_is_closed",
    ),
    "revocation confirmed": _edited(
        "problems = self._confirm_eviction()",
        "problems = []",
        "test_an_api_wallet_that_is_still_listed_is_not_called_revoked",
    ),
    "signatures end first": Mutant(_signatures_end_last, tests=(_NONCES,)),
    "nonces' number": _edited("range(_NONCES_KEPT)", "range(_NONCES_KEPT - 1)", _NONCES),
    "nonces' lead": _edited(" + MAX_NONCE_LEAD_MS + 2 * CLOCK_TOLERANCE_MS", "", _NONCES),
    "reading after the plan": _edited(
        "first = left = reader.read()",
        "first = left = Holdings()",
        "test_what_was_opened_while_the_owner_read_the_plan_is_closed_too",
    ),
    "stops outlast the close": _edited(" if not each.order.reduce_only]", "]", _STOP_STAYS),
    "stops go only where flat": _edited(" if each.order.coin not in left.held_markets]", "]", _STOP_STAYS),
    "close only reduces": _edited(
        'size_decimals)),\n            "r": True',
        'size_decimals)),\n            "r": False',
        "test_a_close_that_comes_after_the_stop_opens_nothing",
    ),
    "owner's markets": _skipped("holdings.others.append(item)", _OTHER_MARKETS),
    "latest Pakt's markets": _skipped("markets=confirmed.markets", _OTHER_MARKETS),
    "unknown markets": _skipped(
        "neither the host nor the profile says", "test_unknown_markets_are_not_closed_unattended"
    ),
}

_RENEWAL = {
    "renewal activates first": _edited("[*wanted, _disable(", "[*reversed(wanted), _disable(", _INTERRUPTED),
    "renewal disables last": _edited(
        "[*wanted, _disable(path, old, clock)]", "[_disable(path, old, clock), *wanted]", _INTERRUPTED
    ),
    "renewal revokes": _edited(
        "name, days, [_AGENT_STOPS]",
        '"another", days, [_AGENT_STOPS]',
        "test_renewal_keeps_the_limits_and_the_name_and_ends_the_old_account",
    ),
    "renewal's label": _skipped("is in use: name another", "test_renewal_takes_over_no_other_account"),
}

_PAGE = {
    "page's host": _skipped("the page is served only as", _OTHER_SITE),
    "page's origin": _skipped("the request comes from another site", _OTHER_SITE),
    "link works once": _edited("del self._visits[_hashed(token)]", "pass", _LINK),
    "link is no session": _edited("visit is None or visit.link_expires_ms:", "visit is None:", _LINK),
    "link's expiry": _edited(" or (visit.link_expires_ms or 0) < self._clock()", "", "test_a_link_expires"),
    "page's signer": _skipped(
        "over this message: sign with that account", "test_a_session_cannot_act_without_the_owners_signature"
    ),
    "page's open request": _edited(" or request_id != self._request_id", "", _SHOWN),
    "page's prepared request": _edited(" or prepared[0] != request.step", "", _SHOWN),
}

_PINNING = {
    "pin's quorum": _edited(
        "require_quorum(governance, status.deployment_id, approval)",
        "governance.keys",
        "test_only_a_quorum_of_the_pinned_governors_gets_code_pinned",
    ),
    "pin's confirmation": _skipped(
        "not confirmed, so nothing was pinned", "test_approved_code_is_not_pinned_if_the_owner_says_no"
    ),
}

CLIENT_SIDE = _PROXY | _REPAIRS | _PERPS | _STOPPING | _RENEWAL | _PAGE | _PINNING
