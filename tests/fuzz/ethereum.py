"""Calldata against eth-abi, and whole transactions against eth-account."""

import eth_abi
from eth_abi.exceptions import DecodingError
from eth_account import Account
from eth_account.typed_transactions import TypedTransaction

from pakt_enclave.venues.ethereum.encoding import decode_exec
from pakt_proto.ethereum import ALLOWANCE_HOLDER, USDT
from pakt_proto.faults import Fault
from pakt_proto.signing import keccak
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_WALLET
from pakt_proto.v1.ethereum_pb2 import EthereumWallet, GatewayPlan
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceQuery
from tests.fuzz import mutation
from tests.fuzz.plans import Plans, signed_evidence
from tests.fuzz.target import Target
from tests.fuzz.world import (
    EXEC_SELECTOR,
    EXEC_TYPES,
    NOW_MS,
    ORDER_ID,
    World,
    drafts,
    ethereum_intents,
    exec_calldata,
)

_APPROVE_SELECTOR = keccak(b"approve(address,uint256)")[:4]


def _canonical_exec(data):
    """The token and the amount, or None unless the data is exactly what eth-abi writes for a call of exec."""
    try:
        arguments = eth_abi.decode(EXEC_TYPES, data[4:])
    except (DecodingError, OverflowError):
        return None
    is_canonical = data == EXEC_SELECTOR + eth_abi.encode(EXEC_TYPES, arguments)
    return (bytes.fromhex(arguments[1][2:]), arguments[2]) if is_canonical else None


class Calldata(Target):
    def __init__(self, _):
        self.seeds = [exec_calldata(b"\xcc" * size) for size in (0, 1, 32, 100)]

    def mutate(self, random, data):
        if random.random() < 0.6 or len(data) < 36:
            return mutation.raw(random, data)
        at = 4 + 32 * random.randrange((len(data) - 4) // 32)
        word = mutation.number(random, int.from_bytes(data[at : at + 32])) % 2**256
        return data[:at] + word.to_bytes(32) + data[at + 32 :]

    def parse(self, data):
        try:
            return decode_exec(data)
        except Fault:
            assert _canonical_exec(data) is None
            raise

    def check(self, data, parsed):
        assert parsed == _canonical_exec(data)


class Transactions(Plans):
    def __init__(self, directory):
        super().__init__(world := World(directory, ACCOUNT_KIND_WALLET))
        draft, intents = drafts()["usdt-gateway"], ethereum_intents()
        [self._recipient] = next(each["addresses"] for each in draft["constraints"] if "addresses" in each)
        self._calldata = bytes.fromhex(intents[0]["order"]["transaction"]["tx"]["data"][2:])
        self.seeds = [
            self.seed(world.artifact(draft), intent, intents[0], self._evidence(allowance))
            for intent in intents
            for allowance in (0, 50_000_000)
        ]

    def _evidence(self, allowance):
        address = self.world.key_address
        feeds = {"btc_usd": 100_000, "eth_usd": 3000, "usdt_usd": 1}
        wallet = EthereumWallet(
            time_ms=NOW_MS,
            nonce=7,
            finalized_nonce=6,
            base_fee=(10**8).to_bytes(32),
            ether_balance=(10**18).to_bytes(32),
            token_balance=(10**9).to_bytes(32),
            allowance=allowance.to_bytes(32),
            **{name: {"answer_e8": usd * 10**8, "updated_ms": NOW_MS} for name, usd in feeds.items()},
        )
        plan = GatewayPlan(
            order_id=ORDER_ID,
            to=ALLOWANCE_HOLDER,
            calldata_hash=keccak(self._calldata),
            sender=address,
            refund_address=address,
            recipient=self._recipient,
            token=USDT,
            amount=20_000_000,
            output_sats=19_900,
            slippage_bps=50,
            time_ms=NOW_MS,
            deadline_ms=NOW_MS + 300_000,
        )

        def evidence_for(need):
            facts = (
                {"plan": plan}
                if EvidenceQuery.FromString(need.query).ethereum.order_id
                else {"wallet": wallet}
            )
            return signed_evidence(Evidence(query=need.query, state_source_id=1, ethereum=facts))

        return evidence_for

    def digest_asked_for(self, intent, submission):
        asked = getattr(intent, intent.WhichOneof("kind"))
        if intent.HasField("prepared_gateway_order"):
            to, data = bytes.fromhex(asked.to[2:]), bytes.fromhex(asked.data[2:])
            assert to == ALLOWANCE_HOLDER and _canonical_exec(data)[0] == USDT
        else:
            to, data = (
                USDT,
                _APPROVE_SELECTOR + eth_abi.encode(("address", "uint256"), (ALLOWANCE_HOLDER, asked.amount)),
            )
        terms = asked.terms
        transaction = {
            "chainId": 1,
            "nonce": terms.nonce,
            "gas": terms.gas_limit,
            "maxFeePerGas": terms.max_fee_per_gas,
            "maxPriorityFeePerGas": terms.max_priority_fee_per_gas,
            "to": to,
            "value": 0,
            "data": data,
        }
        key = self.world.keys.account_key(self.world.account_id).secret
        assert submission == "0x" + bytes(Account.sign_transaction(transaction, key).raw_transaction).hex()
        return TypedTransaction.from_dict(transaction).hash()
