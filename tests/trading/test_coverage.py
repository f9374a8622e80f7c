"""The table of actions against kinds leaves nothing out."""

import pytest

from pakt_enclave.case import Action
from pakt_enclave.constraints import BY_NUMBER, Constraint, coverage
from pakt_proto.faults import Fault
from tests.kit import balanced
from tests.trading.actions import ioc, order
from tests.trading.production import Bot, production


def test_every_action_has_a_row():
    assert set(coverage.JUDGES) == set(Action)


def test_every_kind_judges_some_action_or_is_enforced_elsewhere():
    judging = set().union(*coverage.JUDGES.values())
    assert judging == set(BY_NUMBER.values()) - coverage.ENFORCED_ELSEWHERE
    assert all(kind.check is not Constraint.check for kind in judging)


def test_an_action_with_no_row_is_not_signed(tmp_path, monkeypatch):
    # A limit of its own, so that no other test has prepared this Pakt's checks.
    bot = Bot(production(tmp_path), balanced(rate_limit={"max_actions": 4321}))
    monkeypatch.delitem(coverage.JUDGES, Action.OPEN)
    with pytest.raises(Fault, match="signed nothing"):
        bot.ask(order(ioc()))
