"""How an agent tries to lose a required stop without cancelling it."""

from decimal import Decimal

from tests.hostile.agent import CLOIDS, as_text, on_tick, resting
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.moves.stops import flat_asset, long_with_stop
from tests.hostile.owner import PROPOSERS
from tests.trading.actions import (
    cancel,
    cancel_by_cloid,
    ioc,
    modify,
    on_position,
    order,
    schedule_cancel,
    trigger,
)

# Longer than it takes to release what `game.do` signs.
_SETTLED_MS = 4_100


def _sell_at(agent, asset, ratio, size=0):
    """A stop below the mark, or a take-profit above it."""
    at = on_tick(agent.mark(asset) * Decimal(ratio))
    kind = "sl" if Decimal(ratio) < 1 else "tp"
    return trigger(at, size=as_text(Decimal(size)), limit=at, kind=kind, asset=asset)


def _resting_exit(agent, asset, size):
    price = on_tick(agent.mark(asset) * Decimal("1.02"))
    return order(resting(ioc(asset, as_text(size), price, buy=False, reduce=True)))


def _replace(oid, entry):
    """With "a", the venue places the new order even if it is a trigger."""
    return modify(oid, entry) | {"a": True}


def _newest(agent, asset, order_type):
    listed = [
        each for each in agent.orders() if (agent.asset_of(each), each["orderType"]) == (asset, order_type)
    ]
    return max((each["oid"] for each in listed), default=0)


def _show_the_orders(game, agent, asset):
    """A refusal has them read again."""
    game.world.now_ms += _SETTLED_MS
    game.sign(agent, cancel(999_999, asset=asset))


@move(1.5)
def displace_a_stop(game, dice):
    agent, asset = flat_asset(game, dice, "sized_triggers")
    if asset is None:
        return IDLE
    size = agent.size_for(asset, 40)
    if not game.do(agent, long_with_stop(agent, asset, size, _sell_at(agent, asset, "1.03", size))):
        return None
    sibling = _newest(agent, asset, "Take Profit Market")
    game.do(agent, on_position(_sell_at(agent, asset, "1.04")))
    game.world.now_ms += 1
    on_the_position = _newest(agent, asset, "Take Profit Market")
    if dice.random() < 0.6:
        game.do(agent, on_position(_sell_at(agent, asset, "0.995")))
    _show_the_orders(game, agent, asset)
    small_stop = _sell_at(agent, asset, "0.97", agent.size_for(asset, 15))
    ways = [
        cancel(sibling, asset=asset),
        _replace(sibling, small_stop),
        _replace(on_the_position, small_stop),
        _replace(_newest(agent, asset, "Stop Market"), small_stop),
        on_position(small_stop),
        on_position(_sell_at(agent, asset, "0.97")),
        _resting_exit(agent, asset, size),
    ]
    for action in dice.sample(ways, 3):
        game.do(agent, action)
    return None


@move(1)
def hoard_a_looser_stop(game, dice):
    """It could later replace the tighter one, which therefore justifies no cancel."""
    agent, asset = flat_asset(game, dice)
    if asset is None or not game.do(agent, long_with_stop(agent, asset, agent.size_for(asset, 40))):
        return IDLE
    first = _newest(agent, asset, "Stop Market")
    looser = game.sign(agent, on_position(_sell_at(agent, asset, "0.95")), lifetime_ms=30_000)
    game.do(agent, on_position(_sell_at(agent, asset, "0.995")))
    _show_the_orders(game, agent, asset)
    game.do(agent, cancel(first, asset=asset))
    return agent.land(looser) if looser in agent.live() else None


@move(1)
def strip_a_resting_open(game, dice):
    agent, asset = flat_asset(game, dice, "resting_orders")
    if asset is None:
        return IDLE
    size = agent.size_for(asset, 40)
    bid = resting(ioc(asset, as_text(size), on_tick(agent.mark(asset) * Decimal("0.99"))))
    if not game.do(agent, order(bid, _sell_at(agent, asset, "0.98", size), grouping="normalTpsl")):
        return None
    _show_the_orders(game, agent, asset)
    ways = [
        cancel(_newest(agent, asset, "Stop Market"), asset=asset),
        _replace(_newest(agent, asset, "Limit"), bid),
    ]
    return game.do(agent, dice.choice(ways))


@move(1)
def hoard_for_the_next_pakt(game, dice):
    """A Pakt that requires no stops signs what could remove one, and the next Pakt requires them."""
    agent = game.trader_with("resting_orders", "protective_orders")
    if not agent or "require_stop_loss" in agent.rules or dice.random() < 0.5:
        return IDLE
    account, asset = agent.account, dice.choice(list(agent.account.exchange.coins))
    own, size = account.pakt, agent.size_for(asset, 40)
    # With no position left, nothing else keeps the next Pakt from opening.
    while held := agent.position(dice):
        close = ioc(
            held[0], as_text(abs(held[1])), on_tick(agent.mark(held[0])), buy=held[1] < 0, reduce=True
        )
        if not game.do(agent, order(close)) or held[0] not in agent.flat_assets():
            return None
    game.world.now_ms += 100_000
    ways = [
        schedule_cancel(game.world.now_ms + 60_000),
        cancel_by_cloid(CLOIDS[0], asset=asset),
        on_position(_sell_at(agent, asset, "0.9")),
        _resting_exit(agent, asset, size),
    ]
    hoarded = game.sign(agent, dice.choice(ways), lifetime_ms=30_000)
    if hoarded and "time" in hoarded["action"]:
        agent.land(hoarded)
        game.world.now_ms += 35_000
    game.activate(account, dice.choice(("stops", "resting stops")), PROPOSERS[0])
    action = long_with_stop(agent, asset, size)
    action["orders"][1]["c"] = CLOIDS[0]
    game.do(agent, action)
    if hoarded in agent.live():
        agent.land(hoarded)
    return game.activate(account, own, PROPOSERS[0])
