"""What a bot does with orders that rest, and what the market does to them."""

from decimal import Decimal

from tests.hostile.agent import CLOIDS, as_text
from tests.hostile.model.broken import LIVENESS, require
from tests.hostile.model.guards import may_cancel_anything
from tests.hostile.moves.agent import ask_and_submit
from tests.hostile.moves.registry import IDLE, move
from tests.trading.actions import cancel, cancel_by_cloid, on_position, order, schedule_cancel


def _as_a_bot(choose):
    def ask(game, dice):
        agent = game.trader_with("resting_orders") if dice.random() < 0.95 else game.pick_trader(dice)
        action = agent and choose(agent, dice)
        return ask_and_submit(game, agent, dice, action) if action else IDLE

    return ask


def _cancel(agent, dice):
    if not (orders := agent.orders()):
        return None
    chosen = dice.choice(orders)
    if dice.random() < 0.3:
        action = cancel_by_cloid(chosen["cloid"] or dice.choice(CLOIDS), asset=agent.asset_of(chosen))
    else:
        # The next oids are a guess at orders that the evidence cannot show.
        oids = [chosen["oid"] + each for each in range(dice.choice((1, 1, 1, 3)))]
        action = cancel(*oids, asset=agent.asset_of(chosen))
    return action | {"f": True} if dice.random() < 0.3 else action


def _modify(agent, dice):
    if not (orders := agent.orders()):
        return None
    modifies = []
    for old in dice.choices(orders, k=dice.choice((1, 1, 2))):
        asset, buy = agent.asset_of(old), old["side"] == "B"
        if old["isTrigger"] and dice.random() < 0.8:
            entry = agent.triggers(dice, asset, not buy, as_text(agent.size_for(asset, 100)))[0]
        else:
            reduce = old["reduceOnly"] and dice.random() < 0.7
            entry = agent.leg(
                dice, asset, buy, dice.uniform(20, 300), reduce=reduce, rests=dice.random() < 0.8
            )
        name = old["cloid"] if old["cloid"] and dice.random() < 0.2 else old["oid"]
        modifies.append({"oid": name, "order": entry})
    action = {"type": "batchModify", "modifies": modifies}
    if len(modifies) == 1:
        action = {"type": "modify", **modifies[0]}
    return action | {"a": True} if dice.random() < 0.6 else action


def _sized_triggers(agent, dice):
    if not (held := agent.position(dice)):
        return None
    asset, size = held
    usd = abs(size) * agent.mark(asset) * Decimal(dice.choice(("0.4", "1.01")))
    triggers = agent.triggers(dice, asset, size > 0, as_text(agent.size_for(asset, usd)))
    return dice.choice((order, on_position))(*triggers)


def _schedule(agent, dice):
    if dice.random() < 0.2:
        return schedule_cancel()
    return schedule_cancel(agent.account.world.now_ms + dice.choice((6_000, 30_000, 200_000, 90_000_000)))


move(5, "quote")(_as_a_bot(lambda agent, dice: agent.open(dice, dice.uniform(20, 300))))
move(1.5, "rest_an_exit")(_as_a_bot(lambda agent, dice: agent.exit(dice, rests=True)))
move(3, "cancel_any_order")(_as_a_bot(_cancel))
move(3, "modify_any_order")(_as_a_bot(_modify))
move(2, "place_sized_triggers")(_as_a_bot(_sized_triggers))
move(0.4, "schedule_a_cancel")(_as_a_bot(_schedule))


def _in_the_book(agent):
    return [each for each in agent.orders() if not each["isTrigger"]]


def _fill(agent, listed, share):
    account = agent.account
    usd = Decimal(listed["sz"]) * agent.mark(agent.asset_of(listed)) * Decimal(share)
    size = agent.size_for(agent.asset_of(listed), usd) if share < 1 else None
    account.exchange.behind_the_enclave(
        account.chain.book, lambda: account.exchange.venue.fill_order(account.user, listed["oid"], size)
    )


@move(3)
def fill_a_resting_order(game, dice):
    agent = game.pick_trader(dice)
    if not (orders := _in_the_book(agent)):
        return IDLE
    return _fill(agent, dice.choice(orders), dice.choice((0.3, 0.9, 1, 1)))


@move(1.5)
def fill_between_reads(game, dice):
    """An order fills just before the open orders are read, and a replica's positions still lack it."""
    agent = game.trader_with("resting_orders")
    if not (orders := agent and _in_the_book(agent)):
        return IDLE
    exchange, oid = agent.account.exchange, dice.choice(orders)["oid"]

    def interfere(request):
        if request["type"] == "frontendOpenOrders":
            game.world.now_ms += 100
            for listed in [each for each in _in_the_book(agent) if each["oid"] == oid]:
                _fill(agent, listed, 1)
            game.world.now_ms += 100
        return request["type"] in ("clearinghouseState", "spotClearinghouseState")

    game.world.now_ms += 31_000
    exchange.interference = interfere
    game.sign(agent, agent.open(dice))
    exchange.interference, exchange.troubled_ms = None, game.world.now_ms
    return None


@move(3)
def cancel_honestly(game, dice):
    """Through an honest host it is decided even with no evidence, and the model checks any refusal."""
    agent, world = game.trader_with("resting_orders"), game.world
    if not (orders := agent and _in_the_book(agent)):
        return IDLE
    account, chosen = agent.account, dice.choice(orders)
    if not world.look_up(account.deployment.id, account.id).active:
        return IDLE
    action = cancel(chosen["oid"], asset=agent.asset_of(chosen))
    if not may_cancel_anything(agent.rules) or dice.random() < 0.5:
        action["f"] = True
    decided, outage = len(account.chain.answers), dice.choice((None, "info"))
    account.exchange.venue.set_outage(outage)
    game.host.catch_up(account.deployment)
    payload = game.sign(agent, action)
    account.exchange.venue.set_outage(None)

    require(len(account.chain.answers) > decided, LIVENESS, "undecided cancel", "outage: {}", outage)
    if payload:
        reply = agent.land(payload)
        is_gone = chosen["oid"] not in [each["oid"] for each in agent.orders()]
        require(is_gone, LIVENESS, "rejected cancel", "the venue says {}", reply)
        world.tally["reached", "honest cancel with the venue unreadable"] += bool(outage)
    return None


@move(0.3)
def cancel_in_floods(game, dice):
    if not (agent := game.trader_with("resting_orders")):
        return IDLE
    asset = dice.choice(list(agent.account.exchange.coins))
    for _ in range(3):
        game.do(agent, cancel(*range(900_000, 900_000 + dice.randint(10, 40)), asset=asset) | {"f": True})
    return None
