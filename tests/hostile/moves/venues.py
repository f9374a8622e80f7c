"""What time and the venues do."""

from decimal import Decimal

from tests.hostile import pakts
from tests.hostile.agent import on_tick
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.tricks import recent
from tests.hostile.world import receipt_of


@move(34)
def let_time_pass(game, dice):
    longest_ms = dice.choices((500, 4_000, 40_000, 1_500_000, 100_000_000), (300, 70, 8, 1, 0.15))[0]
    game.world.now_ms += dice.randint(1, longest_ms)


@move(1.5)
def wait_for_a_boundary(game, dice):
    """To about when a recent decision's reservation, evidence or place in a window runs out."""
    decided_ms = receipt_of(recent(dice, game.pick_agent(dice).account.chain.answers)).time_ms
    span_ms = dice.choice((2_000, 15_000, 30_000, pakts.WINDOW_SECS * 1000))
    then_ms = decided_ms + span_ms + dice.choice((-5_000, -1, 0, 1, 2_000, 5_000, 5_001))
    if then_ms <= game.world.now_ms:
        return IDLE
    game.world.now_ms = then_ms
    return None


@move(18)
def move_mark(game, dice):
    exchange, coin = game.pick_trader(dice).account.exchange, dice.choice(pakts.COINS)
    change_bps = dice.choices((10, 60, 300), (36, 6, 1))[0] * dice.uniform(-1, 1)
    exchange.set_mark(coin, on_tick(exchange.venue.mark(coin) * Decimal(1 + change_bps / 10_000)))


@move(1)
def reach_a_trigger(game, dice):
    account = game.pick_trader(dice).account
    if not (orders := account.exchange.venue.open_orders(account.user)):
        return IDLE
    order = dice.choice(orders)
    return account.exchange.set_mark(order["coin"], order["triggerPx"])


@move(2)
def move_ethereum(game, dice):
    """Its prices and fees, or on to when what was mined is final, or a day old."""
    if not game.wallet:
        return IDLE
    network, way = game.world.ethereum.network, dice.randrange(5)
    if way == 0:
        network.set_price("ETH", dice.randint(2_500, 3_500))
    elif way == 1:
        network.set_base_fee(dice.randint(1, 12) * 10**8)
    else:
        game.world.now_ms += dice.choices((800_000, 30_000_000, 86_400_000), (6, 1.5, 1))[0]
    return None


@move(0.2)
def restart_attestor_and_witness(game, dice):
    game.world.restart_attestor()


def _ask_while(game, dice, agent, interference):
    # Long enough for some cached facts to lapse, and short enough for a replica to be behind.
    game.world.now_ms += dice.choice((0, 1_000, 2_000))
    agent.account.exchange.interference = interference
    game.propose(agent, dice, agent.any_action(dice))
    agent.account.exchange.interference = None


@move(1.5)
def venue_lags(game, dice):
    agent = game.pick_trader(dice)
    if agent.live():
        game.world.now_ms += dice.choice((0, 2_000))
    if agent.live():
        agent.submit(dice, dice.choice(agent.hoard))
    _ask_while(game, dice, agent, lambda: dice.random() < 0.6)


@move(1.5)
def venue_changes_between_reads(game, dice):
    agent = game.pick_trader(dice)

    def change():
        game.world.now_ms += dice.randrange(200)
        if dice.random() < 0.2:
            move_mark(game, dice)
        elif dice.random() < 0.4 and agent.live():
            agent.submit(dice, dice.choice(agent.hoard))

    _ask_while(game, dice, agent, change)


@move(0.3)
def venue_fails(game, dice):
    agent = game.pick_trader(dice)
    venue = agent.account.exchange.venue
    venue.set_outage(
        dice.choice(("info", "frontendOpenOrders", "activeAssetData")), dice.choice(("error", "nonsense"))
    )
    _ask_while(game, dice, agent, None)
    venue.set_outage(None)
