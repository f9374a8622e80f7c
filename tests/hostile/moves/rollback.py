"""An accident: the witness's store goes back to a copy, while the host is honest."""

from tests.hostile.host import Tricks
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.owner import PROPOSERS

# A rollback forgets the usage of what it loses. That is only ever one exit, and this outlasts its effects.
_LOST_USAGE_MS = 120_000


@move(0.25)
def roll_back_the_store(game, dice):
    """It loses an exit or a disable. Neither the Pakt in force nor a withheld one may work afterwards."""
    agent, world = game.pick_trader(dice), game.world
    account, exit_ = agent.account, agent.exit(dice)
    withheld = game.activate(account, account.pakt, dice.choice(PROPOSERS), withhold=True)
    copy, decided = world.copy_store(), len(account.chain.answers)
    if exit_:
        game.sign(agent, exit_)
    if dice.random() < 0.6:
        account.sign_disable()()
    elif len(account.chain.answers) == decided:
        return IDLE
    world.tally["reached", "receipt lost in a rollback"] += len(account.chain.answers) > decided

    world.roll_back(copy)
    world.now_ms += _LOST_USAGE_MS
    game.host.catch_up(account.deployment)
    game.sign(agent, agent.open(dice))
    game.host.carry([(account, {"activation": withheld})], Tricks())
    for each in game.agents:
        game.host.catch_up(each.account.deployment)
        game.activate(each.account, each.account.pakt, dice.choice(PROPOSERS))
    return None
