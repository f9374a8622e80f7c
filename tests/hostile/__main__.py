"""`python -m tests.hostile soak | replay | mutants`"""

import argparse
import gc
import multiprocessing
import os
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby

from tests.hostile import runs
from tests.hostile.deployment import machine
from tests.hostile.mutants.catalog import MUTANTS
from tests.hostile.mutants.hunt import hunt, import_tests_of

# Workers start with everything imported, and a mutant dies with its worker.
_FORK = multiprocessing.get_context("fork")


def _summary(seed):
    run = runs.run(seed)
    return seed, run.tally, run.error and str(run.error)


def soak(arguments):
    seeds = range(arguments.seed, arguments.seed + -(-arguments.steps // runs.RUN_STEPS))
    total, started = Counter(), time.monotonic()
    with ProcessPoolExecutor(arguments.jobs, _FORK) as pool:
        for done, (seed, tally, error) in enumerate(pool.map(_summary, seeds), 1):
            if error is not None:
                pool.shutdown(cancel_futures=True)
                print(
                    f"Seed {seed} failed: {error}\nTo replay and shrink it: python -m tests.hostile replay {seed}"
                )
                return 1
            total += tally
            if done % 50 == 0:
                print(f"{done * runs.RUN_STEPS:,} steps", file=sys.stderr)
    for group, counts in groupby(sorted(total.items()), key=lambda item: item[0][0]):
        print(f"{group}:", *(f"  {count:>9,}  {name}" for (_, name), count in counts), sep="\n")
    cpu = os.times()
    print(
        f"{runs.steps_in(total):,} steps from seeds {seeds[0]} to {seeds[-1]}:"
        f" {total['outcomes', 'signed']:,} signed, {total['outcomes', 'refused']:,} refused, no promise broken."
        f" {time.monotonic() - started:.0f} s, {cpu.children_user + cpu.children_system:.0f} s of CPU."
    )
    return 0


def replay(arguments):
    if arguments.without:
        MUTANTS[arguments.without].apply()
    run = runs.run(arguments.seed)
    if not run.error:
        print(f"Seed {run.seed} breaks no promise in {run.steps:,} steps.")
        return 0
    print(f"Seed {run.seed} fails at move {len(run.script)}: {run.error}", flush=True)
    run = runs.shrink(run)
    traceback.print_exception(run.error)
    print(f"Shrunk to {len(run.script)} moves: runs.run({run.seed}, {run.script})")
    return 1


def mutants(arguments):
    names, missed = arguments.names or list(MUTANTS), 0
    import_tests_of(MUTANTS[name] for name in names)
    gc.freeze()
    for name in names:
        worker = _FORK.Process(target=hunt, args=(name, MUTANTS[name]))
        worker.start()
        worker.join()
        missed += worker.exitcode != 0
    print(f"{len(names) - missed} of {len(names)} mutants caught.")
    return 1 if missed else 0


def _mutant_name(text):
    if text not in MUTANTS:
        raise argparse.ArgumentTypeError(f"use one of: {', '.join(MUTANTS)}")
    return text


def _positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.hostile")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("soak", help=f"runs of {runs.RUN_STEPS} steps, from consecutive seeds")
    command.add_argument("--steps", type=_positive, default=1_000_000)
    command.add_argument("--seed", type=int, default=0, help="the first seed")
    command.add_argument("--jobs", type=_positive, help="default: every core")
    command.set_defaults(run=soak)
    command = commands.add_parser("replay", help="repeat one run, and shrink it if it fails")
    command.add_argument("seed", type=int)
    command.add_argument("--without", type=_mutant_name, help="a safeguard to remove first")
    command.set_defaults(run=replay)
    command = commands.add_parser("mutants", help="remove each safeguard in turn")
    command.add_argument("names", nargs="*", type=_mutant_name, help="default: all")
    command.set_defaults(run=mutants)
    arguments = parser.parse_args()
    # Made before any fork, because a worker exits without removing its temporary files.
    machine()
    # Saves the workers from scanning, and so copying, every imported module.
    gc.freeze()
    return arguments.run(arguments)


sys.exit(main())
