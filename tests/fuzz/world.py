"""A deployment with fixed keys and a stopped clock, and valid requests to start fuzzing from."""

import json
from hashlib import sha256
from itertools import count

import eth_abi
from coincurve import PrivateKey

from pakt import drafting
from pakt.intents import parse_intent
from pakt_attestor.evidence import EvidenceService
from pakt_attestor.hyperliquid import HyperliquidSource
from pakt_enclave.artifact import ssz
from pakt_enclave.artifact.text import limits_text
from pakt_enclave.enclave import Enclave
from pakt_enclave.keys import Keys
from pakt_enclave.platform.simulated import SECRET_FILE, SimulatedPlatform
from pakt_host.supervisor import unwrap
from pakt_proto import identity, typed_data
from pakt_proto.ethereum import ALLOWANCE_HOLDER, USDT
from pakt_proto.signing import address_of, keccak, sign_digest
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED, CHAIN_HYPERLIQUID_MAINNET, Account
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.enclave_pb2 import EnclaveRequest
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.state_pb2 import DeploymentSecret
from pakt_simulator.hyperliquid import Venue
from pakt_simulator.trader import leg
from tests.kit import BTC, ETH, asset
from tests.trading import actions

NOW_MS = 1_800_000_000_000
MEASUREMENT = sha256(b"measurement").digest()
OWNER, PROPOSER, ATTESTOR, WITNESS = (PrivateKey(sha256(bytes([n])).digest()) for n in range(4))
BUILDER = "0x" + "ab" * 20
ORDER_ID = "00000000-0000-4000-8000-000000000000"
EXEC_TYPES = ("address", "address", "uint256", "address", "bytes")
EXEC_SELECTOR = keccak(f"exec({','.join(EXEC_TYPES)})".encode())[:4]
_RESTING = actions.ioc() | {"t": {"limit": {"tif": "Gtc"}}}
ACTIONS = [
    actions.order(actions.ioc(), actions.ioc(ETH, "0.01", "3000", buy=False)),
    actions.order(actions.ioc(buy=False, reduce=True) | {"c": "0x" + "12" * 16}),
    actions.open_with_stop() | {"builder": {"b": BUILDER, "f": 5}},
    actions.on_position(actions.trigger("58000"), actions.trigger("65000", kind="tp")),
    actions.cancel(1, 2),
    actions.set_leverage(2),
    actions.order(_RESTING),
    {"type": "cancelByCloid", "cancels": [{"asset": BTC, "cloid": "0x" + "12" * 16}], "f": True},
    {"type": "modify", "oid": 1, "order": _RESTING, "a": True},
    {"type": "batchModify", "modifies": [{"oid": "0x" + "12" * 16, "order": _RESTING}]},
    {"type": "scheduleCancel", "time": NOW_MS + 60_000},
    {"type": "updateIsolatedMargin", "asset": BTC, "isBuy": True, "ntli": 5_000_000},
]


def intents():
    """For Hyperliquid, as agents write them."""
    times = ({"nonce": NOW_MS + index, "expires_after_ms": NOW_MS + 15_000} for index in count())
    prepared = {"legs": [leg(BTC, "0.001", 60_000)], "grouping": "na", "vault_address": None}
    return [
        {"kind": "prepared_hyperliquid_order", "order": prepared | next(times)},
        *({"kind": "hyperliquid_action", "action": action} | next(times) for action in ACTIONS),
    ]


def exec_calldata(inner):
    """An order for 20 USDT."""
    return EXEC_SELECTOR + eth_abi.encode(EXEC_TYPES, (BUILDER, USDT, 20_000_000, BUILDER, inner))


def ethereum_intents():
    terms = {"nonce": 7, "gasLimit": 300_000, "maxFeePerGas": 10**9, "maxPriorityFeePerGas": 10**8}
    data = exec_calldata(b"an inner call")
    call = {"to": "0x" + ALLOWANCE_HOLDER.hex(), "data": "0x" + data.hex(), "value": "0", "chain": "ethereum"}
    return [
        {
            "kind": "prepared_gateway_order",
            "order": {"order_id": ORDER_ID, "transaction": terms | {"tx": call}},
        },
        *(
            {"kind": "prepared_erc20_approval", "approval": terms | {"amount": each}}
            for each in (0, 50_000_000)
        ),
    ]


def drafts():
    """The templates, one for any asset, and one with every kind of Hyperliquid constraint."""
    templates = {name: drafting.load_draft(name) for name in drafting.TEMPLATES}
    merged = {
        each["kind"]: each for name in ("balanced", "perps-agent") for each in templates[name]["constraints"]
    }
    everything = [
        *merged.values(),
        {"kind": "allowed_sides", "sides": ["long", "short"]},
        {"kind": "funding_rate_cap", "max_micro_per_hour": 100},
        {"kind": "builder_fee", "address": BUILDER, "max_fee_tenths_bp": 5},
        {"kind": "trade_size_cap", "scope": asset(BTC), "max_usd_micro": 90_000_000},
    ]
    anywhere = merged | {"allowed_assets": {"kind": "allowed_assets", "assets": "any"}}
    del anywhere["require_stop_loss"]
    base = templates["balanced"]
    return templates | {
        "everything": base | {"constraints": everything},
        "anywhere": base | {"constraints": list(anywhere.values())},
    }


def encoded(document):
    return json.dumps(document).encode()


class World:
    def __init__(self, directory, kind=ACCOUNT_KIND_DELEGATED):
        (directory / SECRET_FILE).write_bytes(sha256(b"machine").digest())
        self.platform = SimulatedPlatform(directory, MEASUREMENT)
        self.config = DeploymentConfig(environment="simulated", witness_key=WITNESS.public_key.format())
        self.keys = Keys(
            DeploymentSecret(seed=sha256(b"seed").digest(), config=self.config.SerializeToString())
        )
        self.opening = EnclaveRequest(open_deployment=self.keys.seal(self.platform))
        self.enclave = Enclave(self.platform)
        self.call(self.opening)

        self.account = Account(owner=address_of(OWNER.public_key), kind=kind)
        self.account_id = identity.account_id(self.keys.id, self.account)
        self.key_address = self.keys.account_address(self.account_id)
        self.user, self.venue = "0x" + self.account.owner.hex(), Venue(self.clock)
        self.venue.fund(self.user, 1000)
        self.venue.approve_agent(self.user, "0x" + self.key_address.hex())
        for coin in ("BTC", "ETH"):
            self.venue.set_leverage(self.user, coin, 3)

    def clock(self):
        return NOW_MS

    def call(self, request):
        return unwrap(self.enclave.handle(request.SerializeToString()))

    def attestor(self):
        """A new one, which has cached nothing."""
        source = HyperliquidSource(
            {CHAIN_HYPERLIQUID_MAINNET: self.venue.info}, clock=self.clock, weight_per_minute=None
        )
        return EvidenceService(ATTESTOR, state_source_id=1, sources=[source], workers=0)

    def evidence(self):
        """A function from a need to the signed evidence that meets it."""
        attestor = self.attestor()
        return lambda need: attestor.GetEvidence(GetEvidenceRequest(needs=[need])).results[0].signed

    def artifact(self, draft):
        own = drafting.with_keys(
            draft,
            agent_key=self.key_address,
            master_key=self.account.owner if self.account.kind == ACCOUNT_KIND_DELEGATED else None,
            attestor_key=ATTESTOR.public_key.format(),
            state_source_id=1,
        )
        return drafting.compile_draft(own)[1]

    def activation(self, canonical_ssz, root, token=bytes(32)):
        activation = Activation(
            account=self.account,
            canonical_ssz=canonical_ssz,
            pakt_root=root,
            key_address=self.key_address,
            proposer=address_of(PROPOSER.public_key),
            signed_at_ms=NOW_MS,
            limits=limits_text(ssz.decode(canonical_ssz)[0], address_of(PROPOSER.public_key)),
            token=token,
        )
        digest = typed_data.activation(self.keys.id, "simulated", self.account_id, activation).digest()
        activation.owner_signature = sign_digest(OWNER, digest)
        return activation

    def proposal(self, root, intent, now_ms=NOW_MS):
        intent = intent if isinstance(intent, bytes) else parse_intent(intent).SerializeToString()
        deadline_ms = min(now_ms + 60_000, 2**64 - 1)
        proposal = Proposal(
            account_id=self.account_id, pakt_root=root, intent=intent, deadline_ms=deadline_ms
        )
        proposal.proposer_signature = sign_digest(
            PROPOSER, typed_data.proposal(self.keys.id, proposal).digest()
        )
        return proposal
