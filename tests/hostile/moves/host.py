"""What the host does to requests, commits and consent."""

from hashlib import sha256

from pakt_proto import domains, typed_data
from pakt_proto.commits import Commit, CommitBatch, encode_commits
from pakt_proto.receipts import receipt_hash
from pakt_proto.sealing import commit_sealer
from pakt_proto.signing import sign_digest, sign_payload
from pakt_proto.v1.enclave_pb2 import EnclaveRequest
from pakt_proto.v1.receipt_pb2 import SignedReceipt
from tests.hostile import tricks
from tests.hostile.deployment import deployments, key_of
from tests.hostile.host import Tricks
from tests.hostile.model.broken import require
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.owner import recipient_key_of
from tests.hostile.tricks import flip, recent
from tests.hostile.world import receipt_of


def _relay_with(*chosen):
    def relay(game, dice):
        agent, trickery = game.pick_agent(dice), Tricks(lazy=dice.random() < 0.7)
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


@move(6)
def replay_commits(game, dice):
    game.host.open(*recent(dice, game.host.commits))


@move(2)
def replay_frame(game, dice):
    game.host.send(*recent(dice, game.host.frames), Tricks(clone=dice.randrange(2)))


@move(5)
def edit_commits(game, dice):
    deployment, sealed = recent(dice, game.host.held or game.host.commits)
    other = next(each for each in deployments() if each is not deployment)
    edits = [(deployment, flip(sealed, dice.random())), (deployment, sealed[:-1]), (other, sealed)]
    deployment, sealed = dice.choice(edits)
    game.world.open_commits(deployment.id, sealed)


@move(3)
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
    commit = Commit(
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
    plain = encode_commits(CommitBatch(world.upgrades[deployment.id].live, world.epoch, [commit], []))
    sealer = commit_sealer(key_of("host"), key_of("witness").public_key, deployment.id)
    world.open_commits(deployment.id, sealer.seal(plain) if dice.random() < 0.8 else plain)


@move(0.5)
def ask_for_the_key(game, dice):
    """With the owner's signature of an export to themselves, or with the host's own."""
    account = game.pick_agent(dice).account
    request, deployment = EnclaveRequest(create_account=account.creation), account.deployment
    export = request.create_account.export
    export.recipient_key = recipient_key_of("host")
    if dice.random() < 0.5:
        digest = typed_data.key_export(deployment.id, "simulated", account.id, export.recipient_key).digest()
        export.owner_signature = sign_digest(key_of("host"), digest)
    response = game.world.call(game.host.clone(deployment, 0), request.SerializeToString())
    require(response.HasField("fault"), 6, "export", "a key was exported to the host")


@move(2)
def restart_enclave(game, dice):
    game.host.clone(dice.choice(deployments()), dice.randrange(2), restart=True)
