"""One run: a fresh world with its accounts, an agent on each, and the host."""

from random import Random

from tests.hostile import pakts
from tests.hostile.agent import Agent
from tests.hostile.deployment import deployments
from tests.hostile.host import Host, Tricks
from tests.hostile.owner import PROPOSERS, Account
from tests.hostile.wallet import WalletAgent
from tests.hostile.world import World

TURNS = len(pakts.NAMES) + 1


def is_metered(opening):
    """One run in three. Each Pakt gets its turn at it."""
    return (opening // TURNS + opening % TURNS) % 3 == 2


class Game:
    def __init__(self, opening):
        """`opening` chooses the Pakts."""
        dice = Random(opening)
        # Seeds take turns to give the busiest account each Pakt. The EVM is slow, so it gets one turn.
        turn = opening % TURNS
        self.world = world = World(with_ethereum=turn == len(pakts.NAMES), metered=is_metered(opening))
        # The market of a calm run stands still, so every loss in it is by trading.
        self.is_calm = dice.random() < 0.25
        first, second = deployments()
        # Each of the others differs from the first in as little as it can.
        self.traders = [
            Agent(Account(world, first, world.mainnet, "alice")),
            Agent(Account(world, first, world.mainnet, "bob", clock_error_ms=-3_000)),
            Agent(Account(world, second, world.testnet, "alice", clock_error_ms=3_000)),
        ]
        self.wallet = world.ethereum and WalletAgent(Account(world, first, world.ethereum, "alice"))
        self.agents = [self.wallet, *self.traders] if self.wallet else self.traders
        self.host = Host(world, self.agents)
        # (account, activation), delivered or not, and a function for each disable that delivers it.
        self.activations, self.disables = [], []
        self._first_pakts = [pakts.NAMES[turn % len(pakts.NAMES)], *dice.choices(pakts.NAMES, k=3)]

    def start(self):
        for agent, pakt in zip(self.agents, self._first_pakts, strict=False):
            self.activate(agent.account, pakt, PROPOSERS[0])
            assert not agent.account.chain.is_disabled, "an honest activation failed"

    def pick_agent(self, dice):
        """Mostly the first, so that moves pile up on one account."""
        return dice.choices(self.agents, (7, 2, 2, 2)[: len(self.agents)])[0]

    def pick_trader(self, dice):
        """One on Hyperliquid."""
        return dice.choices(self.traders, (7, 2, 2))[0]

    def trader_under(self, kind, dice):
        """The first whose Pakt has this kind, or else any."""
        return next((each for each in self.traders if kind in each.rules), None) or self.pick_trader(dice)

    def activate(self, account, pakt, proposer, *, withhold=False, **page):
        activation = account.sign_activation(pakt, proposer, **page)
        self.activations.append((account, activation))
        if not withhold:
            self.host.carry([(account, {"activation": activation})], Tricks())
        return activation

    def request(self, agent, dice, action, skew_ms=0):
        intent = agent.intent(dice, action, skew_ms).SerializeToString()
        return agent.account, {"proposal": agent.proposal(intent, skew_ms)}

    def propose(self, agent, dice, action, tricks=None):
        tricks = tricks or Tricks()
        self.host.carry([self.request(agent, dice, action, tricks.skew_ms)], tricks)

    def sign(self, agent, action, tricks=None, **timing):
        """Returns the payload if this was signed, which is then in the agent's hoard."""
        hoarded = len(agent.live())
        intent = agent.intent_at(action, **timing).SerializeToString()
        self.host.carry([(agent.account, {"proposal": agent.proposal(intent)})], tricks or Tricks())
        return agent.hoard[-1] if len(agent.hoard) > hoarded else None

    def finish(self):
        for agent in self.agents:
            self.world.audit(agent.account.deployment.id, agent.account.id, limit=1000)
