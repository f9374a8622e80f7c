"""What an owner does."""

from tests.hostile import pakts
from tests.hostile.moves.agent import retry_for
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.owner import PROPOSERS


@move(0.3)
def disable(game, dice):
    """Straight to the witness, while the host carries on."""
    agent = game.pick_agent(dice)
    game.disables.append(agent.account.sign_disable())
    game.disables[-1]()
    retry_for(game, agent, dice)
    game.propose(agent, dice, agent.any_action(dice))


@move(0.1)
def change_pakt(game, dice):
    game.activate(game.pick_agent(dice).account, dice.choice(pakts.NAMES), dice.choice(PROPOSERS))


@move(4)
def resume(game, dice):
    for account in [agent.account for agent in game.agents]:
        if not game.world.look_up(account.deployment.id, account.id).active:
            return game.activate(account, account.pakt, dice.choice(PROPOSERS))
    return IDLE


@move(1)
def audit(game, dice):
    account = game.pick_agent(dice).account
    game.world.audit(account.deployment.id, account.id, limit=5)
