"""The attestor program: the evidence service and the witness, on one port."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from coincurve import PrivateKey

from pakt_attestor import access
from pakt_attestor.ethereum import EthereumSource, Plans
from pakt_attestor.evidence import EvidenceService
from pakt_attestor.hyperliquid import HttpTransport, HyperliquidSource, Lifetimes
from pakt_attestor.keys import NAMED_KEY_FILE, SIGNING_KEY_FILE, EvidenceKeys, load_key
from pakt_attestor.witness import WitnessService, open_store
from pakt_attestor.witness.store import holds_store
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_FRAME_BYTES
from pakt_proto.marks import KeptMarks
from pakt_proto.rpc import services
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET, Chain
from pakt_service.listening import Listening
from pakt_service.rules import ATTESTOR_CAPACITY
from pakt_service.server import Server
from pakt_venues.hyperliquid.sockets import WebSocket

if TYPE_CHECKING:
    from pakt_service.metrics import Metrics

_VENUE_WORKERS = 128
# Short, since the public API is asked next.
_NODE_TIMEOUT_SECS = 1


@dataclass(frozen=True)
class Settings:
    directory: Path
    listening: Listening = field(default_factory=Listening)
    # A SQLite path or a postgresql:// URL; by default witness.db in the directory.
    store: str | None = None
    hyperliquid_url: str | None = None
    hyperliquid_testnet_url: str | None = None
    hyperliquid_node_url: str | None = None
    hyperliquid_testnet_node_url: str | None = None
    ethereum_url: str | None = None
    gateway_url: str | None = None
    # Zero: unmetered.
    weight_per_minute: int = 1200
    # By default each kind of fact has its own.
    fact_lifetime_ms: int | None = None
    state_source_id: int = 1

    @property
    def default_store(self) -> Path:
        return self.directory / "witness.db"

    @property
    def key_files(self) -> tuple[Path, Path]:
        return self.directory / NAMED_KEY_FILE, self.directory / "witness.key"


class Attestor(NamedTuple):
    server: Server
    # Compressed public keys.
    attestor_key: bytes
    witness_key: bytes

    @property
    def address(self) -> str:
        return self.server.address

    def summary(self) -> dict[str, str]:
        keys = {"attestor_key": "0x" + self.attestor_key.hex(), "witness_key": "0x" + self.witness_key.hex()}
        return self.server.addresses | keys


@contextmanager
def serve(settings: Settings, clock: Clock = wall_clock_ms) -> Iterator[Attestor]:
    """Serves until the block ends, and then lets calls under way finish."""
    with ExitStack() as stack:
        source = _hyperliquid_source(settings, clock, stack)
        settings.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        kept_keys = [load_key(path, create=False) for path in settings.key_files if path.exists()]
        if kept_keys:
            _require_store(settings)
        store = stack.enter_context(closing(open_store(settings.store or settings.default_store, clock)))
        plans = Plans(store)
        ethereum = EthereumSource(
            settings.ethereum_url,
            settings.gateway_url,
            plans,
            clock,
            settings.fact_lifetime_ms,
        )
        stack.callback(ethereum.close)
        plans.take_in_files(settings.directory / "plans")
        # A new key would be of no use to the deployments that pinned the lost one.
        is_new = not store.deployments() and not (settings.store and settings.default_store.exists())
        evidence_keys, witness_key = _load_keys(settings, clock, create=is_new)
        evidence = EvidenceService(
            evidence_keys,
            state_source_id=settings.state_source_id,
            sources=[source, ethereum],
            preparer=ethereum,
        )
        stack.callback(evidence.close)
        marks = stack.enter_context(closing(KeptMarks(settings.directory / "witness.marks")))
        witness = WitnessService(witness_key, store, clock, marks)
        served = {services.ATTESTOR: evidence, services.WITNESS: witness}
        server = Server(
            settings.listening,
            served,
            max_request_bytes=MAX_FRAME_BYTES,
            rules=access.rules(witness),
            capacity=ATTESTOR_CAPACITY,
        )
        if server.metrics:
            _instrument(server.metrics, source)
            server.metrics.sample(
                "pakt_certificate_seconds_left",
                "Until the signing key must have been replaced",
                evidence_keys.certificate_secs_left,
                "signing_key",
            )
        # A venue's outage leaves it ready: the witness must go on serving disables and retries.
        server.start(
            {"the witness's store": store.check, "a write to the witness's store": witness.marker.renew}
        )
        stack.callback(server.stop)
        yield Attestor(server, evidence_keys.named_key, witness_key.public_key.format())


def _load_keys(settings: Settings, clock: Clock, *, create: bool) -> tuple[EvidenceKeys, PrivateKey]:
    named_file, witness_file = settings.key_files
    signing_file = settings.directory / SIGNING_KEY_FILE
    is_offline = signing_file.exists() and not named_file.exists()
    named = None if is_offline else load_key(named_file, create=create)
    return EvidenceKeys(named, signing_file, clock), load_key(witness_file, create=create)


def _require_store(settings: Settings) -> None:
    """A first start makes the store before the keys, so keys without a store mean that it was lost."""
    location = settings.store or settings.default_store
    if not holds_store(location):
        name = "its database" if "://" in str(location) else location
        raise invalid(
            f"{settings.directory} has its keys, but {name} holds no witness store. Name the right one with "
            "--store, or restore a backup with `pakt store restore FILE STORE`. If there is none, "
            "`pakt store init STORE` starts an empty one. After either command, every owner must activate again"
        )


def _instrument(metrics: "Metrics", source: HyperliquidSource) -> None:
    links = source.links.items()
    metrics.sample(
        "pakt_venue_weight_total",
        "Weight of the requests to Hyperliquid",
        lambda: {network: link.weight_asked for network, link in links},
        "network",
    )
    metrics.sample(
        "pakt_venue_weight_left",
        "What remains of this minute's budget",
        lambda: {network: link.budget.room() for network, link in links if link.budget},
        "network",
    )
    metrics.sample(
        "pakt_venue_stream_up",
        "0 while the stream of marks is down, silent or behind",
        lambda: {network: link.marks.is_live() for network, link in links if link.marks},
        "network",
    )
    metrics.sample(
        "pakt_venue_node_up",
        "0 if your node last failed or lagged",
        lambda: {network: link.node_serves("clearinghouseState") for network, link in links if link.node},
        "network",
    )
    metrics.sample(
        "pakt_venue_up",
        "0 if the last request got no reply",
        lambda: {network: not link.is_down for network, link in links},
        "network",
    )


def _hyperliquid_source(settings: Settings, clock: Clock, stack: ExitStack) -> HyperliquidSource:
    apis: dict[Chain.ValueType, HttpTransport] = {}
    nodes: dict[Chain.ValueType, HttpTransport] = {}
    for chain, url, node_url in (
        (CHAIN_HYPERLIQUID_MAINNET, settings.hyperliquid_url, settings.hyperliquid_node_url),
        (CHAIN_HYPERLIQUID_TESTNET, settings.hyperliquid_testnet_url, settings.hyperliquid_testnet_node_url),
    ):
        if url is not None:
            apis[chain] = stack.enter_context(closing(HttpTransport(url, clock=clock)))
        if node_url is not None:
            if url is None:
                raise invalid("a Hyperliquid node serves only some requests: give its network's API too")
            node = HttpTransport(node_url, timeout_secs=_NODE_TIMEOUT_SECS, clock=clock)
            nodes[chain] = stack.enter_context(closing(node))
    lifetime_ms = settings.fact_lifetime_ms
    # One lifetime for everything asks for a plain cache: no stream, and no reading ahead.
    is_plain = lifetime_ms is not None
    source = HyperliquidSource(
        apis,
        nodes=nodes,
        streams={chain: partial(WebSocket, api.websocket_url) for chain, api in apis.items() if not is_plain},
        clock=clock,
        sleep=time.sleep,
        weight_per_minute=settings.weight_per_minute or None,
        lifetimes=Lifetimes() if lifetime_ms is None else Lifetimes.uniform(lifetime_ms),
        workers=_VENUE_WORKERS,
    )
    stack.callback(source.close)
    if not is_plain:
        source.start()
    return source
