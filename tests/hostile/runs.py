"""Seeded runs outside Hypothesis, whose engine costs more than a step does. They replay and shrink too."""

from collections import Counter
from contextlib import closing
from itertools import accumulate
from random import Random
from typing import NamedTuple

from tests.hostile.game import TURNS, Game
from tests.hostile.model.broken import Broken
from tests.hostile.moves import WEIGHTS, play

RUN_STEPS = 1_000
# The runs that CI makes.
SLICE = range(TURNS)
MAX_ROLL = 2**32 - 1


class Run(NamedTuple):
    seed: int
    # (move, roll), up to and with the one that failed.
    script: list
    tally: Counter
    error: Exception | None

    @property
    def steps(self):
        return steps_in(self.tally)

    @property
    def reason(self):
        return self.error and (
            self.error.rule if isinstance(self.error, Broken) else type(self.error).__name__
        )


def steps_in(tally):
    return sum(count for (group, _), count in tally.items() if group == "moves")


def _endless_script(seed, favoured):
    """Each run favours some moves over others, which reaches states that an even mix never does."""
    dice, names = Random(seed), list(WEIGHTS)
    own = {name: WEIGHTS[name] * dice.choice((0.5, 1, 1.5)) for name in names}
    own |= dict.fromkeys(favoured, sum(own.values()) / 4)
    weights = list(accumulate(own[name] for name in names))
    while True:
        yield dice.choices(names, cum_weights=weights)[0], dice.randint(0, MAX_ROLL)


def run(seed, script=None, favoured=()):
    """Each of the `favoured` moves is made far more often than usual."""
    game, played, steps = Game(seed), [], 0
    with closing(game.world):
        try:
            game.start()
            for name, roll in _endless_script(seed, favoured) if script is None else script:
                played.append((name, roll))
                steps += play(game, name, roll)
                if steps == RUN_STEPS:
                    break
            game.finish()
        except Exception as error:
            return Run(seed, played, game.world.tally, error)
    return Run(seed, played, game.world.tally, None)


def shrink(failed):
    """Drops ever smaller stretches of the script, until it needs each step to fail for the same reason."""
    size = len(failed.script)
    while True:
        size, before, start = max(1, size // 2), len(failed.script), 0
        while start < len(failed.script):
            shorter = run(failed.seed, failed.script[:start] + failed.script[start + size :])
            if shorter.reason == failed.reason:
                failed = shorter
            else:
                start += size
        if size == 1 and len(failed.script) == before:
            return failed
