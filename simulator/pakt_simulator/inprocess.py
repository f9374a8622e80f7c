"""The real enclave, host, attestor and witness in one process, with no sockets: for benchmarks and bulk tests."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coincurve import PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from pakt import drafting
from pakt.profile import funds_address
from pakt_attestor.ethereum import EthereumSource, Plans
from pakt_attestor.evidence import EvidenceService
from pakt_attestor.hyperliquid import HyperliquidSource, Lifetimes
from pakt_attestor.witness import WitnessService, open_store
from pakt_enclave.artifact.text import limits_text
from pakt_enclave.enclave import Enclave
from pakt_enclave.platform.simulated import SimulatedPlatform
from pakt_host.marked_witness import MarkedWitness
from pakt_host.service import PaktService
from pakt_host.supervisor import unwrap
from pakt_proto import identity, typed_data
from pakt_proto.clock import wall_clock_ms
from pakt_proto.marks import KeptMarks
from pakt_proto.signing import address_of, sign_digest
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.common_pb2 import (
    ACCOUNT_KIND_DELEGATED,
    ACCOUNT_KIND_WALLET,
    CHAIN_ETHEREUM_MAINNET,
    CHAIN_HYPERLIQUID_MAINNET,
    CHAIN_HYPERLIQUID_TESTNET,
    Account,
)
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse
from pakt_proto.v1.ethereum_pb2 import GatewayOrderTerms, PlannedGatewayOrder
from pakt_proto.v1.proposal_pb2 import Intent, Proposal
from pakt_proto.v1.receipt_pb2 import Outcome
from pakt_simulator.hyperliquid import LocalSocket, Node, Venue

if TYPE_CHECKING:
    from pakt_simulator.ethereum import Ethereum


class LocalEnclave:
    """Remembers the last frame that it was sent."""

    def __init__(self, platform: SimulatedPlatform) -> None:
        self._enclave = Enclave(platform)
        self.last_frame = b""

    def call(self, request: EnclaveRequest) -> EnclaveResponse:
        self.last_frame = request.SerializeToString()
        return unwrap(self._enclave.handle(self.last_frame))


class Stack:
    """Time stands still unless `now_ms` is changed. Fact lifetimes of None are production's.

    The attestor follows its `stream`, and reads ahead, only in `pass_time`.
    """

    def __init__(
        self,
        directory: Path,
        *,
        fact_lifetime_ms: int | None = 0,
        testnet: bool = False,
        venue_data: Path | None = None,
        dexes: int | None = None,
        weight_per_minute: int | None = None,
        metered: bool = False,
        stream: bool = False,
        node: bool = False,
        store: str = ":memory:",
        enclave: Any = None,
    ) -> None:
        self.now_ms = wall_clock_ms()
        self.venue = Venue(self.clock, testnet=testnet, data_dir=venue_data, dexes=dexes, metered=metered)
        self.attestor_key = PrivateKey()
        self.witness_key = PrivateKey()
        self.node = Node(self.venue)
        chain = CHAIN_HYPERLIQUID_TESTNET if testnet else CHAIN_HYPERLIQUID_MAINNET
        self.source = source = HyperliquidSource(
            {chain: self.venue.info},
            nodes={chain: self.node.info} if node else {},
            streams={chain: partial(LocalSocket, self.venue)} if stream else {},
            clock=self.clock,
            weight_per_minute=weight_per_minute,
            lifetimes=Lifetimes() if fact_lifetime_ms is None else Lifetimes.uniform(fact_lifetime_ms),
        )
        opened_store = open_store(store, self.clock)
        ethereum = EthereumSource(
            self._ask_ethereum, self._ask_ethereum, Plans(opened_store), self.clock, fact_lifetime_ms
        )
        self.attestor = EvidenceService(
            self.attestor_key,
            state_source_id=1,
            sources=[source, ethereum],
            preparer=ethereum,
            workers=0,
        )
        self.witness = WitnessService(self.witness_key, opened_store, self.clock)
        self.now_ms += 1

        self.platform = SimulatedPlatform(directory)
        self.enclave = enclave or LocalEnclave(self.platform)
        config = DeploymentConfig(witness_key=self.witness_key.public_key.format())
        self.opened = self.enclave.call(EnclaveRequest(create_deployment=config)).opened
        witness = MarkedWitness(self.witness, KeptMarks())
        self.host = PaktService(self.enclave, self.opened.deployment, self.attestor, witness, self.clock)

    def clock(self) -> int:
        return self.now_ms

    def pass_time(self, duration_ms: int, step_ms: int = 500) -> None:
        """Moves the clock in steps, with the attestor's background work after each."""
        end_ms = self.now_ms + duration_ms
        while self.now_ms < end_ms:
            self.now_ms = min(self.now_ms + step_ms, end_ms)
            self.source.tick()

    @cached_property
    def ethereum(self) -> "Ethereum":
        from pakt_simulator.ethereum import Ethereum  # Slow to import.

        return Ethereum(self.clock)

    def _ask_ethereum(self, method: str, target: str, body: bytes) -> tuple[int, bytes]:
        return self.ethereum.answer(method, target, body)


class Agent:
    """A funded account with the draft active, and its proposer key. With no master key it is a wallet."""

    def __init__(self, stack: Stack, draft: dict[str, Any], deposit: int = 1000) -> None:
        self._stack, self._proposer = stack, PrivateKey()
        self.owner_key = owner = PrivateKey()
        pakt = drafting.compile_draft(draft)[0]
        is_wallet = pakt.identity.master_key is None
        kind = ACCOUNT_KIND_WALLET if is_wallet else ACCOUNT_KIND_DELEGATED
        name = Account(owner=address_of(owner.public_key), kind=kind)
        deployment_id = stack.host.deployment_id
        self.id, creation = identity.account_id(deployment_id, name), rpc.CreateAccountRequest(account=name)
        if is_wallet:
            recipient = creation.export.recipient_key = (
                X25519PrivateKey.generate().public_key().public_bytes_raw()
            )
            digest = typed_data.key_export(deployment_id, "simulated", self.id, recipient).digest()
            creation.export.owner_signature = sign_digest(owner, digest)
        self.key_address = stack.host.CreateAccount(creation).key_address
        self.user = "0x" + funds_address(name, self.key_address).hex()
        if pakt.policy().chain == CHAIN_ETHEREUM_MAINNET:
            stack.ethereum.fund(self.key_address, usdt=deposit)
        else:
            stack.venue.fund(self.user, deposit)
        if not is_wallet:
            stack.venue.approve_agent(self.user, "0x" + self.key_address.hex())
        self._name = name
        self.activate(draft)

    def activate(self, draft: dict[str, Any]) -> None:
        stack, name = self._stack, self._name
        attestor_key = stack.attestor_key.public_key.format()
        own_draft = drafting.with_keys(
            draft,
            agent_key=self.key_address,
            master_key=None if name.kind == ACCOUNT_KIND_WALLET else name.owner,
            attestor_key=attestor_key,
            state_source_id=1,
        )
        own_pakt, (canonical_ssz, self.root) = drafting.compile_draft(own_draft)
        proposer = address_of(self._proposer.public_key)
        activation = Activation(
            account=name,
            canonical_ssz=canonical_ssz,
            pakt_root=self.root,
            key_address=self.key_address,
            proposer=proposer,
            signed_at_ms=stack.now_ms,
            limits=limits_text(own_pakt, proposer),
            token=stack.host.GetActivationToken(rpc.GetActivationTokenRequest(account=name)).token,
        )
        digest = typed_data.activation(stack.host.deployment_id, "simulated", self.id, activation).digest()
        activation.owner_signature = sign_digest(self.owner_key, digest)
        stack.host.ActivatePakt(rpc.ActivatePaktRequest(activation=activation))

    def proposal(self, intent: Intent) -> Proposal:
        proposal = Proposal(
            account_id=self.id,
            pakt_root=self.root,
            intent=intent.SerializeToString(),
            deadline_ms=self._stack.now_ms + 60_000,
        )
        digest = typed_data.proposal(self._stack.host.deployment_id, proposal).digest()
        proposal.proposer_signature = sign_digest(self._proposer, digest)
        return proposal

    def plan_order(self, amount: int, recipient: str, slippage_bps: int = 50) -> PlannedGatewayOrder:
        terms = GatewayOrderTerms(amount=amount, recipient=recipient, slippage_bps=slippage_bps)
        request = rpc.PlanGatewayOrderRequest(account_id=self.id, terms=terms)
        return self._stack.host.PlanGatewayOrder(request).order

    def propose(self, intent: Intent) -> Outcome:
        request = rpc.ProposeExecutionRequest(proposal=self.proposal(intent))
        return self._stack.host.ProposeExecution(request).decision.outcome
