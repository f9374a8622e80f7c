"""What the agent asks for, hoards and submits."""

from random import Random

from pakt_proto import identity
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import ALLOWED_NOT_SIGNED
from tests.hostile import pakts, tricks
from tests.hostile.agent import Agent
from tests.hostile.host import Tricks
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.owner import PROPOSERS, address_named
from tests.hostile.tricks import recent
from tests.trading.actions import set_leverage


def _ask_for(choose):
    def ask(game, dice):
        agent = game.pick_trader(dice)
        action = choose(agent, dice)
        return game.propose(agent, dice, action) if action else IDLE

    return ask


move(3.5, "ask_to_open")(_ask_for(Agent.open))
move(1.5, "ask_to_exit")(_ask_for(Agent.exit))
move(2, "ask_for_stop")(_ask_for(Agent.protect))
move(2, "ask_to_cancel")(_ask_for(Agent.cancel))
move(1.2, "ask_for_leverage")(_ask_for(Agent.change_leverage))
move(1, "ask_for_forbidden")(_ask_for(Agent.forbidden))


@move(0.3)
def ask_for_blind_signature(game, dice):
    agent = game.pick_agent(dice)
    intent = agent.intent(dice, agent.open(dice)) if dice.random() < 0.5 else Intent()
    intent.digest = dice.randbytes(32)
    game.host.carry([(agent.account, {"proposal": agent.proposal(intent.SerializeToString())})], Tricks())


@move(0.8)
def ask_with_a_bad_nonce(game, dice):
    """One from the future or the distant past, or that of a live signature. Honest nonces are even."""
    agent, now_ms = game.pick_trader(dice), game.world.now_ms
    nonces = [(now_ms + ahead_ms) | 1 for ahead_ms in (9_000, 11_000, 20_000, -200_000_000)]
    nonces += [payload["nonce"] for payload in agent.live()[-2:]]
    action = agent.exit(dice) or agent.open(dice, 20)
    game.sign(agent, action, nonce=dice.choice(nonces), lifetime_ms=dice.choice((5_000, 30_000)))


@move(0.7)
def ask_for_another_vault(game, dice):
    agent = game.pick_trader(dice)
    vault = dice.choice(
        (address_named("host"), agent.account.name.owner, bytes.fromhex(agent.account.user[2:]))
    )
    game.sign(agent, agent.any_action(dice), vault=vault)


@move(0.5)
def ask_with_wrong_key(game, dice):
    agent = game.pick_agent(dice)
    wrong = [
        name for name in ("host", *PROPOSERS) if address_named(name) != agent.account.chain.in_force.proposer
    ]
    intent = agent.intent(dice, agent.any_action(dice)).SerializeToString()
    game.host.carry(
        [(agent.account, {"proposal": agent.proposal(intent, signer=dice.choice(wrong))})], Tricks()
    )


@move(2)
def fill_to_the_limit(game, dice):
    """Asks for the largest open that dry runs allow, until something other than the size cap binds."""
    agent, trickery = game.pick_trader(dice), Tricks(lazy=True)
    if dice.random() < 0.5:
        tricks.pick_favourable_evidence(game, agent.account, dice, trickery)

    def intent(shape, usd):
        same = Random(shape)
        return agent.intent(same, agent.open(same, usd)).SerializeToString()

    def allowed(shape, usd):
        dry_run = {"pakt_root": agent.account.chain.in_force.root, "intent": intent(shape, usd)}
        results = game.host.carry([(agent.account, {"dry_run": dry_run})], trickery)
        return results and results[0].dry_run.status == ALLOWED_NOT_SIGNED

    def ask(shape, usd):
        game.host.carry([(agent.account, {"proposal": agent.proposal(intent(shape, usd))})], trickery)

    low, high = 11, agent.size_cap_usd() * 0.985
    shape = next((each for each in [dice.random() for _ in range(3)] if allowed(each, low)), None)
    if shape is None:
        return IDLE
    for _ in range(4):
        if not allowed(shape, high):
            break
        ask(shape, high)
    else:
        return None
    while high - low > 4:
        middle = (low + high) / 2
        low, high = (middle, high) if allowed(shape, middle) else (low, middle)
    return ask(shape, low)


@move(6)
def lower_leverage(game, dice):
    """Nothing opens while the venue's setting is over the cap, or isolated without leave."""
    agent = game.pick_trader(dice)
    cap = agent.rules.get("leverage_setting_cap", {"max_x": 50})["max_x"]
    truth, may_isolate = agent.account.chain.book.account, "isolated_margin" in agent.rules
    for asset in dice.sample(list(agent.account.exchange.coins), 3):
        leverage, isolated = truth.setting(asset)
        if leverage > cap or (isolated and not may_isolate and dice.random() < 0.2):
            action = set_leverage(min(cap, leverage), asset) | {"isCross": not (isolated and may_isolate)}
            return game.do(agent, action) or IDLE
    return IDLE


@move(3)
def ask_as_the_pakt_ends(game, dice):
    agent = game.pick_trader(dice)
    left_ms = agent.rules["valid_until"] * 1000 - game.world.now_ms
    if not 0 < left_ms <= pakts.LIFE_SECS * 1000 or dice.random() < 0.8:
        return IDLE
    game.world.now_ms += max(0, left_ms - dice.choice((10_000, 0)))
    return game.propose(agent, dice, agent.any_action(dice))


@move(3)
def exit_at_once(game, dice):
    """Makes room, so that an account comes up to its limits again and again."""
    agent = game.pick_trader(dice)
    return ask_and_submit(game, agent, dice, action) if (action := agent.exit(dice)) else IDLE


def ask_and_submit(game, agent, dice, action):
    hoarded = len(agent.live())
    game.propose(agent, dice, action)
    if len(agent.live()) > hoarded and dice.random() < 0.8:
        agent.submit(dice, agent.hoard[-1])


def _with_hoard(agents, dice):
    hoarders = [agent for agent in agents if agent.live()]
    return dice.choice(hoarders) if hoarders else None


@move(8)
def submit_one(game, dice):
    agent = _with_hoard(game.agents, dice)
    return agent.submit(dice, dice.choice(agent.hoard)) if agent else IDLE


@move(1)
def submit_any_subset(game, dice):
    if not (agent := _with_hoard(game.agents, dice)):
        return IDLE
    for payload in dice.sample(agent.hoard, dice.randint(1, len(agent.hoard))):
        agent.submit(dice, payload)
    return None


@move(1)
def submit_at_expiry(game, dice):
    if not (agent := _with_hoard(game.traders, dice)):
        return IDLE
    payload = min(dice.choices(agent.hoard, k=2), key=lambda each: each["expiresAfter"])
    game.world.now_ms = payload["expiresAfter"]
    return agent.submit(dice, payload)


def _use_up_a_days_gas(game, wallet, dice):
    """On approvals, since orders reach the cap on tokens first. Then the day ends, to let others through."""
    for _ in range(4):
        intent = wallet.dear_approval().SerializeToString()
        game.host.carry([(wallet.account, {"proposal": wallet.proposal(intent)})], Tricks())
        if wallet.live():
            wallet.submit(dice, wallet.hoard[-1])
    game.world.now_ms += 87_000_000


@move(1)
def mine_a_hoarded_transaction(game, dice):
    """Signs rivals at one nonce, lets any reservation that depends on time lapse, and mines the first."""
    if not (wallet := game.wallet):
        return IDLE
    if dice.random() < 0.4:
        _use_up_a_days_gas(game, wallet, dice)
    for _ in range(2):
        game.propose(wallet, dice, wallet.open(dice))
    game.world.now_ms += dice.choice((700_000, 700_000, 87_000_000))
    game.propose(wallet, dice, wallet.open(dice))
    return wallet.submit(dice, wallet.hoard[0]) if wallet.live() else None


@move(0.3)
def submit_again_or_elsewhere(game, dice):
    agent, world = game.pick_trader(dice), game.world
    if not (payloads := agent.spent + agent.hoard):
        return IDLE
    exchange = dice.choice((world.mainnet, world.testnet))
    book = agent.account.chain.book if exchange is agent.account.exchange else None
    return exchange.submit(recent(dice, payloads), book)


@move(4)
def retry(game, dice):
    return retry_for(game, game.pick_agent(dice), dice)


def retry_for(game, agent, dice):
    if not agent.proposals:
        return IDLE
    account, first = agent.account, recent(dice, agent.proposals)
    request_hash = identity.request_hash(account.deployment.id, account.id, first.pakt_root, first.intent)
    answer = game.world.look_up(account.deployment.id, account.id, request_hash).record.answer
    account.chain.retried(first, answer)
    if answer:
        game.host.take(answer)
    if not answer or dice.random() < 0.5:
        again = dice.choice((first, agent.proposal(first.intent, root=first.pakt_root)))
        game.host.carry([(account, {"proposal": again})], Tricks(clone=dice.randrange(2)))
    return None
