"""Intents as JSON, the form that agents write, and their protobuf form, which the proposer signs."""

import json
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, JsonValue

from pakt.inputs import Strict, validate
from pakt_enclave.venues.ethereum import parsing as transactions
from pakt_enclave.venues.hyperliquid import parsing as actions
from pakt_proto.ethereum import ALLOWANCE_HOLDER, ORDER_ID, USDT
from pakt_proto.faults import invalid
from pakt_proto.v1.ethereum_pb2 import PreparedErc20Approval as ApprovalMessage
from pakt_proto.v1.ethereum_pb2 import PreparedGatewayOrder as OrderMessage
from pakt_proto.v1.ethereum_pb2 import TransactionTerms
from pakt_proto.v1.proposal_pb2 import Intent

Natural = Annotated[int, Field(ge=0, le=2**64 - 1)]
Positive = Annotated[int, Field(ge=1, le=2**64 - 1)]
# The enclave's own parser checks these, and says what to write instead.
Decimal = Annotated[
    str,
    Field(json_schema_extra={"pattern": r"^(?:[1-9][0-9]{0,29}(?:\.[0-9]{0,7}[1-9])?|0\.[0-9]{0,7}[1-9])$"}),
]


VaultAddress = Annotated[
    Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{40}$")] | None,
    Field(description="The Pakt's sub_account, or null: the enclave adds it either way"),
]


class IntentModel(Strict):
    def to_message(self) -> Intent:
        raise NotImplementedError


class _Ioc(Strict):
    tif: Literal["ioc"]


class _OrderType(Strict):
    limit: _Ioc


class _Leg(Strict):
    asset: int = Field(ge=0, le=2**32 - 1)
    is_buy: bool
    limit_px: Decimal
    sz: Decimal
    reduce_only: bool
    order_type: _OrderType


class _Order(Strict):
    legs: list[_Leg] = Field(min_length=1, max_length=actions.MAX_PREPARED_LEGS)
    grouping: Literal["na"]
    nonce: Positive
    vault_address: VaultAddress
    expires_after_ms: Positive


class PreparedHyperliquidOrder(IntentModel):
    kind: Literal["prepared_hyperliquid_order"]
    order: _Order

    def to_message(self) -> Intent:
        intent = Intent()
        order = intent.prepared_hyperliquid_order
        order.nonce, order.expires_after_ms = self.order.nonce, self.order.expires_after_ms
        order.vault_address = bytes.fromhex((self.order.vault_address or "0x")[2:])
        for leg in self.order.legs:
            order.legs.add(
                asset=leg.asset,
                is_buy=leg.is_buy,
                limit_px=leg.limit_px,
                sz=leg.sz,
                reduce_only=leg.reduce_only,
            )
        actions.from_prepared(order)
        return intent


class HyperliquidAction(IntentModel):
    kind: Literal["hyperliquid_action"]
    action: dict[str, JsonValue] = Field(
        description="An order, cancel, modify or change of margin, in the venue's own JSON"
    )
    nonce: Positive
    expires_after_ms: Positive
    vault_address: VaultAddress = None

    def to_message(self) -> Intent:
        intent = Intent()
        message = intent.hyperliquid_action
        message.nonce, message.expires_after_ms = self.nonce, self.expires_after_ms
        message.vault_address = bytes.fromhex((self.vault_address or "0x")[2:])
        # Sorted, so that a retry in another key order is the same request.
        message.action_json = json.dumps(self.action, sort_keys=True, separators=(",", ":"))
        actions.from_json(message)
        return intent


class _Terms(Strict):
    nonce: Natural
    gasLimit: Positive
    maxFeePerGas: Natural
    maxPriorityFeePerGas: Natural

    def terms(self) -> TransactionTerms:
        return TransactionTerms(
            nonce=self.nonce,
            gas_limit=self.gasLimit,
            max_fee_per_gas=self.maxFeePerGas,
            max_priority_fee_per_gas=self.maxPriorityFeePerGas,
        )


class _Approval(_Terms):
    amount: Natural = Field(description="In millionths of a USDT; 0 resets the allowance")
    # Nothing else in an approval changes with time, and the same request always gets the same answer.
    prepared_at_ms: Natural = 0


class PreparedErc20Approval(IntentModel):
    kind: Literal["prepared_erc20_approval"]
    approval: _Approval

    def to_message(self) -> Intent:
        approval = ApprovalMessage(
            amount=self.approval.amount,
            terms=self.approval.terms(),
            prepared_at_ms=self.approval.prepared_at_ms,
        )
        transactions.from_approval(approval, USDT, ALLOWANCE_HOLDER)
        return Intent(prepared_erc20_approval=approval)


class _Call(Strict):
    to: str = Field(min_length=1)
    data: str = Field(min_length=1)
    value: str = Field(pattern="^[0-9]+$")
    chain: str = Field(min_length=1)


class _Transaction(_Terms):
    tx: _Call


class _GatewayOrder(Strict):
    order_id: str = Field(pattern=ORDER_ID.pattern)
    transaction: _Transaction


class PreparedGatewayOrder(IntentModel):
    kind: Literal["prepared_gateway_order"]
    order: _GatewayOrder

    def to_message(self) -> Intent:
        transaction = self.order.transaction
        order = OrderMessage(
            order_id=self.order.order_id, terms=transaction.terms(), **transaction.tx.model_dump()
        )
        transactions.from_order(order)
        return Intent(prepared_gateway_order=order)


MODELS: dict[str, type[IntentModel]] = {
    get_args(model.model_fields["kind"].annotation)[0]: model
    for model in (PreparedHyperliquidOrder, HyperliquidAction, PreparedErc20Approval, PreparedGatewayOrder)
}


class _Request(Strict):
    pakt_root: str
    intent: dict[str, Any]


def parse_intent(document: Any) -> Intent:
    kind = document.get("kind") if isinstance(document, dict) else None
    if not isinstance(kind, str) or kind not in MODELS:
        raise invalid(f"intent.kind: must be one of {', '.join(MODELS)}")
    try:
        return validate(MODELS[kind], document, "intent").to_message()
    except UnicodeEncodeError:
        raise invalid("intent: holds text that is not valid Unicode") from None


def parse_request(document: Any) -> tuple[bytes, Intent]:
    """From `{pakt_root, intent}`."""
    request = validate(_Request, document)
    if not re.fullmatch("[0-9a-f]{64}", request.pakt_root):
        raise invalid("pakt_root: must be 64 hex digits, in lower case and without 0x")
    return bytes.fromhex(request.pakt_root), parse_intent(request.intent)
