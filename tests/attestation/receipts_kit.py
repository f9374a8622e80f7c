"""Every party in this process, behind a loopback host whose answers a test can falsify."""

import threading
from contextlib import ExitStack, closing

from coincurve import PrivateKey

from pakt import owner
from pakt.connection import Connection
from pakt.profile import Profile
from pakt_attestation.export import export_lines
from pakt_attestor.evidence import EvidenceService
from pakt_attestor.hyperliquid import HyperliquidSource
from pakt_attestor.witness import WitnessService, open_store
from pakt_enclave.enclave import Enclave
from pakt_enclave.keys import Keys
from pakt_enclave.platform.simulated import SimulatedPlatform
from pakt_host.service import PaktService
from pakt_host.supervisor import unwrap
from pakt_proto.clock import wall_clock_ms
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_proto.rpc import services
from pakt_proto.signing import address_of
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.enclave_pb2 import EnclaveRequest
from pakt_service.server import Server
from pakt_simulator.hyperliquid import Venue
from pakt_simulator.trader import Trader, leg
from tests.kit import BTC, balanced

MEASUREMENT = bytes(range(32))


class _Link:
    def __init__(self, platform):
        self._enclave, self._lock = Enclave(platform), threading.Lock()

    def call(self, request):
        with self._lock:
            return unwrap(self._enclave.handle(request.SerializeToString()))


class _Host:
    """Answers an RPC with its entry in `rig.lies`, if it has one."""

    def __init__(self, rig):
        self._rig = rig

    def __getattr__(self, name):
        if name not in services.PAKT.methods_by_name:
            raise AttributeError(name)
        return lambda request: (self._rig.lies.get(name) or getattr(self._rig.service, name))(request)


class Rig(ExitStack):
    def __init__(self, directory, governance=None):
        super().__init__()
        self.directory, self.now_ms, self.lies = directory, wall_clock_ms(), {}
        self.platform = SimulatedPlatform(directory / "platform", MEASUREMENT)
        self.venue = Venue(self.clock)
        self.witness_key, attestor_key = PrivateKey(), PrivateKey()
        source = HyperliquidSource(
            {CHAIN_HYPERLIQUID_MAINNET: self.venue.info}, clock=self.clock, weight_per_minute=None
        )
        self._attestor = EvidenceService(attestor_key, state_source_id=1, sources=[source], workers=0)
        self._link = _Link(self.platform)
        config = DeploymentConfig(
            witness_key=self.witness_key.public_key.format(),
            governance=governance and governance.to_message(),
        )
        opened = self._link.call(EnclaveRequest(create_deployment=config)).opened
        self.keys = Keys.unseal(self.platform, opened.sealed_seed)
        self.use_store(open_store(directory / "witness.db", self.clock))
        server = Server("127.0.0.1:0", {services.PAKT: _Host(self)}, max_request_bytes=MAX_REQUEST_BYTES)
        server.start()
        self.callback(server.stop)
        self.profile = Profile(
            environment="simulated",
            mrenclave=[MEASUREMENT],
            simulated_root=self.platform.trust_root,
            witness_key=config.witness_key,
            attestor_key=attestor_key.public_key.format(),
            governance=governance,
            deployment_id=self.keys.id,
            host=server.address,
        )
        self.connection = self.enter_context(Connection(self.profile, self.clock))

    def clock(self):
        return self.now_ms

    def use_store(self, store):
        self.store = self.enter_context(closing(store))
        self.witness = WitnessService(self.witness_key, store, self.clock)
        self.service = PaktService(self._link, self.keys.deployment, self._attestor, self.witness, self.clock)

    def add_trader(self, draft=None):
        owner_key, proposer = PrivateKey(), PrivateKey()
        address = address_of(owner_key.public_key)
        account = self.connection.account(address, proposer_key=proposer.secret)
        profile = self.profile.changed(
            owner=address, owner_key=owner_key.secret, key_address=owner.create_account(account)
        )
        trader = Trader(self, profile, account, address_of(proposer.public_key))
        self.venue.fund(trader.user, 1000)
        self.activate(trader, draft or balanced())
        return trader

    def activate(self, trader, draft):
        self.now_ms += 1000
        return trader.activate(draft)

    def buy(self, trader, size="0.001", *, after_ms=1000):
        self.now_ms += after_ms
        return trader.propose(trader.order(leg(BTC, size, 60000)))

    def export(self, trader, pages=None):
        pages = pages or trader.account.receipt_pages(with_evidence=True, page_size=3)
        witness_key = self.witness_key.public_key
        return list(export_lines(self.keys.deployment, witness_key, trader.account.id, pages, self.now_ms))

    def save(self, profile, name="profile.json"):
        profile.save(self.directory / name, replace=True)
        return self.directory / name
