"""Looking for a mutant: in the simulation, and then by the tests that it names."""

import io
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pytest

from pakt_proto.faults import Code, Fault
from tests.hostile import pakts, runs
from tests.hostile.mutants.surgery import StaleMutant

_TESTS = Path(__file__).parents[2]
# Each has its own kind of account and venue.
_TURNS_OF_A_PAKT = 5
# Pytest starts anew for each mutant, so it loads as little as it can.
_PYTEST_OPTIONS = ["-x", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"]
_PYTEST_OPTIONS += ["--disable-plugin-autoload", "-p", "pytest_timeout"]


class Mutant(NamedTuple):
    apply: Callable
    # The model's rules that this safeguard upholds. Failing on any other does not count.
    rules: tuple = ()
    # A Pakt, or a kind of constraint. The runs that are there to try it go first.
    under: str = ""
    # The moves most likely to show it. The runs favour them, which only saves time.
    moves: tuple = ()
    # Ordinary tests, which must run the product in their own process.
    tests: tuple = ()


def hunt(name, mutant):
    """Exits with 0 if the mutant is caught for the right reason."""
    try:
        mutant.apply()
        caught = _in_simulation(name, mutant) or next(filter(None, map(_by_test, mutant.tests)), None)
    except StaleMutant as error:
        sys.exit(f"STALE     {name}: {error}")
    if not caught:
        sys.exit(f"SURVIVED  {name}")
    print(f"caught    {name}: {caught}"[:160])


def _in_simulation(name, mutant):
    turns = [turn for turn, pakt in enumerate(pakts.NAMES) if mutant.under in {pakt, *pakts.own_kinds(pakt)}]
    first = [lap * runs.TURNS + turn for lap in range(_TURNS_OF_A_PAKT) for turn in turns]
    for seed in dict.fromkeys([*first, *runs.SLICE]) if mutant.rules else ():
        run = runs.run(seed, favoured=mutant.moves)
        if run.reason in mutant.rules:
            return f"seed {seed}, move {len(run.script)}: {run.error}"
        if run.error:
            sys.exit(f"MISJUDGED {name}: seed {seed} failed for another reason: {run.error!r}")
    return None


class _Failures:
    """A pytest plugin. An error in a fixture, or a crash of the mutant's own making, catches nothing."""

    def __init__(self):
        self.found = []

    def pytest_runtest_makereport(self, item, call):
        error = call.excinfo.value if call.when == "call" and call.excinfo else None
        is_proper_fault = isinstance(error, Fault) and error.code != Code.INTERNAL
        if is_proper_fault or isinstance(error, AssertionError | pytest.fail.Exception):
            self.found.append(item.name)


def import_tests_of(mutants):
    """Once, before the forks. Importing a test costs more than running it."""
    for test in sorted({test for mutant in mutants for test in mutant.tests}):
        for path in _files_by_test().get(test, ()):
            import_module(".".join(path.relative_to(_TESTS.parent).with_suffix("").parts))


@cache
def _files_by_test():
    files = {}
    for path in _TESTS.rglob("test_*.py"):
        for test in re.findall(r"^def (test_\w+)\(", path.read_text(), re.MULTILINE):
            files.setdefault(test, []).append(path)
    return files


def _by_test(test):
    files = _files_by_test().get(test, ())
    if len(files) != 1:
        raise StaleMutant(f"{len(files)} files have the test {test}")
    failures = _Failures()
    with redirect_stdout(io.StringIO()):
        pytest.main([f"{files[0]}::{test}", *_PYTEST_OPTIONS], plugins=[failures])
    return next(iter(failures.found), None)
