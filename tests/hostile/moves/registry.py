"""A move takes the game and dice, and returns IDLE if it found nothing to act on."""

from random import Random

IDLE = "idle"
MOVES, WEIGHTS = {}, {}


def move(weight, name=None):
    def register(function):
        MOVES[name or function.__name__], WEIGHTS[name or function.__name__] = function, weight
        return function

    return register


def play(game, name, roll):
    """Whether the move did anything. Only those that did are counted as steps."""
    acted = MOVES[name](game, Random(roll)) is not IDLE
    game.world.tally["moves", name] += acted
    return acted
