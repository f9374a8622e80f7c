"""The same game as a Hypothesis state machine, with a rule for each move."""

from hypothesis import strategies
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.hostile.game import Game
from tests.hostile.moves import MOVES, play
from tests.hostile.runs import MAX_ROLL

_rolls = strategies.integers(0, MAX_ROLL)


class HostileMachine(RuleBasedStateMachine):
    game = None

    @initialize(opening=_rolls)
    def start(self, opening):
        self.game = Game(opening)
        self.game.start()

    def teardown(self):
        if self.game:
            self.game.world.close()


def _rule_for(name):
    def step(self, roll):
        play(self.game, name, roll)

    step.__name__ = step.__qualname__ = name
    return rule(roll=_rolls)(step)


for _name in MOVES:
    setattr(HostileMachine, _name, _rule_for(_name))
