"""What an agent does with isolated margin."""

from decimal import Decimal

from tests.hostile.agent import as_text, on_tick
from tests.hostile.moves.agent import ask_and_submit
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.owner import PROPOSERS
from tests.trading.actions import ioc, isolate, move_margin, order, set_leverage, trigger


def _long(agent, asset, usd, stop_ratio):
    mark, size = agent.mark(asset), as_text(agent.size_for(asset, usd))
    at = on_tick(mark * Decimal(stop_ratio))
    return order(
        ioc(asset, size, on_tick(mark)), trigger(at, size=size, limit=at, asset=asset), grouping="normalTpsl"
    )


@move(2)
def change_margin_mode(game, dice):
    agent = game.trader_with("isolated_margin")
    if not agent:
        return IDLE
    return ask_and_submit(game, agent, dice, agent.change_leverage(dice))


@move(2.5)
def move_isolated_margin(game, dice):
    agent = game.trader_with("isolated_margin")
    if not (held := agent and list(agent.account.chain.book.account.isolated_cash)):
        return IDLE
    usd = dice.choice((-200, -50, -10, -1, 5, 50, 300, 700))
    return ask_and_submit(game, agent, dice, move_margin(usd, dice.choice(held)))


@move(1.5)
def thin_the_margin(game, dice):
    """Opens with margin to spare, and then tries each way of being left with less than the Pakt needs."""
    agent = game.trader_with("isolated_margin")
    if not (flat := agent and agent.flat_assets()):
        return IDLE
    asset = dice.choice(flat)
    # At 10×, liquidation comes before this stop.
    long = _long(agent, asset, 60, "0.88")
    way = dice.choice(("hoarded setting", "removal", "new open"))
    if way == "hoarded setting":
        game.sign(agent, isolate(10, asset))
    if not game.do(agent, isolate(2, asset) if dice.random() < 0.7 else set_leverage(2, asset)):
        return None
    game.world.now_ms += 4_100
    if not game.do(agent, long):
        return None
    game.world.now_ms += 4_100
    game.do(agent, isolate(10, asset))
    game.world.now_ms += 4_100
    return game.do(agent, move_margin(-5, asset) if way == "removal" else long)


@move(1)
def drain_the_cross_pool(game, dice):
    """Hoards a top-up, or rests an open at 1×, and opens on cross margin under this Pakt or the next."""
    agent = game.trader_with("isolated_margin")
    if not agent or len(flat := agent.flat_assets()) < 2:
        return IDLE
    (isolated, cross), account = dice.sample(flat, 2), agent.account
    game.do(agent, set_leverage(5, cross))
    if not (game.do(agent, isolate(1, isolated)) and game.do(agent, _long(agent, isolated, 30, "0.98"))):
        return None
    game.world.now_ms += 4_100
    game.sign(agent, move_margin(dice.choice((500, 800, 900)), isolated), lifetime_ms=30_000)
    own, proposer = account.pakt, PROPOSERS[0]
    if dice.random() < 0.5:
        game.activate(account, dice.choice(("leverage", "floors", "opens")), proposer)
    game.sign(agent, _long(agent, cross, 390, "0.98"), lifetime_ms=2_000)
    return game.activate(account, own, proposer) if account.pakt != own else None
