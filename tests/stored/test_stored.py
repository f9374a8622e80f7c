"""Directories that earlier code wrote still open, whole."""

import json
import shutil
from pathlib import Path

import pytest

from pakt import Fault, gateway
from pakt.profile import Profile
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_simulator.clock import SharedClock
from pakt_simulator.sandbox import Sandbox
from tests.kit import USD, call_pakt
from tests.trading.actions import ioc, order

KEPT = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))


@pytest.fixture(scope="module", params=KEPT, ids=lambda path: path.name)
def reopened(request, tmp_path_factory):
    directory = shutil.copytree(request.param, tmp_path_factory.mktemp("stored") / "sandbox")
    for path in directory.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    # An account's time never goes back, so on a machine with an earlier date the clock must catch up.
    [last] = json.loads((directory / "answers.json").read_text())["disabled"]["requests"]
    clock = SharedClock(directory / "clock")
    clock.advance(max(0, last["answer"]["submission"]["expiresAfter"] - clock()) / 1000)
    with Sandbox(directory) as sandbox:
        yield sandbox


def stored(sandbox, name):
    """Its trader, on today's ports, and what it was answered."""
    profile = Profile.load(sandbox.directory / f"{name}.profile.json")
    trader = sandbox.trader_of(profile)
    kept = json.loads((sandbox.directory / "answers.json").read_text())[name]
    trader.root = bytes.fromhex(kept["root"])
    return trader, kept["requests"]


def verified(sandbox, trader, receipts):
    pakt = ("--profile", trader.save_profile(), "receipts", "verify", "-", "--json")
    done = call_pakt(*pakt, stdin=receipts, clock=sandbox.clock)
    assert done.returncode == 0, done.stdout
    return done.json["receipts"]


def names_in(sandbox):
    return list(json.loads((sandbox.directory / "answers.json").read_text()))


def test_a_fixture_is_kept():
    assert KEPT


def test_every_answer_replays_and_the_old_export_verifies(reopened):
    for name in names_in(reopened):
        trader, requests = stored(reopened, name)
        for request in requests:
            intent = Intent.FromString(bytes.fromhex(request["intent"]))
            assert trader.propose(intent).to_json() == request["answer"]
        old_export = (reopened.directory / f"{name}.receipts.jsonl").read_text()
        assert verified(reopened, trader, old_export) == len(requests) + 1


def test_the_chain_goes_on_from_the_stored_usage(reopened):
    for name in set(names_in(reopened)) - {"disabled"}:
        trader, requests = stored(reopened, name)
        if name == "wallet":
            intent = gateway.prepare_approval(trader.account, 60 * USD).intent
        else:
            intent = trader.action(order(ioc(buy=False, reduce=True)))
        assert trader.propose(intent).signed
        export = call_pakt("--profile", trader.save_profile(), "receipts", "export", clock=reopened.clock)
        assert verified(reopened, trader, export.stdout) == len(requests) + 2


def test_a_disabled_pakt_stays_disabled(reopened):
    trader, _ = stored(reopened, "disabled")
    with pytest.raises(Fault, match="pakt_not_active"):
        trader.propose(trader.action(order(ioc())))
