"""A Sandbox whose parties all live in this process, for tests that kill none of them."""

from functools import cached_property

from pakt.connection import Connection
from pakt.profile import Profile
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_proto.rpc import services
from pakt_service.server import Server
from pakt_simulator.clock import SharedClock
from pakt_simulator.hyperliquid import VenueServer
from pakt_simulator.inprocess import Stack
from pakt_simulator.sandbox import Sandbox


class _RunningStack(Stack):
    def __init__(self, directory, clock, **options):
        self.clock = clock
        super().__init__(directory, **options)


class LocalSandbox(Sandbox):
    """The SDK still reaches the host over gRPC. The venue has no URL, and nothing is kept for a restart."""

    def _start(self):
        self.directory.mkdir(exist_ok=True)
        self.clock = SharedClock(self.directory / "clock")
        stack = _RunningStack(
            self.directory,
            self.clock,
            testnet=self._testnet,
            venue_data=self._venue_data,
            dexes=self._dexes,
            fact_lifetime_ms=self._fact_lifetime_ms,
            metered=self._metered,
            weight_per_minute=1200 if self._metered else None,
        )
        self.parties = stack
        self.venue = stack.venue
        self._server = Server("127.0.0.1:0", {services.PAKT: stack.host}, max_request_bytes=MAX_REQUEST_BYTES)
        self._server.start()
        self._stack.callback(self._server.stop)
        self.pins = Profile(
            environment="simulated",
            mrenclave=[stack.platform.measurement],
            simulated_root=stack.platform.trust_root,
            witness_key=stack.witness_key.public_key.format(),
            attestor_key=stack.attestor_key.public_key.format(),
            deployment_id=stack.host.deployment_id,
            network="testnet" if self._testnet else "mainnet",
            **self._addresses(),
        )
        self.connection = self._stack.enter_context(Connection(self.pins, self.clock))
        self.trader = self.add_trader(self._pakt or "balanced")

    def _addresses(self):
        return {"host": self._server.address}


class ServedSandbox(LocalSandbox):
    """The witness and the venue listen on loopback too, as the proxy and the owner's commands need."""

    def _addresses(self):
        return super()._addresses() | self._served

    @cached_property
    def _served(self):
        served = {services.WITNESS: self.parties.witness}
        witness = Server("127.0.0.1:0", served, max_request_bytes=MAX_REQUEST_BYTES)
        witness.start()
        self._stack.callback(witness.stop)
        venue = self._stack.enter_context(VenueServer(self.venue))
        return {"witness": witness.address, "hyperliquid_url": venue.url}
