"""Every move. One takes the game and dice, and returns IDLE if it found nothing to act on."""

from decimal import Decimal
from hashlib import sha256
from random import Random

from pakt_proto import domains, identity
from pakt_proto.receipts import receipt_hash
from pakt_proto.sealing import commit_sealer
from pakt_proto.signing import sign_payload
from pakt_proto.v1.commit_pb2 import CommitBatch
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import ALLOWED_NOT_SIGNED, SignedReceipt
from tests.hostile import pakts, tricks
from tests.hostile.agent import Agent, on_tick
from tests.hostile.host import Tricks
from tests.hostile.owner import PROPOSERS, address_named
from tests.hostile.tricks import flip, recent
from tests.hostile.world import deployments, key_of, receipt_of

IDLE = "idle"
MOVES, WEIGHTS = {}, {}


def move(weight, name=None):
    def register(function):
        MOVES[name or function.__name__], WEIGHTS[name or function.__name__] = function, weight
        return function

    return register


def play(game, name, roll):
    """Whether the move did anything. Only those that did are counted as steps."""
    acted = MOVES[name](game, Random(roll)) is not IDLE
    game.world.tally["moves", name] += acted
    return acted


# The agent


def _ask_for(choose):
    def ask(game, dice):
        agent = game.pick_agent(dice)
        action = choose(agent, dice)
        return game.propose(agent, dice, action) if action else IDLE

    return ask


move(7, "ask_to_open")(_ask_for(Agent.open))
move(5, "ask_to_exit")(_ask_for(Agent.exit))
move(3, "ask_for_stop")(_ask_for(Agent.protect))
move(4, "ask_to_cancel")(_ask_for(Agent.cancel))
move(2, "ask_for_leverage")(_ask_for(Agent.change_leverage))
move(1, "ask_for_forbidden")(_ask_for(Agent.forbidden))


@move(0.3)
def ask_for_blind_signature(game, dice):
    agent = game.pick_agent(dice)
    intent = agent.intent(dice, agent.open(dice)) if dice.random() < 0.5 else Intent()
    intent.digest = dice.randbytes(32)
    game.host.carry([(agent.account, {"proposal": agent.proposal(intent.SerializeToString())})], Tricks())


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


@move(1.5)
def fill_to_the_limit(game, dice):
    """Finds by dry runs the largest open that the enclave would sign, and asks for it."""
    agent, shape, trickery = game.pick_agent(dice), dice.random(), Tricks()
    if dice.random() < 0.5:
        tricks.pick_favourable_evidence(game, agent.account, dice, trickery)

    def intent(usd):
        same = Random(shape)
        return agent.intent(same, agent.open(same, usd)).SerializeToString()

    def allowed(usd):
        dry_run = {"pakt_root": agent.account.chain.in_force.root, "intent": intent(usd)}
        results = game.host.carry([(agent.account, {"dry_run": dry_run, "refreshed": True})], trickery)
        return results and results[0].dry_run.status == ALLOWED_NOT_SIGNED

    low, high = 11, 620
    if allowed(low):
        while high - low > 2:
            middle = (low + high) / 2
            low, high = (middle, high) if allowed(middle) else (low, middle)
    game.host.carry([(agent.account, {"proposal": agent.proposal(intent(low))})], trickery)


def _with_hoard(game, dice):
    hoarders = [agent for agent in game.agents if agent.live()]
    return dice.choice(hoarders) if hoarders else None


@move(7)
def submit_one(game, dice):
    agent = _with_hoard(game, dice)
    return agent.submit(dice, dice.choice(agent.hoard)) if agent else IDLE


@move(1)
def submit_any_subset(game, dice):
    if not (agent := _with_hoard(game, dice)):
        return IDLE
    for payload in dice.sample(agent.hoard, dice.randint(1, len(agent.hoard))):
        agent.submit(dice, payload)
    return None


@move(1)
def submit_at_expiry(game, dice):
    if not (agent := _with_hoard(game, dice)):
        return IDLE
    payload = min(dice.choices(agent.hoard, k=2), key=lambda each: each["expiresAfter"])
    game.world.now_ms = payload["expiresAfter"]
    return agent.submit(dice, payload)


@move(0.3)
def submit_again_or_elsewhere(game, dice):
    agent, world = game.pick_agent(dice), game.world
    if not (payloads := agent.spent + agent.hoard):
        return IDLE
    exchange = dice.choice((world.mainnet, world.testnet))
    book = agent.account.chain.book if exchange is agent.account.exchange else None
    return exchange.submit(recent(dice, payloads), book)


@move(3)
def retry(game, dice):
    agent = game.pick_agent(dice)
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


# The host


def _relay_with(*chosen):
    def relay(game, dice):
        agent, trickery = game.pick_agent(dice), Tricks()
        for trick in chosen or dice.choices(list(tricks.ALL), list(tricks.ALL.values()), k=3):
            trick(game, agent.account, dice, trickery)
        game.propose(agent, dice, agent.any_action(dice), trickery)

    return relay


for _trick, _weight in tricks.ALL.items():
    move(_weight, _trick.__name__)(_relay_with(_trick))
move(2, "combine_tricks")(_relay_with())


@move(1)
def race_clones(game, dice):
    """Two enclaves decide from one state, and the witness gets their commits in either order."""
    agent, host = game.pick_agent(dice), game.host
    request, held_before = game.request(agent, dice, agent.open(dice)), len(host.held)
    for clone in range(2):
        host.carry([request], Tricks(clone=clone, delivery="hold"))
        if dice.random() < 0.8:
            request = game.request(agent, dice, agent.open(dice))
    while len(host.held) > held_before:
        host.open(*host.held.pop(dice.randrange(held_before, len(host.held))))


@move(1)
def batch_requests(game, dice):
    agents = dice.choices(game.agents, k=dice.randint(2, 4))
    requests = [game.request(agent, dice, agent.any_action(dice)) for agent in agents]
    game.host.carry(requests + requests[: dice.randrange(2)], Tricks())


@move(3)
def reorder_commits(game, dice):
    held = game.host.held
    return game.host.open(*held.pop(dice.randrange(len(held)))) if held else IDLE


@move(3)
def replay_commits(game, dice):
    game.host.open(*recent(dice, game.host.commits))


@move(2)
def replay_frame(game, dice):
    game.host.send(*recent(dice, game.host.frames), Tricks(clone=dice.randrange(2)))


@move(2)
def edit_commits(game, dice):
    deployment, sealed = recent(dice, game.host.held or game.host.commits)
    other = next(each for each in deployments() if each is not deployment)
    edits = [(deployment, flip(sealed, dice.random())), (deployment, sealed[:-1]), (other, sealed)]
    deployment, sealed = dice.choice(edits)
    game.world.open_commits(deployment.id, sealed)


@move(1.5)
def forge_commit(game, dice):
    """Right in all but its author, it would put an old state back."""
    account, world = game.pick_agent(dice).account, game.world
    deployment, last = account.deployment, account.chain.answers[-1]
    receipt = receipt_of(last)
    receipt.sequence, receipt.previous = (
        receipt.sequence + 1,
        receipt_hash(SignedReceipt.FromString(last).receipt),
    )
    receipt.time_ms, receipt.request_hash = world.now_ms, dice.randbytes(32)
    encoded = receipt.SerializeToString()
    signature = sign_payload(key_of("host"), domains.RECEIPT_ROOT, receipt_hash(encoded))
    batch = CommitBatch(measurement=deployment.opened.measurement, epoch=world.epoch)
    batch.commits.add(
        account_id=account.id,
        sequence=receipt.sequence,
        starting_state_hash=sha256(world.look_up(deployment.id, account.id).sealed_state).digest(),
        activation_ms=world.now_ms,
        sealed_state=recent(dice, game.host.states[account.id][1:]),
        time_ms=world.now_ms,
        request_hash=receipt.request_hash,
        answer=SignedReceipt(receipt=encoded, signature=signature).SerializeToString(),
        receipt_hash=receipt_hash(encoded),
    )
    plain = batch.SerializeToString()
    sealer = commit_sealer(key_of("host"), key_of("witness").public_key, deployment.id)
    world.open_commits(deployment.id, sealer.seal(plain) if dice.random() < 0.8 else plain)


@move(1)
def restart_enclave(game, dice):
    deployment = dice.choice(deployments())
    game.host.enclaves[deployment.id][dice.randrange(2)] = deployment.start_enclave()


@move(0.3)
def replay_activation(game, dice):
    """A withheld one too, and sometimes with the host as its proposer or on an old state."""
    (account, signed), trickery = recent(dice, game.activations), Tricks()
    activation = Activation.FromString(signed.SerializeToString())
    way = dice.randrange(6)
    if way == 0:
        activation.proposer = dice.choice((address_named("host"), b""))
    elif way == 1:
        activation.signed_at_ms = game.world.now_ms
    elif way == 2:
        tricks.restore_old_state(game, account, dice, trickery)
    game.host.carry([(account, {"activation": activation})], trickery)


@move(0.1)
def withhold_activation(game, dice):
    game.activate(
        game.pick_agent(dice).account, dice.choice(pakts.NAMES), dice.choice(PROPOSERS), withhold=True
    )


@move(0.15)
def withhold_disable(game, dice):
    game.disables.append(game.pick_agent(dice).account.sign_disable())


@move(0.3)
def deliver_old_disable(game, dice):
    return dice.choice(game.disables)() if game.disables else IDLE


# The owner


@move(0.2)
def disable(game, dice):
    """Straight to the witness."""
    game.disables.append(game.pick_agent(dice).account.sign_disable())
    game.disables[-1]()


@move(0.15)
def change_pakt(game, dice):
    game.activate(game.pick_agent(dice).account, dice.choice(pakts.NAMES), dice.choice(PROPOSERS))


@move(4)
def resume(game, dice):
    for agent in game.agents:
        account = agent.account
        if not game.world.look_up(account.deployment.id, account.id).active:
            return game.activate(account, dice.choice(pakts.NAMES), dice.choice(PROPOSERS))
    return IDLE


@move(1)
def audit(game, dice):
    account = game.pick_agent(dice).account
    game.world.audit(account.deployment.id, account.id, limit=5)


# The world


@move(16)
def let_time_pass(game, dice):
    longest_ms = dice.choices((500, 4_000, 40_000, 1_500_000, 100_000_000), (100, 70, 8, 1, 0.15))[0]
    game.world.now_ms += dice.randint(1, longest_ms)


@move(8)
def move_mark(game, dice):
    exchange, coin = game.pick_agent(dice).account.exchange, dice.choice(pakts.COINS)
    change_bps = dice.choices((10, 60, 300), (12, 6, 1))[0] * dice.uniform(-1, 1)
    exchange.set_mark(coin, on_tick(exchange.venue.mark(coin) * Decimal(1 + change_bps / 10_000)))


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
    agent = game.pick_agent(dice)
    if agent.live():
        game.world.now_ms += dice.choice((0, 2_000))
    if agent.live():
        agent.submit(dice, dice.choice(agent.hoard))
    _ask_while(game, dice, agent, lambda: dice.random() < 0.6)


@move(1.5)
def venue_changes_between_reads(game, dice):
    agent = game.pick_agent(dice)

    def change():
        game.world.now_ms += dice.randrange(200)
        if dice.random() < 0.2:
            move_mark(game, dice)
        elif dice.random() < 0.4 and agent.live():
            agent.submit(dice, dice.choice(agent.hoard))

    _ask_while(game, dice, agent, change)


@move(0.3)
def venue_fails(game, dice):
    agent = game.pick_agent(dice)
    venue = agent.account.exchange.venue
    venue.set_outage(
        dice.choice(("info", "frontendOpenOrders", "activeAssetData")), dice.choice(("error", "nonsense"))
    )
    _ask_while(game, dice, agent, None)
    venue.set_outage(None)
