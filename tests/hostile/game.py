"""One run: a fresh world with three accounts, an agent on each, and the host."""

from random import Random

from tests.hostile import pakts
from tests.hostile.agent import Agent
from tests.hostile.host import Host, Tricks
from tests.hostile.owner import PROPOSERS, Account
from tests.hostile.world import World, deployments


class Game:
    def __init__(self, opening):
        """`opening` chooses the Pakts."""
        dice = Random(opening)
        self.world = world = World()
        first, second = deployments()
        # Each of the others differs from the first in as little as it can.
        self.agents = [
            Agent(Account(world, first, world.mainnet, "alice", clock_error_ms=0)),
            Agent(Account(world, first, world.mainnet, "bob", clock_error_ms=-3_000)),
            Agent(Account(world, second, world.testnet, "alice", clock_error_ms=3_000)),
        ]
        self.host = Host(world, self.agents)
        # (account, activation), delivered or not, and a function for each disable that delivers it.
        self.activations, self.disables = [], []
        for agent in self.agents:
            self.activate(agent.account, dice.choice(pakts.NAMES), PROPOSERS[0])
            assert not agent.account.chain.is_disabled, "an honest activation failed"

    def pick_agent(self, dice):
        """Mostly the first, so that moves pile up on one account."""
        return dice.choices(self.agents, (6, 2, 2))[0]

    def activate(self, account, pakt, proposer, *, withhold=False):
        activation = account.sign_activation(pakt, proposer)
        self.activations.append((account, activation))
        if not withhold:
            self.host.carry([(account, {"activation": activation})], Tricks())

    def request(self, agent, dice, action, skew_ms=0):
        intent = agent.intent(dice, action, skew_ms).SerializeToString()
        return agent.account, {"proposal": agent.proposal(intent, skew_ms)}

    def propose(self, agent, dice, action, tricks=None):
        tricks = tricks or Tricks()
        self.host.carry([self.request(agent, dice, action, tricks.skew_ms)], tricks)

    def finish(self):
        for agent in self.agents:
            self.world.audit(agent.account.deployment.id, agent.account.id, limit=1000)
