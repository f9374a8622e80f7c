"""A few of the kills that `make soak-crashes` makes a thousand of."""

import shutil
import sys

import pytest

from tests.crashes.kills import PARTIES, kill_under_load
from tests.crashes.load import Load

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the enclave in /proc")


def test_the_promises_survive_kills_under_load(sandbox):
    load = Load(sandbox, seed=1)
    assert kill_under_load(sandbox, load, kills=6, seed=1) == dict.fromkeys(PARTIES, 2)
    assert load.counts["signed"] and load.counts["refused"] and load.counts["faults"]

    # The audit of each kind of limit can fail.
    for agent in load.agents[:3]:
        room, agent.room = agent.room, 1
        with pytest.raises(AssertionError, match="was exceeded"):
            agent.audit_limit([entry for entry in agent.trader.account.receipts() if entry.result.signed])
        agent.room = room


def test_the_audit_notices_a_witness_that_forgot(sandbox, tmp_path):
    load, store = Load(sandbox, seed=2), sandbox.directory / "attestor"
    shutil.copytree(store, tmp_path / "earlier")
    with load:
        load.wait_for("answers", 8)
    sandbox.attestor.kill()
    shutil.rmtree(store)
    shutil.copytree(tmp_path / "earlier", store)
    sandbox.attestor.start()
    # Waits until the host has found the witness again.
    sandbox.connection.call_until_known(lambda _: next(sandbox.trader.account.receipts()), None)
    with pytest.raises(AssertionError, match="a released answer is not recorded"):
        load.audit()
