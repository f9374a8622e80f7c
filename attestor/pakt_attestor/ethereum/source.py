"""Answers Ethereum queries, and creates the Gateway orders that some of them ask about."""

import os
from typing import TypeVar

from pakt_attestor.ethereum.batches import Batches
from pakt_attestor.ethereum.node import estimate_gas, read_wallet
from pakt_attestor.ethereum.planning import plan_once
from pakt_attestor.ethereum.plans import Plans
from pakt_attestor.ethereum.transport import Exchange, JsonEndpoint
from pakt_attestor.evidence import Answer, Call, unavailable
from pakt_proto.clock import Clock
from pakt_proto.ethereum import (
    ALLOWANCE_HOLDER,
    HOW_TO_PLAN,
    MAX_CALLDATA_BYTES,
    ORDER_ID,
    REQUEST_ID_BYTES,
    USDT,
)
from pakt_proto.faults import Code, Fault, invalid, require_length
from pakt_proto.limits import GATEWAY_TIMEOUT_SECS
from pakt_proto.v1.common_pb2 import CHAIN_ETHEREUM_MAINNET
from pakt_proto.v1.ethereum_pb2 import (
    EthereumCall,
    EthereumFacts,
    EthereumQuery,
    GasEstimate,
    GatewayOrderTerms,
    GatewayPlan,
    PlannedGatewayOrder,
)
from pakt_proto.v1.evidence_pb2 import EvidenceNeed

T = TypeVar("T")
# Well under a block, so that a host soon sees a new nonce.
_WALLET_REUSE_MS = 1_000
_PLAN_REUSE_MS = 30_000


class EthereumSource:
    kinds = ("ethereum",)

    def __init__(
        self,
        node_url: str | Exchange | None,
        gateway_url: str | Exchange | None,
        plans: Plans,
        clock: Clock,
        reuse_ms: int | None = None,
    ) -> None:
        self._node = None if node_url is None else JsonEndpoint(node_url, "the Ethereum node")
        self._gateway = (
            None if gateway_url is None else JsonEndpoint(gateway_url, "Gateway", GATEWAY_TIMEOUT_SECS)
        )
        self._batches = Batches(self._node) if self._node else None
        self._plans = plans
        self._clock = clock
        self._reuse_ms = _WALLET_REUSE_MS if reuse_ms is None else reuse_ms

    def cached(self, query: EthereumQuery, need: EvidenceNeed, call: Call) -> None:
        """Each wallet has its own facts, which its host already keeps for their short life."""

    def read(self, query: EthereumQuery, need: EvidenceNeed, call: Call) -> Answer:
        if query.chain != CHAIN_ETHEREUM_MAINNET:
            raise invalid("query.chain is not Ethereum mainnet")
        wallet = require_length(query.wallet, 20, "query.wallet")
        plan = self._plan(wallet, query.order_id) if query.order_id else None
        if plan is not None and not query.HasField("allowance"):
            return Answer(EthereumFacts(plan=plan), _PLAN_REUSE_MS)
        token = require_length(query.allowance.token, 20, "query.allowance.token")
        spender = require_length(query.allowance.spender, 20, "query.allowance.spender")
        facts = read_wallet(
            _configured(self._batches, "--ethereum-url"), wallet, token, spender, self._clock()
        )
        if facts.time_ms < need.ethereum.time_ms:
            age_secs = (self._clock() - facts.time_ms) // 1000
            raise unavailable(f"the Ethereum node is behind: its latest block is {age_secs} s old")
        return Answer(EthereumFacts(wallet=facts, plan=plan), self._reuse_ms)

    def plan_order(
        self, wallet: bytes, terms: GatewayOrderTerms, request_id: bytes = b""
    ) -> PlannedGatewayOrder:
        """The plan becomes evidence, which the caller adds."""
        gateway, recipient = _configured(self._gateway, "--gateway-url"), terms.recipient
        require_length(wallet, 20, "wallet")
        if not terms.amount:
            raise invalid("terms.amount must be above zero")
        if not (recipient.isascii() and recipient.isalnum() and len(recipient) <= 90):
            raise invalid("terms.recipient must be a Bitcoin address")
        if not 1 <= terms.slippage_bps < 10_000:
            # Gateway might read zero as "use the default".
            raise invalid("terms.slippage_bps must be from 1 to 9999")
        request_id = require_length(
            request_id or os.urandom(REQUEST_ID_BYTES), REQUEST_ID_BYTES, "request_id"
        )
        return plan_once(gateway, self._plans, self._clock, wallet, request_id, terms)

    def estimate_gas(self, wallet: bytes, call: EthereumCall) -> GasEstimate:
        require_length(wallet, 20, "wallet")
        if call.to not in (USDT, ALLOWANCE_HOLDER):
            raise invalid("call.to must be USDT or AllowanceHolder: the enclave signs for no other contract")
        if len(call.data) > MAX_CALLDATA_BYTES:
            raise invalid(f"call.data is {len(call.data)} bytes, over the limit of {MAX_CALLDATA_BYTES}")
        return estimate_gas(_configured(self._batches, "--ethereum-url"), wallet, call)

    def close(self) -> None:
        for endpoint in filter(None, (self._node, self._gateway)):
            endpoint.close()

    def _plan(self, wallet: bytes, order_id: str) -> GatewayPlan:
        if not ORDER_ID.fullmatch(order_id):
            raise invalid("query.order_id must be a lower-case UUID")
        plan = self._plans.find(wallet, order_id)
        if plan is None:
            raise invalid(
                f"the attestor has no plan for order {order_id} of this wallet:"
                f" the order was created elsewhere, or has expired; {HOW_TO_PLAN}"
            )
        return plan


def _configured(endpoint: T | None, option: str) -> T:
    if endpoint is None:
        raise Fault(Code.EXECUTION_NOT_INTEGRATED, f"the attestor was started without {option}")
    return endpoint
