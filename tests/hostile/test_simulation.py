"""The seeded slice of the simulation, and proof that it can fail."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from pakt_enclave.constraints.coverage import BY_NUMBER
from tests.hostile import pakts, runs
from tests.hostile.machine import HostileMachine
from tests.hostile.moves import MOVES
from tests.hostile.mutants import surgery
from tests.hostile.mutants.catalog import MUTANTS

HERE = Path(__file__).parent
_ACTIONS = ["open", "exit", "resting open", "resting exit", "stop or take-profit", "sized or limit trigger"]
_ACTIONS += ["cancel", "cancelByCloid", "fast cancel", "fast cancelByCloid", "scheduleCancel"]
_ACTIONS += ["modify", "batchModify", "updateLeverage", "updateIsolatedMargin"]
_FILLS = ["open", "open, in part", "resting open", "resting open, in part", "exit", "resting exit", "trigger"]


def command(*arguments):
    line = [sys.executable, "-m", "tests.hostile", *arguments]
    return subprocess.run(line, cwd=HERE.parents[1], capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def played():
    return [runs.run(each) for each in runs.SLICE]


@pytest.mark.timeout(620)
def test_no_promise_is_broken_in_the_seeded_runs(played):
    for run in played:
        if run.error:
            run.error.add_note(f"To replay and shrink it: python -m tests.hostile replay {run.seed}")
            raise run.error
        assert run.steps == runs.RUN_STEPS


def test_no_promise_is_broken_under_hypothesis():
    chosen = settings(
        max_examples=12,
        stateful_step_count=60,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(7)(HostileMachine), settings=chosen)


def test_the_runs_make_every_move_and_reach_the_hard_states(played):
    tally = sum((run.tally for run in played), Counter())
    limits = ["leverage_cap", "liquidity_reserve", "total_exposure_cap", "health_floor", "equity_floor"]
    limits += ["rate_limit", "exit_allowance", "daily_open_volume_cap", "trade_size_cap"]
    limits += ["daily_tokens_out_cap", "open_size_cap", "liquidation_distance", "daily_loss_cap"]
    limits += ["resting_orders"]
    refusing = pakts.all_kinds() - {"heartbeat_config"} | {"daily_gas_cost_cap", "daily_tokens_out_cap"}
    wanted = [("moves", name) for name in MOVES]
    wanted += [("refusals", kind) for kind in refusing]
    wanted += [("landed", action) for action in _ACTIONS]
    wanted += [("filled", fill) for fill in _FILLS]
    wanted += [("faults", "measurement_retired")]
    wanted += [("within 2% of", kind) for kind in limits]
    # The model notes each of these even when it has not happened.
    wanted += {key for run in played for key in run.tally if key[0] == "reached"}
    # Any change of the rules deals the runs anew, so a rare state gets two more turns of each Pakt.
    for later in range(len(played), 3 * len(played)):
        if not all(tally[key] for key in wanted):
            tally += runs.run(later).tally
    assert [key for key in wanted if not tally[key]] == []
    assert min(tally["outcomes", "signed"], tally["outcomes", "refused"]) > runs.steps_in(tally) / 20


@pytest.mark.timeout(620)
def test_every_mutant_is_caught():
    done = command("mutants")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(MUTANTS)} of {len(MUTANTS)} mutants caught" in done.stdout
    assert {kind.kind for kind in BY_NUMBER.values()} <= MUTANTS.keys()


def test_a_seed_replays_in_another_process(played):
    done = command("soak", "--steps", "1", "--seed", str(played[0].seed))
    assert done.returncode == 0, done.stdout + done.stderr
    for (_, name), count in (+played[0].tally).items():
        assert f" {count:,}  {name}\n" in done.stdout


def test_a_failure_shrinks():
    done = command("replay", "0", "--without", "state comparison")
    assert done.returncode == 1
    assert "promise 3 (no rollback), fork" in done.stdout
    assert re.search("Shrunk to [1-4] moves", done.stdout)


@pytest.mark.parametrize(
    "apply",
    [
        lambda: surgery.never_refuse("words that it never says"),
        lambda: surgery.never_refuse("raise invalid"),
        lambda: surgery.rewrite("source that it does not have", ""),
        lambda: surgery.wrap("Renamed.check", print),
        lambda: surgery.set_constant("RENAMED", 0),
    ],
)
def test_a_mutant_that_no_longer_applies_is_an_error(apply):
    with pytest.raises(surgery.StaleMutant):
        apply()


def test_the_model_shares_no_code_with_what_it_judges():
    imported = set()
    for path in (HERE / "model").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    ours = {name for name in imported if name.startswith(("pakt", "tests"))}
    assert ours
    assert {name for name in ours if not name.startswith(("pakt_proto.v1.", "tests.hostile.model"))} == set()
