"""The attestor program: the evidence service and the witness, on one port."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from coincurve import PrivateKey

from pakt_attestor.ethereum import EthereumSource
from pakt_attestor.evidence import EvidenceService
from pakt_attestor.hyperliquid import HttpTransport, HyperliquidSource, Lifetimes
from pakt_attestor.witness import WitnessService, open_store
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import invalid
from pakt_proto.files import write_secret
from pakt_proto.limits import MAX_FRAME_BYTES
from pakt_proto.rpc import services
from pakt_proto.rpc.server import Server
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET

_KEY_FILE_VERSION = 1


@dataclass(frozen=True)
class Settings:
    directory: Path
    listen: str = "127.0.0.1:0"
    # A SQLite path or a postgresql:// URL; by default witness.db in the directory.
    store: str | None = None
    hyperliquid_url: str | None = None
    hyperliquid_testnet_url: str | None = None
    ethereum_url: str | None = None
    gateway_url: str | None = None
    # Zero: unmetered.
    weight_per_minute: int = 1200
    # By default each kind of fact has its own.
    fact_lifetime_ms: int | None = None
    state_source_id: int = 1


class Attestor(NamedTuple):
    server: Server
    # Compressed public keys.
    attestor_key: bytes
    witness_key: bytes

    @property
    def address(self) -> str:
        return self.server.address


@contextmanager
def serve(settings: Settings, clock: Clock = wall_clock_ms) -> Iterator[Attestor]:
    """Serves until the block ends, and then lets calls under way finish."""
    with ExitStack() as stack:
        source = _hyperliquid_source(settings, clock, stack)
        ethereum = EthereumSource(
            settings.ethereum_url,
            settings.gateway_url,
            settings.directory / "plans",
            clock,
            settings.fact_lifetime_ms,
        )
        stack.callback(ethereum.close)
        settings.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        default_store = settings.directory / "witness.db"
        # A new key would be of no use to the deployments that pinned the lost one.
        attestor_key, witness_key = (
            load_key(settings.directory / name, create=not default_store.exists())
            for name in ("attestor.key", "witness.key")
        )
        store = stack.enter_context(closing(open_store(settings.store or default_store, clock)))
        evidence = EvidenceService(
            attestor_key,
            state_source_id=settings.state_source_id,
            sources=[source, ethereum],
            plan_order=ethereum.plan_order,
        )
        stack.callback(evidence.close)
        served = {services.ATTESTOR: evidence, services.WITNESS: WitnessService(witness_key, store, clock)}
        server = Server(settings.listen, served, max_request_bytes=MAX_FRAME_BYTES)
        server.start()
        stack.callback(server.stop)
        yield Attestor(server, attestor_key.public_key.format(), witness_key.public_key.format())


def load_key(path: Path, *, create: bool) -> PrivateKey:
    """The file also holds the public key, because nearly any damaged secret is another valid one."""
    if create and not path.exists():
        with suppress(FileExistsError):  # another process was quicker
            write_secret(path, json.dumps(_key_document(PrivateKey())).encode() + b"\n")
    if not path.exists():
        raise invalid(f"{path} is missing, though its store is there: put back your copy of the key")
    with suppress(ValueError, KeyError, TypeError):
        document = json.loads(path.read_bytes())
        key = PrivateKey.from_int(int(document["private_key"], 16))
        if document == _key_document(key):
            return key
    raise invalid(f"{path} is damaged, or not a version {_KEY_FILE_VERSION} key file: put back your copy")


def _key_document(key: PrivateKey) -> dict[str, int | str]:
    return {
        "version": _KEY_FILE_VERSION,
        "private_key": "0x" + key.secret.hex(),
        "public_key": "0x" + key.public_key.format().hex(),
    }


def _hyperliquid_source(settings: Settings, clock: Clock, stack: ExitStack) -> HyperliquidSource:
    urls = {
        CHAIN_HYPERLIQUID_MAINNET: settings.hyperliquid_url,
        CHAIN_HYPERLIQUID_TESTNET: settings.hyperliquid_testnet_url,
    }
    lifetime_ms = settings.fact_lifetime_ms
    return HyperliquidSource(
        {
            chain: stack.enter_context(closing(HttpTransport(url, clock=clock)))
            for chain, url in urls.items()
            if url is not None
        },
        clock=clock,
        sleep=time.sleep,
        weight_per_minute=settings.weight_per_minute or None,
        lifetimes=Lifetimes() if lifetime_ms is None else Lifetimes.uniform(lifetime_ms),
    )
