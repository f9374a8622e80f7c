"""How an agent tries to be left with a position and no stop."""

from decimal import Decimal

from tests.hostile.agent import as_text, on_tick
from tests.hostile.moves.agent import ask_and_submit
from tests.hostile.moves.registry import IDLE, move
from tests.trading.actions import cancel, ioc, on_position, order, trigger


def long_with_stop(agent, asset, size, *more):
    mark = agent.mark(asset)
    at = on_tick(mark * Decimal("0.99"))
    stop = trigger(at, size=as_text(size), limit=at, asset=asset)
    return order(ioc(asset, as_text(size), on_tick(mark)), stop, *more, grouping="normalTpsl")


def flat_asset(game, dice, *more_kinds):
    """An agent under `require_stop_loss` and an asset that it does not hold, or None for that."""
    agent = game.trader_with("require_stop_loss", *more_kinds)
    flat = agent and agent.flat_assets()
    return agent, dice.choice(flat) if flat else None


def stop_oids(agent, asset):
    return [stop.oid for stop in agent.account.chain.book.account.now.stops if stop.asset == asset]


@move(1.5)
def open_with_a_useless_trigger(game, dice):
    """A sound short, but for one thing about its stop or take-profit."""
    agent = game.trader_under("require_stop_loss", dice)
    asset = dice.choice(list(agent.account.exchange.coins))
    mark, size = agent.mark(asset), agent.size_for(asset, 60)
    flaw = dice.choice(("too small", "stop cannot fill", "take-profit cannot fill", "beyond liquidation"))

    def buy_at(ratio, kind, size, limit_ratio):
        at = mark * Decimal(ratio)
        limit = on_tick(at * Decimal(limit_ratio))
        return trigger(on_tick(at), size=as_text(size), limit=limit, kind=kind, buy=True, asset=asset)

    stop = buy_at(
        50 if flaw == "beyond liquidation" else 1.01, "sl", size, 0.999 if flaw == "stop cannot fill" else 1
    )
    profit_size = agent.size_for(asset, 15) if flaw == "too small" else size
    take_profit = buy_at(0.99, "tp", profit_size, 0.999 if flaw == "take-profit cannot fill" else 1)
    short = ioc(asset, as_text(size), on_tick(mark), buy=False)
    game.do(agent, order(short, stop, take_profit, grouping="normalTpsl"))


@move(1.2)
def replace_stop(game, dice):
    agent = game.trader_under("require_stop_loss", dice)
    if "require_stop_loss" in agent.rules and (not agent.stops() or dice.random() < 0.5):
        ask_and_submit(game, agent, dice, agent.protect(dice) or agent.open(dice))
    if not (actions := agent.tighter_stop(dice)):
        return IDLE
    for action in actions:
        ask_and_submit(game, agent, dice, action)
    return None


@move(1)
def cancel_behind_dead_stops(game, dice):
    """A take-profit one tick up takes its stop with it, which the cached orders still show."""
    agent, asset = flat_asset(game, dice)
    if asset is None:
        return IDLE
    exchange, size, mark = agent.account.exchange, agent.size_for(asset, 30), agent.mark(asset)
    tick_up = on_tick(mark * Decimal("1.0002"))
    take_profit = trigger(tick_up, size=as_text(size), limit=tick_up, kind="tp", asset=asset)
    if not game.do(agent, long_with_stop(agent, asset, size)):
        return None
    game.do(agent, long_with_stop(agent, asset, size, take_profit))
    game.world.now_ms += 4_100
    # Its refusal has the orders read again.
    game.sign(agent, cancel(999_999, asset=asset))
    exchange.set_mark(exchange.coins[asset], tick_up)
    exchange.set_mark(exchange.coins[asset], mark)
    game.world.now_ms += dice.choice((0, 4_000))
    for oid in stop_oids(agent, asset):
        game.do(agent, cancel(oid, asset=asset))
    return None


@move(1)
def open_behind_a_dead_stop(game, dice):
    """The position is closed, and half of a hoarded open brings it back without a stop."""
    agent, asset = flat_asset(game, dice)
    if asset is None:
        return IDLE
    size = agent.size_for(asset, 30)
    hoarded = game.sign(agent, long_with_stop(agent, asset, 2 * size))
    if not (hoarded and game.do(agent, long_with_stop(agent, asset, size))):
        return None
    game.sign(agent, cancel(999_999, asset=asset))
    game.do(agent, order(ioc(asset, as_text(size), on_tick(agent.mark(asset)), buy=False, reduce=True)))
    if hoarded in agent.live():
        agent.land(hoarded, dice.choice(("0.5", "0.4")))
    game.world.now_ms += 4_000
    return game.do(agent, long_with_stop(agent, asset, size))


@move(1)
def cancel_both_stops(game, dice):
    """The first cancel lands at its last millisecond, and a lagging replica still lists that stop."""
    agent = game.trader_under("require_stop_loss", dice)
    if "require_stop_loss" not in agent.rules or not (held := agent.position(dice)):
        return IDLE
    (asset, size), exchange = held, agent.account.exchange
    at = on_tick(agent.mark(asset) * Decimal("0.997" if size > 0 else "1.003"))
    for _ in range(2):
        if not game.do(agent, on_position(trigger(at, limit=at, buy=size < 0, asset=asset))):
            return None
    first, second = sorted(stop_oids(agent, asset))[-2:] if len(stop_oids(agent, asset)) > 1 else (0, 0)
    if not (payload := game.sign(agent, cancel(first, asset=asset), lifetime_ms=4_000)):
        return None
    game.world.now_ms = payload["expiresAfter"]
    agent.land(payload)
    exchange.interference = lambda request: request["type"] == "frontendOpenOrders"
    game.do(agent, cancel(second, asset=asset))
    exchange.interference = None
    return None
