"""The table of actions against kinds leaves nothing out."""

import pytest

from pakt.drafting.examples.samples import examples_of
from pakt.drafting.wording.summary import review
from pakt_enclave.constraints import coverage
from pakt_enclave.constraints.base import Constraint
from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_enclave.model.proposed import Action
from pakt_enclave.perps.actions import Idle, Open, SetLeverage
from pakt_enclave.wallet.actions import NoTransaction
from pakt_proto.faults import Fault
from tests.kit import balanced
from tests.trading.actions import ioc, order
from tests.trading.production import Bot, production


def leaves(kind):
    below = kind.__subclasses__()
    return set().union(*map(leaves, below)) if below else {kind}


def test_every_action_has_a_row():
    assert set(coverage.JUDGES) == (leaves(Action) | {SetLeverage}) - {Idle, NoTransaction}


def test_every_kind_judges_some_action_or_is_enforced_elsewhere():
    judging = set().union(*coverage.JUDGES.values())
    assert judging == leaves(Constraint) - coverage.ENFORCED_ELSEWHERE
    assert len(BY_NUMBER) == len(leaves(Constraint))
    assert all(kind.check is not Constraint.check for kind in judging)


def test_an_action_with_no_row_is_not_signed(tmp_path, monkeypatch):
    # A limit of its own, so that no other test has prepared this Pakt's checks.
    bot = Bot(production(tmp_path), balanced(rate_limit={"max_actions": 4321}))
    monkeypatch.delitem(coverage.JUDGES, Open)
    with pytest.raises(Fault, match="signed nothing"):
        bot.ask(order(ioc()))


def test_every_kind_has_review_lines_and_examples():
    assert set(BY_NUMBER.values()) <= review.registry.keys()
    keys_only = {"identity_config", "oracle_config", "state_source_config"}
    without = {
        kind.kind for kind in BY_NUMBER.values() if examples_of.dispatch(kind) is examples_of.dispatch(object)
    }
    assert without == keys_only
