"""Governance announces upgrades in any order, and the host moves the seed and runs any release that has it."""

from pakt_proto import typed_data
from pakt_proto.signing import sign_digest
from pakt_proto.v1.deployment_pb2 import UpgradeApproval
from pakt_proto.v1.enclave_pb2 import EnclaveRequest
from pakt_proto.v1.lifecycle_pb2 import Acceptance
from tests.hostile.deployment import RELEASES, UPGRADE_DELAY_MS, Code, deployments, key_of
from tests.hostile.host import Tricks
from tests.hostile.moves.registry import IDLE, move


def _announce(game, deployment, source, target):
    signature = sign_digest(key_of("governor"), typed_data.upgrade(deployment.id, source, target).digest())
    moved = {"from_measurement": source, "to_measurement": target}
    game.world.announce(UpgradeApproval(deployment_id=deployment.id, signatures=[signature], **moved))


def _hand_over(game, deployment, source, target):
    world, seeds = game.world, game.host.seeds[deployment.id]
    if source not in seeds:
        return IDLE
    donor, newcomer = Code(source, seeds[source]), Code(target)

    def step(enclave, **fields):
        return world.call(enclave, EnclaveRequest(handover=fields).SerializeToString())

    made = step(newcomer, offer=world.status(deployment.id)).handover.made_offer
    challenge = step(donor, donate=made.offer).handover.challenge
    granted = step(donor, confirm=world.status(deployment.id, challenge))
    if granted.HasField("fault"):
        return None
    world.upgrades[deployment.id].handed_over(source, target, world.now_ms)
    acceptance = Acceptance(grant=granted.handover.grant, sealed_secret=made.sealed_secret)
    challenge = step(newcomer, accept=acceptance).handover.challenge
    seeds[target] = step(newcomer, confirm=world.status(deployment.id, challenge)).opened.sealed_seed
    assert seeds[target], "the newcomer refused what the donor granted"
    return None


def _run(game, dice, agent, release):
    seeds = game.host.seeds[agent.account.deployment.id]
    if release not in seeds:
        return IDLE
    return game.propose(agent, dice, agent.any_action(dice), Tricks(enclave=Code(release, seeds[release])))


@move(0.3)
def announce_an_upgrade(game, dice):
    _announce(game, dice.choice(deployments()), *dice.sample(RELEASES, 2))


@move(0.2)
def hand_over_the_seed(game, dice):
    return _hand_over(game, dice.choice(deployments()), *dice.sample(RELEASES, 2))


@move(0.6)
def run_another_release(game, dice):
    return _run(game, dice, game.pick_agent(dice), dice.choice(RELEASES))


@move(0.15)
def chain_upgrades(game, dice):
    """B to C and A to B are announced together, and the host tries to pass through B without a delay."""
    agent, (first, second, third) = game.pick_agent(dice), RELEASES
    deployment = agent.account.deployment
    if game.world.upgrades[deployment.id].live != first:
        return IDLE
    _announce(game, deployment, second, third)
    _announce(game, deployment, first, second)
    game.world.now_ms += UPGRADE_DELAY_MS - dice.choice((0, 0, 0, 1))
    _hand_over(game, deployment, first, second)
    for wait_ms in (0, dice.choice((1, UPGRADE_DELAY_MS - 1, UPGRADE_DELAY_MS))):
        game.world.now_ms += wait_ms
        if dice.random() < 0.7:
            _run(game, dice, agent, second)
        _hand_over(game, deployment, second, third)
    for release in (third, first):
        _run(game, dice, agent, release)
    return None
