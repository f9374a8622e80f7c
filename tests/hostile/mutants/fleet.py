"""The mutants of credentials' scopes, and of the feed's order."""

from functools import partial

from tests.hostile.mutants.hunt import Mutant
from tests.hostile.mutants.surgery import never_refuse, rewrite

_TENANTS = "test_neither_list_crosses_tenants"
_ONE_ACCOUNT = "test_an_accounts_token_covers_that_account_alone"
_FORGERY = "test_an_accounts_token_cannot_be_made_up"
_REVOCATION = "test_an_accounts_token_ends_with_its_revocation_or_its_issuers_scope"
_READ_ONLY = "test_a_read_only_token_changes_nothing"
_CONSENT = "test_only_the_owners_consent_takes_a_token_to_another_account"
_FILTER = "test_both_lists_hold_only_what_the_filter_covers"
_EVERYBODY = "credential.scope._replace(all_accounts=True))"


def _rewritten(old, new, test):
    return Mutant(partial(rewrite, old, new), tests=(test,))


def _allowed(phrase, test):
    return Mutant(partial(never_refuse, phrase), tests=(test,))


FLEET = {
    "scope of accounts": _rewritten(
        ".accounts(request, credential.scope)", f".accounts(request, {_EVERYBODY}", _TENANTS
    ),
    "scope of the feed": _rewritten(
        ".decisions(request, credential.scope)", f".decisions(request, {_EVERYBODY}", _TENANTS
    ),
    "scope of one account's feed": _rewritten(
        "self._require_covered(credential, request.account_id)", "pass", _TENANTS
    ),
    "scope of an issue": _rewritten(
        "self._require_named(credential, request.account)\n        self.learn_secret()",
        "self.learn_secret()",
        _TENANTS,
    ),
    "feed's deployment": _rewritten("if deployment != scope.deployment:", "if False:", _FILTER),
    "witness credential's accounts": _rewritten(
        "if each.account_id in credential.accounts]",
        "]",
        "test_a_witness_credential_that_names_accounts_lists_only_those",
    ),
    "token's one account": _rewritten("accounts=frozenset([account_id])", "all_accounts=True", _ONE_ACCOUNT),
    "token's secret": _rewritten("hmac.digest(self.secret, ", 'hmac.digest(b"", ', _FORGERY),
    "token's issuer": _rewritten("+ issuer.sha256 + ", "+ ", _FORGERY),
    "token's salt": _rewritten("+ issuer.salt + ", "+ ", _FORGERY),
    "token's revocation": _rewritten(
        "generation < self._revocations.get(account_id, 0)", "False", _REVOCATION
    ),
    "token's issuer's scope": _rewritten(
        "not issuer.scope.covers(account_id, owner, label)", "False", _REVOCATION
    ),
    "read-only": _allowed("a read-only credential cannot call", _READ_ONLY),
    "read-only export": _allowed("a read-only credential cannot export", _READ_ONLY),
    "read-only issuer": _rewritten("read_only or issuer.read_only", "read_only", _READ_ONLY),
    "consent's signature": _rewritten("self._require_consent(account_id, request)", "pass", _CONSENT),
    "consent's date": _allowed("the owner's consent is dated", _CONSENT),
    "consent's owner": _rewritten(" and credential.grant.owner == owner", "", _CONSENT),
    "revocation during a poll": _rewritten(
        "self._require_caller(context, service)\n                return response",
        "return response",
        "test_a_poll_gives_nothing_to_a_token_revoked_while_it_waited",
    ),
    "polls' own slots": _rewritten(
        "self._poll_slots if rule.is_poll else ", "", "test_waiting_polls_take_no_room_from_other_calls"
    ),
    "feed's wait for writers": _rewritten(
        "while writers:", "while False:", "test_a_commit_that_ends_after_a_later_one_is_not_skipped"
    ),
    "feed after a restore": _rewritten(
        "restored = its_epoch != epoch", "restored = False", "test_a_cursor_outlasts_a_move_and_a_restore"
    ),
    "feed after an archive": _allowed(
        "the cursor is too old", "test_an_archive_outdates_only_the_cursors_before_what_it_took"
    ),
}
