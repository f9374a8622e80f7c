"""The pytest plugin and `pakt sandbox`'s controls, from a project outside the checkout."""

import json
import shutil

import pytest
import urllib3

from pakt import Profile, connect
from pakt_simulator.controls import serve_controls
from tests.integration.guides import blocks, run_as_user

IN_ORDER = """
import pytest
from pakt import Fault
from pakt_proto.clock import wall_clock_ms
from pakt_simulator.trader import leg

seen = []

def order(trader):
    return trader.order(leg(0, "0.001", 60_000))

def test_leaves_a_mess(pakt_sandbox, pakt_venue):
    seen.append(pakt_sandbox)
    pakt_venue.set_mark("BTC", 10)
    pakt_venue.set_funding("BTC", "0.01")
    pakt_venue.set_fill(0)
    pakt_venue.set_outage("all")

def test_finds_the_same_sandbox_clean(pakt_sandbox, pakt_trader, pakt_venue):
    assert seen == [pakt_sandbox]
    # The guide's tests ran first, and one of them moved the clock.
    assert abs(pakt_sandbox.clock() - wall_clock_ms()) < 10_000
    assert pakt_venue.info({"type": "metaAndAssetCtxs"})[1][0]["funding"] != "0.01"
    pakt_trader.submit(pakt_trader.propose(order(pakt_trader)))
    assert float(pakt_venue.position(pakt_trader.user, "BTC")) == 0.001

@pytest.mark.parametrize("party", ["host", "attestor"])
def test_an_answer_outlives_an_outage(pakt_trader, pakt_outage, party):
    intent = order(pakt_trader)
    before = pakt_trader.propose(intent)
    with pakt_outage(party), pytest.raises(Fault, match="unavailable"):
        pakt_trader.account.context()
    assert pakt_trader.propose(intent) == before
    assert pakt_trader.propose(order(pakt_trader)).signed

def test_a_misspelt_party(pakt_outage):
    with pytest.raises(ValueError, match="venue"), pakt_outage("hots"):
        pass

def test_leaves_the_host_down(pakt_sandbox):
    pakt_sandbox.host.kill()

def test_gets_a_working_sandbox(pakt_trader):
    assert pakt_trader.propose(order(pakt_trader)).signed

@pytest.mark.parametrize("pakt_sandbox_options", [{"testnet": True}])
def test_options(pakt_trader):
    assert pakt_trader.profile.network == "testnet"
"""

UNRELATED = """
import sys

def test_nothing_heavy(request):
    assert request.config.pluginmanager.has_plugin("pakt")
    loaded = {name for name in sys.modules if name.startswith(("pakt", "grpc", "pydantic", "coincurve"))}
    assert loaded == {"pakt_simulator", "pakt_simulator.pytest_plugin"}
"""


def test_a_run_without_its_fixtures_imports_nothing(tmp_path):
    (tmp_path / "test_unrelated.py").write_text(UNRELATED)
    assert "1 passed" in run_as_user(tmp_path, "pytest", "-q")


def test_the_guides_tests_pass_and_tests_do_not_affect_each_other(tmp_path):
    for number, source in enumerate([*blocks("simulated-ci.md", "python"), IN_ORDER]):
        (tmp_path / f"test_{number}.py").write_text(source)
    assert "14 passed" in run_as_user(tmp_path, "pytest", "-q", "--basetemp", tmp_path / "temp")


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="curl and jq are not installed")
def test_the_guides_script_controls_a_sandbox(tmp_path):
    [script] = blocks("simulated-ci.md", "sh")
    *done, advanced = map(json.loads, run_as_user(tmp_path, "sh", "-ec", script).splitlines())
    assert done == [{"result": None}] * 6
    assert advanced["result"] > (tmp_path / "accounts.json").stat().st_mtime * 1000 + 3_599_000
    assert len(json.loads((tmp_path / "accounts.json").read_text())["result"]) == 10


def test_controls_over_http(sandbox, tmp_path):
    serve_controls(sandbox)

    def control(method, args=()):
        reply = urllib3.request(
            "POST", sandbox.venue_server.url + "/control", json={"method": method, "args": args}
        )
        return reply.json()["result"] if reply.status == 200 else (reply.status, reply.data.decode())

    [added] = control("add_accounts", {"deposit": "250", "kind": "wallet"})
    assert float(control("equity", [added["user"]])) == 250
    before = control("now_ms")
    assert control("advance_time", [86_400]) >= before + 86_400_000
    (tmp_path / "profile.json").write_text(json.dumps(added["profile"]))
    with connect(Profile.load(tmp_path / "profile.json"), lambda: control("now_ms")) as connection:
        assert connection.account().context().context.pakt_root.hex() == added["pakt_root"]

    for method, args, cause in [
        ("advance_time", {"seconds": -1}, "seconds: Input should be greater than or equal to 0"),
        ("stop_party", {"party": "venue"}, "party: Input should be 'host' or 'attestor'"),
        ("add_accounts", {"pakt": "mine.json"}, "pakt must be a draft, an agent config or one of"),
        ("add_accounts", {"pakt": {"version": 1}}, "invalid_request"),
        ("add_accounts", {"deposit": "lots"}, "lots"),
    ]:
        status, message = control(method, args)
        assert status == 400 and cause in message, message
