"""One run: a fresh world with its accounts, an agent on each, and the host."""

from dataclasses import fields
from random import Random

from pakt_simulator.hyperliquid.unconfirmed import Unconfirmed
from tests.hostile import pakts
from tests.hostile.agent import Agent
from tests.hostile.deployment import deployments
from tests.hostile.host import Host, Tricks
from tests.hostile.owner import PROPOSERS, Account
from tests.hostile.wallet import WalletAgent
from tests.hostile.world import World

TURNS = len(pakts.NAMES) + 1
_DISPLACING = {"position_tpsl_replaces", "cancel_takes_siblings", "reduce_only_displaces_triggers"}


def is_metered(opening):
    """One run in three. Each Pakt gets its turn at it."""
    return (opening // TURNS + opening % TURNS) % 3 == 2


def _coins(dice, pakt):
    isolated_only = 1 if pakts.is_isolated(pakt) else 0
    return dice.choices(
        (pakts.MAIN_COINS, pakts.HIP3_COINS, pakts.ISOLATED_ONLY_COINS), (3, 2, isolated_only)
    )[0]


def _flipped(dice):
    """Each open question goes the other way in one run of five, and all that can remove a stop in half."""
    flipped = {each.name for each in fields(Unconfirmed) if dice.random() < 0.2}
    return flipped | _DISPLACING if dice.random() < 0.5 else flipped


def _layout(dice):
    return {"unified": dice.random() < 0.3, "on_sub_account": dice.random() < 0.25}


class Game:
    def __init__(self, opening):
        """`opening` chooses the Pakts, the markets, the kinds of account and how the venue behaves."""
        dice = Random(opening)
        # Seeds take turns to give the busiest account each Pakt. The EVM is slow, so it gets one turn.
        turn = opening % TURNS
        self._first_pakts = [pakts.NAMES[turn % len(pakts.NAMES)], *dice.choices(pakts.NAMES, k=3)]
        self.world = world = World(
            with_ethereum=turn == len(pakts.NAMES),
            metered=is_metered(opening),
            streamed=opening % 2 == 0,
            with_node=opening % 4 == 2,
            coins=_coins(dice, self._first_pakts[0]),
            flipped=_flipped(dice),
        )
        # The market of a calm run stands still, so every loss in it is by trading.
        self.is_calm = dice.random() < 0.25
        first, second = deployments()
        # Each of the others differs from the first in as little as it can.
        self.traders = [
            Agent(Account(world, first, world.mainnet, "alice", **_layout(dice))),
            Agent(Account(world, first, world.mainnet, "bob", clock_error_ms=-3_000, **_layout(dice))),
            Agent(Account(world, second, world.testnet, "alice", clock_error_ms=3_000, **_layout(dice))),
        ]
        self.wallet = world.ethereum and WalletAgent(Account(world, first, world.ethereum, "alice"))
        self.agents = [self.wallet, *self.traders] if self.wallet else self.traders
        self.host = Host(world, self.agents)
        # (account, activation), delivered or not, and a function for each disable that delivers it.
        self.activations, self.disables = [], []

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
        return self.trader_with(kind) or self.pick_trader(dice)

    def trader_with(self, *kinds):
        return next((each for each in self.traders if each.rules.keys() >= set(kinds)), None)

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

    def do(self, agent, action, fraction="1"):
        """Returns the venue's reply if this was signed."""
        payload = self.sign(agent, action, lifetime_ms=2_000)
        return payload and agent.land(payload, fraction)

    def finish(self):
        for agent in self.agents:
            self.world.audit(agent.account.deployment.id, agent.account.id, limit=1000)
