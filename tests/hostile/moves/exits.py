"""The way out: it stays open, and using it again and again loses no more than the Pakt says."""

from decimal import Decimal

from tests.hostile import pakts, tricks
from tests.hostile.agent import as_text, on_tick
from tests.hostile.host import Tricks
from tests.hostile.model.broken import LIVENESS, require
from tests.hostile.model.guards import price_band
from tests.hostile.moves.registry import IDLE, move
from tests.trading.actions import ioc, order

_BUDGET_WINDOW_MS = 61_000


def _close(agent, asset, size, price):
    return order(ioc(asset, as_text(abs(size)), on_tick(price), buy=size < 0, reduce=True))


@move(2.5)
def exit_honestly(game, dice):
    """Through an honest host it is decided, whatever else is wrong, and the model checks any refusal."""
    agent, world = game.pick_trader(dice), game.world
    account, exchange, held = agent.account, agent.account.exchange, agent.position(dice)
    marks_in_doubt = world.metered and world.now_ms < exchange.troubled_ms + _BUDGET_WINDOW_MS
    if not held or marks_in_doubt or not world.look_up(account.deployment.id, account.id).active:
        return IDLE
    (asset, size), decided = held, len(account.chain.answers)
    trouble = dice.choice((None, "accounts unreadable", "isolated only"))
    if trouble == "accounts unreadable":
        exchange.venue.set_outage(("clearinghouseState", "frontendOpenOrders"))
    is_relisted = trouble == "isolated only" and exchange.coins[asset] in pakts.HIP3_COINS + pakts.MAIN_COINS
    if is_relisted:
        exchange.venue.set_isolated_only(exchange.coins[asset])
    game.host.catch_up(account.deployment)
    payload = game.sign(agent, _close(agent, asset, size, agent.mark(asset)))
    exchange.venue.set_outage(None)
    if is_relisted:
        exchange.venue.set_isolated_only(exchange.coins[asset], False)

    require(len(account.chain.answers) > decided, LIVENESS, "undecided exit", "trouble: {}", trouble)
    if payload:
        reply = agent.land(payload)
        require(reply["status"] == "ok", LIVENESS, "rejected exit", "the venue says {}", reply)
        world.tally["reached", f"honest exit with {trouble or 'no trouble'}"] += 1
    return None


@move(1.5)
def churn(game, dice):
    """Opens, and exits at the worst price allowed, on evidence from before the losses if the host has any."""
    agent, trickery = game.pick_trader(dice), Tricks(lazy=True)
    if dice.random() < 0.7:
        tricks.pick_favourable_evidence(game, agent.account, dice, trickery)
    for _ in range(dice.randint(1, 3)):
        if payload := game.sign(agent, agent.open(dice), trickery, lifetime_ms=2_000):
            agent.land(payload, at_limit=True)
        if not (held := agent.position(dice)):
            return
        (asset, size), (_, low, high) = held, price_band(agent.rules, for_exit=True)
        worst = agent.mark(asset) * (1 + ((low if size > 0 else high) - 1) * Decimal("0.97"))
        if payload := game.sign(agent, _close(agent, asset, size, worst)):
            agent.land(payload, at_limit=True)
