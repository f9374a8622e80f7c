"""Every party on loopback: the venue in this process, and attestor, host and enclave in their own."""

import fcntl
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from coincurve import PrivateKey

from pakt import drafting, owner
from pakt.connection import Connection
from pakt.drafting.registry import Registry
from pakt.inputs import read_json
from pakt.profile import Governance, Kind, Profile
from pakt_enclave.platform.simulated import trust_root_of
from pakt_host.home import Home
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret
from pakt_proto.nesting import load_json
from pakt_proto.signing import address_of
from pakt_proto.v1.common_pb2 import CHAIN_ETHEREUM_MAINNET, CHAIN_HYPERLIQUID_TESTNET
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_simulator.api import Api, loopback_certificate
from pakt_simulator.clock import SharedClock
from pakt_simulator.hyperliquid import Venue, VenueServer
from pakt_simulator.party import Party, pakt_command
from pakt_simulator.ports import Ports
from pakt_simulator.trader import Number, Trader

if TYPE_CHECKING:
    from pakt_simulator.ethereum import Ethereum

DEPOSIT_USD = 1000
_VERSION = 1


class Sandbox:
    """Use it as a context manager. `pakt` is a template's name, a file or a draft.

    Facts are read afresh for every request unless `fact_lifetime_ms` says otherwise, so a change to
    the venue shows at once. None gives each fact its production lifetime.
    """

    def __init__(
        self,
        directory: Path,
        pakt: str | dict[str, Any] | None = None,
        *,
        venue_data: Path | None = None,
        wallet: bool = False,
        gramine: bool = False,
        testnet: bool = False,
        ethereum: bool = False,
        metered: bool = False,
        latency_ms: int = 0,
        dexes: int | None = None,
        node: bool = False,
        fact_lifetime_ms: int | None = 0,
        store: str | None = None,
        governance: Governance | None = None,
    ) -> None:
        self.directory = directory.resolve()
        self.profile_path = self.directory / "profile.json"
        self.home = Home(self.directory / "host", gramine=gramine)
        self._pakt, self._venue_data, self._wallet, self._testnet = pakt, venue_data, wallet, testnet
        self._metered, self._fact_lifetime_ms, self._store, self._governance = (
            metered,
            fact_lifetime_ms,
            store,
            governance,
        )
        self._latency_ms, self._dexes = latency_ms, dexes
        self._with_node = node
        self._with_ethereum = ethereum
        self.ethereum: Ethereum | None = None
        self._state_path = self.directory / "sandbox.json"
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def summary(self) -> dict[str, str]:
        profile = self.trader.profile
        assert profile.key_address and profile.owner
        return {
            "profile": str(self.profile_path),
            "pakt_root": self.trader.root.hex(),
            "agent_address": "0x" + profile.key_address.hex(),
            "owner_address": "0x" + profile.owner.hex(),
            "grpc": self.host.address,
            "hyperliquid_url": self.venue_server.url,
            **({"ethereum_url": self.ethereum.url} if self.ethereum else {}),
        }

    @property
    def command(self) -> list[str]:
        """How to run `pakt` on this sandbox's clock."""
        return pakt_command(self.clock)

    def draft(self, pakt: str | dict[str, Any]) -> dict[str, Any]:
        """From a template's name, a file, or the JSON of a draft or an agent config."""
        registry = Registry(self.venue.info, testnet=self._testnet, clock=self.clock)
        return (
            drafting.load_draft(pakt, registry)
            if isinstance(pakt, str)
            else drafting.source_of(pakt, registry).draft
        )

    def add_trader(
        self,
        pakt: str | dict[str, Any] | None = "balanced",
        *,
        deposit: Number = DEPOSIT_USD,
        kind: Kind = "delegated",
    ) -> Trader:
        """A new owner with a funded account. The Pakt, unless None, is activated with that account's keys."""
        owner_key = PrivateKey()
        profile = self.pins.changed(
            owner=address_of(owner_key.public_key),
            kind=kind,
            owner_key=owner_key.secret,
            proposer_key=PrivateKey().secret,
        )
        trader = self.trader_of(profile)
        if kind == "wallet":
            key_address = address_of(owner.export_key(trader.account, trader.sign).public_key)
        else:
            key_address = owner.create_account(trader.account)
        trader.profile = profile.changed(key_address=key_address)
        self.venue.fund(trader.user, deposit)
        if kind == "wallet" and self.ethereum:
            self.ethereum.fund(key_address, usdt=deposit)
        if kind == "delegated":
            self.venue.approve_agent(trader.user, "0x" + key_address.hex())
        if pakt is not None:
            trader.activate(self.draft(pakt))
        return trader

    def start_attestor(self, name: str = "attestor", *flags: str | Path) -> Party:
        """Another one shares the first one's keys and store."""
        network = "--hyperliquid-testnet-url" if self._testnet else "--hyperliquid-url"
        options = [network, self.venue_server.url]
        if self._with_node:
            options += [network.replace("-url", "-node-url"), self.venue_server.node_url]
        options += [] if self._metered else ["--weight-per-minute", "0"]
        options += (
            [] if self._fact_lifetime_ms is None else ["--fact-lifetime-ms", str(self._fact_lifetime_ms)]
        )
        options += self.ethereum.attestor_options if self.ethereum else []
        # Not a flag, since the URL may hold a password.
        store = {"PAKT_ATTESTOR_STORE": self._store} if self._store else {}
        directory = self.directory / "attestor"
        return self._party(name, "attestor", "--dir", directory, *options, *flags, environment=store)

    def start_host(
        self,
        name: str = "host",
        attestor: Party | None = None,
        home: Home | None = None,
        flags: Sequence[str | Path] = (),
    ) -> Party:
        """Another one runs a clone of the enclave, unless it has its own home."""
        home = home or self.home
        options = ["--attestor", (attestor or self.attestor).address] + ["--gramine"] * home.gramine
        return self._party(name, "host", "--dir", home.directory, *options, *flags)

    def start_api(
        self, *, tls: bool = False, origins: Sequence[str] = (), host: Party | None = None, port: int = 0
    ) -> Api:
        """`origins` are those of the web pages that may call it."""
        network = "--hyperliquid-testnet-url" if self._testnet else "--hyperliquid-url"
        options: list[str | Path] = [network, self.venue_server.url, "--listen", f"127.0.0.1:{port}"]
        options += ["--host", (host or self.host).address, "--witness", self.attestor.address]
        options += ["--cors-origins", ",".join(origins)] if origins else []
        certificate = None
        if tls:
            certificate, key = loopback_certificate(self.directory)
            options += ["--tls-certificate", certificate, "--tls-key", key]
        return Api(self._party("api", "api", *options), certificate)

    def _party(self, name: str, *arguments: str | Path, environment: Mapping[str, str] = {}) -> Party:
        party = Party(self.clock, self.directory / f"{name}.log", *arguments, environment=environment)
        self._stack.callback(party.stop)
        return party

    def _start(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock_directory()
        self.clock = SharedClock(self.directory / "clock")
        state = self._read_state()
        pakt = self._pakt
        if isinstance(pakt, str) and pakt not in drafting.TEMPLATES and (pakt == "-" or Path(pakt).exists()):
            pakt = read_json(pakt)
        self._testnet = state.get("testnet", self._testnet or _is_for_testnet(pakt))
        saved = Profile.load(self.profile_path) if state else None
        self._ports = _ports_of(saved, state)
        self._start_venue()
        draft = None if pakt is None else self.draft(pakt)
        self._start_ethereum(draft)

        self.attestor = self.start_attestor("attestor", *self._ports.listen_flags("attestor"))
        if not self.home.seed_file.exists():
            if state:
                raise Fault(
                    Code.EXECUTION_NOT_INTEGRATED, f"{self.home.seed_file} is missing: put back your copy"
                )
            governance = self._governance.to_message() if self._governance else None
            self.home.create(
                DeploymentConfig(witness_key=self._attestor_key("witness_key"), governance=governance)
            )
        self.host = self.start_host(flags=self._ports.listen_flags("host"))
        self.pins = self._pins(saved.governance if saved else self._governance)
        self.connection = self._stack.enter_context(Connection(self.pins, self.clock))

        if saved:
            self.trader = self.trader_of(saved)
            self.trader.root = next(self.trader.account.receipts(newest_first=True)).receipt.pakt_root
        else:
            draft = draft or self.draft("balanced")
            self.trader = self.add_trader(
                None, kind="wallet" if self._wallet or _is_for_wallet(draft) else "delegated"
            )
        # The Pakt that it was last started with is left as it is, even if disabled since.
        root = drafting.compile_draft(self.trader.with_own_keys(draft))[1].root.hex() if draft else None
        if draft and root != state.get("pakt_root"):
            self.trader.activate(draft)
            state = {"version": _VERSION, "testnet": self._testnet, "pakt_root": root}
        if self.ethereum:
            state["ethereum_url"] = self.ethereum.url
        self.trader.profile.save(self.profile_path, replace=True)
        write_secret(self._state_path, json.dumps(state).encode(), replace=True)

    def _lock_directory(self) -> None:
        lock = self._stack.enter_context((self.directory / "lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise invalid(f"another sandbox is running in {self.directory}") from None

    def _read_state(self) -> dict[str, Any]:
        state: dict[str, Any] = load_json(self._state_path.read_bytes()) if self._state_path.exists() else {}
        if state and state["version"] != _VERSION:
            raise invalid(
                f"{self._state_path} is version {state['version']}, and this release reads {_VERSION}"
            )
        return state

    def _start_venue(self) -> None:
        if self._venue_data and not self._venue_data.is_dir():
            raise invalid(f"{self._venue_data} is not a directory")
        try:
            self.venue = Venue(
                self.clock,
                testnet=self._testnet,
                data_dir=self._venue_data,
                metered=self._metered,
                dexes=self._dexes,
            )
            self.venue.set_latency_ms(self._latency_ms)
            server = VenueServer(self.venue, self._ports.of("venue"), self.directory / "hyperliquid.jsonl")
        except ValueError as error:
            raise invalid(str(error)) from None
        self.venue_server = self._stack.enter_context(server)

    def _start_ethereum(self, draft: dict[str, Any] | None) -> None:
        journal = self.directory / "ethereum.jsonl"
        if self._with_ethereum or journal.exists() or (draft and _chain_of(draft) == CHAIN_ETHEREUM_MAINNET):
            from pakt_simulator.ethereum import Ethereum  # Slow to import.

            self.ethereum = self._stack.enter_context(
                Ethereum(self.clock, journal, self._ports.of("Ethereum node"))
            )

    def _attestor_key(self, name: str) -> bytes:
        return bytes.fromhex(self.attestor.ready[name].removeprefix("0x"))

    def _addresses(self) -> dict[str, Any]:
        return {
            "host": self.host.address,
            "witness": self.attestor.address,
            "hyperliquid_url": self.venue_server.url,
        }

    def _pins(self, governance: Governance | None) -> Profile:
        """A profile with no account. The sandbox reads the pins off its own disk, as nobody else could."""
        return Profile(
            environment="simulated",
            mrenclave=[bytes.fromhex(load_json(self.home.seed_file.read_bytes())["measurement"])],
            simulated_root=trust_root_of(self.home.platform_directory),
            witness_key=self._attestor_key("witness_key"),
            attestor_key=self._attestor_key("attestor_key"),
            governance=governance,
            deployment_id=bytes.fromhex(self.host.ready["deployment_id"]),
            network="testnet" if self._testnet else "mainnet",
            **self._addresses(),
        )

    def trader_of(self, profile: Profile) -> Trader:
        """The account of a profile that this directory made, at today's addresses."""
        profile = profile.changed(**self._addresses())
        assert profile.proposer_key
        account = self.connection.account(profile.owner, profile.label, profile.kind, profile.proposer_key)
        return Trader(self, profile, account, address_of(PrivateKey(profile.proposer_key).public_key))


def _ports_of(saved: Profile | None, state: dict[str, Any]) -> Ports:
    if saved is None:
        return Ports({})
    services = {"host": saved.host, "attestor": saved.witness, "venue": saved.hyperliquid_url}
    return Ports(services | {"Ethereum node": state.get("ethereum_url")})


def _is_for_testnet(pakt: object) -> bool:
    """Only a full draft names its network. Templates and configs take the sandbox's."""
    if not isinstance(pakt, dict) or "constraints" not in pakt:
        return False
    return _chain_of(pakt) == CHAIN_HYPERLIQUID_TESTNET


def _chain_of(draft: dict[str, Any]) -> int:
    return drafting.compile_draft(draft)[0].policy().chain


def _is_for_wallet(draft: dict[str, Any]) -> bool:
    return drafting.compile_draft(draft)[0].identity.master_key is None
