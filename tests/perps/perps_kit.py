"""A real MCP client over stdio, and the SDK on a stack with no sockets."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

from anyio.from_thread import start_blocking_portal
from coincurve import PublicKey
from mcp import Client, StdioServerParameters

from pakt import drafting
from pakt.account import Account
from pakt.connection import Connection
from pakt.drafting.registry import Registry
from pakt.perps import HyperliquidVenue, Perps
from pakt_proto.receipts import ReceiptOpener
from pakt_proto.signing import address_of
from pakt_proto.v1 import common_pb2
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_simulator.hyperliquid.errors import VenueHang, VenueHttpError
from pakt_simulator.inprocess import Agent, Stack
from pakt_venues.http import TransportError
from pakt_venues.hyperliquid.api import Api

ACCOUNT_READS = ["clearinghouseState", "frontendOpenOrders", "activeAssetData", "spotClearinghouseState"]


def production_stack(directory):
    """With the attestor's real lifetimes and weight budget."""
    return Stack(directory, fact_lifetime_ms=None, weight_per_minute=1200)


class Tools:
    def __init__(self, portal, client):
        self._portal, self.client = portal, client

    def listed(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def call(self, name, is_error=False, **arguments):
        result = self._portal.call(self.client.call_tool, name, arguments)
        body = json.loads(result.content[0].text)
        assert result.is_error == is_error, body
        assert result.structured_content == body
        return body

    def error(self, name, **arguments):
        return self.call(name, True, **arguments)


@contextmanager
def mcp_tools(command, profile_path, mode="auto"):
    server = StdioServerParameters(
        command=command[0], args=[*command[1:], "--profile", str(profile_path), "mcp"]
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, mode=mode)) as client,
    ):
        yield Tools(portal, client)


class DirectApi(Api):
    """Calls the simulated venue. `after_exchange` holds what happens after each of the next actions."""

    def __init__(self, venue):
        self._venue, self.after_exchange = venue, []

    def info(self, request):
        return self._call(self._venue.info, request)

    def exchange(self, request):
        reply = self._call(self._venue.exchange, request)
        if self.after_exchange:
            self.after_exchange.pop(0)()
        return reply

    def close(self):
        pass

    def _call(self, endpoint, request):
        try:
            return endpoint(request)
        except (VenueHang, VenueHttpError) as error:
            raise TransportError(str(error)) from None


def lose_reply():
    raise TransportError("no reply (ReadTimeoutError)")


class DirectConnection(Connection):
    def __init__(self, stack):
        self.host, self.clock, self.deployment_id = stack.host, stack.clock, stack.host.deployment_id
        self.receipt_opener = ReceiptOpener(PublicKey(stack.opened.deployment.public_key))
        self.enclave = SimpleNamespace(environment="simulated", deployment_id=self.deployment_id)
        config = DeploymentConfig.FromString(stack.opened.deployment.config)
        self.profile = SimpleNamespace(
            mrenclave=[stack.platform.measurement], owner=None, witness_key=config.witness_key
        )


class Desk:
    """One account's `Perps`, whose pauses move the stack's clock."""

    def __init__(self, stack, pakt=None, deposit=1000, **config):
        self.stack, self.venue, self.api = stack, stack.venue, DirectApi(stack.venue)
        registry = Registry(stack.venue.info)
        draft = pakt or drafting.source_of({"allowed_markets": ["BTC", "ETH"], **config}, registry).draft
        self.agent = agent = Agent(stack, draft, deposit)
        self.user, owner = agent.user, bytes.fromhex(agent.user[2:])
        kind = (
            common_pb2.ACCOUNT_KIND_WALLET
            if owner == agent.key_address
            else common_pb2.ACCOUNT_KIND_DELEGATED
        )
        name = common_pb2.Account(owner=address_of(agent.owner_key.public_key), kind=kind)
        self.account = Account(DirectConnection(stack), name, agent._proposer.secret)
        self._own_address = owner
        self.restart()

    def restart(self):
        """As a new process would find things."""
        own = HyperliquidVenue(self.api, self._own_address, clock=self.stack.clock)
        self.perps = Perps(self.account, own, sleep=self.wait)

    def wait(self, seconds):
        self.stack.now_ms += round(seconds * 1000)

    def open(self, side="long", size_usd=200, stop=58_000, take_profit=None, leverage=3, **more):
        return self.perps.open_position(
            "BTC", side, size_usd, leverage, stop, take_profit, reason="test", **more
        )

    def close(self, size_usd=None, **more):
        return self.perps.close_position("BTC", size_usd, reason="test", **more)

    def held(self):
        return self.venue.position(self.user, "BTC")

    def triggers(self):
        return triggers_of(self.venue, self.user)


def steps(report):
    return [(step.event, step.status) for step in report.steps]


def triggers_of(venue, user, dex=""):
    return sorted((o["orderType"], float(o["triggerPx"])) for o in venue.open_orders(user, dex))
