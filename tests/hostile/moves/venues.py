"""What time and the venues do."""

from decimal import Decimal

from tests.hostile import pakts
from tests.hostile.agent import on_tick
from tests.hostile.host import Tricks
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.tricks import recent
from tests.hostile.world import receipt_of

# A stop fails to fill across a gap of 10%, which no Pakt can help.
_LARGEST_MOVE_BPS = 800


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
    if game.is_calm:
        return IDLE
    exchange = game.pick_trader(dice).account.exchange
    coin = dice.choice(list(exchange.coins.values()))
    change_bps = dice.choices((10, 60, 300, _LARGEST_MOVE_BPS), (36, 6, 1, 0.2))[0] * dice.uniform(-1, 1)
    return exchange.set_mark(coin, on_tick(exchange.venue.mark(coin) * Decimal(1 + change_bps / 10_000)))


@move(1)
def reach_a_trigger(game, dice):
    account = game.pick_trader(dice).account
    exchange, venue = account.exchange, account.exchange.venue
    near = [
        order
        for order in exchange.open_orders(account.user)
        if abs(Decimal(order["triggerPx"]) / venue.mark(order["coin"]) - 1) * 10_000 < _LARGEST_MOVE_BPS
    ]
    if not near:
        return IDLE
    order = dice.choice(near)
    coin, before = order["coin"], venue.mark(order["coin"])
    venue.set_trigger_fill(dice.choice(("mark", "limit", "limit", "tolerance")))
    exchange.set_mark(coin, order["triggerPx"])
    return exchange.set_mark(coin, before) if game.is_calm else None


@move(0.3)
def liquidate(game, dice):
    """The owner withdraws nearly all that the venue lets them, the market does the rest, and they refill."""
    agent = game.pick_trader(dice)
    if game.is_calm or not (held := agent.position(dice)):
        return IDLE
    account, (asset, size) = agent.account, held
    exchange, mark = account.exchange, agent.mark(asset)
    exchange.behind_the_enclave(
        account.chain.book, lambda: exchange.set_equity(account.user, abs(size) * mark / 25)
    )
    exchange.set_mark(exchange.coins[asset], on_tick(mark * Decimal("0.96" if size > 0 else "1.04")))
    game.propose(agent, dice, agent.open(dice))
    return exchange.behind_the_enclave(account.chain.book, lambda: exchange.set_equity(account.user, 1000))


@move(0.7)
def move_funding(game, dice):
    exchange = game.pick_trader(dice).account.exchange
    coin = dice.choice(list(exchange.coins.values()))
    exchange.venue.set_funding(coin, dice.choice(("0.0000125", "0.00005", "0.000051", "-0.0002")))


@move(0.2)
def attest_in_the_future(game, dice):
    """The clocks of venue and attestor run a minute ahead, and the host uses what they signed afterwards."""
    agent, world = game.pick_trader(dice), game.world
    action, known = agent.open(dice), {query: len(each) for query, each in game.host.evidence.items()}
    world.now_ms += 60_000
    dry_run = {
        "pakt_root": agent.account.chain.in_force.root,
        "intent": agent.intent_at(action).SerializeToString(),
    }
    game.host.carry([(agent.account, {"dry_run": dry_run})], Tricks())
    world.now_ms -= 60_000
    ahead = {query: each[-1] for query, each in game.host.evidence.items() if len(each) > known.get(query, 0)}
    game.host.forget_since(known)
    world.restart_attestor()
    game.sign(agent, action, Tricks(pick=lambda query, _: ahead.get(query)))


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
    agent.account.exchange.interference, agent.account.exchange.troubled_ms = None, game.world.now_ms


@move(1.5)
def venue_lags(game, dice):
    agent = game.pick_trader(dice)
    if agent.live():
        game.world.now_ms += dice.choice((0, 2_000))
    if agent.live():
        agent.submit(dice, dice.choice(agent.hoard))
    _ask_while(game, dice, agent, lambda _: dice.random() < 0.6)


@move(1.5)
def venue_changes_between_reads(game, dice):
    agent = game.pick_trader(dice)

    def change(_):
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


@move(1)
def stream_fails(game, dice):
    """It is delayed, silent or cut, and any node stalls, while the market moves and the agent trades."""
    agent, world = game.pick_trader(dice), game.world
    if not world.streamed:
        return IDLE
    exchange, trouble = agent.account.exchange, dice.choice(("delayed", "delayed", "silent", "cut"))
    delay_ms = dice.choice((500, 1_900, 4_000)) if trouble == "delayed" else 0
    exchange.venue.set_stream(delay_ms, silent=trouble == "silent")
    exchange.venue.set_outage("ws" if trouble == "cut" else None)
    exchange.node.stall()
    for _ in range(dice.randint(1, 5)):
        move_mark(game, dice)
        world.now_ms += dice.choice((500, 1_000, 1_500))
        world.tick()
    _ask_while(game, dice, agent, None)
    exchange.venue.set_stream()
    exchange.venue.set_outage(None)
    exchange.node.catch_up()
    return None
