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
        has_ended = account.chain.in_force.rules["valid_until"] * 1000 <= game.world.now_ms
        if has_ended or not game.world.look_up(account.deployment.id, account.id).active:
            return game.activate(account, account.pakt, dice.choice(PROPOSERS))
    return IDLE


@move(0.4)
def move_money(game, dice):
    """Mostly back to the $1,000 that the Pakts are made for."""
    account = game.pick_trader(dice).account
    exchange, usd = account.exchange, dice.choice((1000, 1000, 1030, 980))
    exchange.behind_the_enclave(account.chain.book, lambda: exchange.set_equity(account.user, usd))


@move(0.3)
def place_a_trailing_stop(game, dice):
    """A type of order that the attestor does not know. It is no cover, and must not fail the account's reads."""
    agent = game.pick_trader(dice)
    if not (held := agent.position(dice)):
        return IDLE
    account, (asset, size) = agent.account, held
    exchange, order = account.exchange, (account.user, account.exchange.coins[asset], size < 0, abs(size))
    return exchange.behind_the_enclave(
        account.chain.book, lambda: exchange.venue.rest_unknown_order(*order, reduce_only=True)
    )


@move(1)
def audit(game, dice):
    account = game.pick_agent(dice).account
    game.world.audit(account.deployment.id, account.id, limit=5)
