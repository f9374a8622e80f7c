"""Obtains a quote and an order from Gateway's V4 API, and states them as a plan."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from pakt_attestor.ethereum.transport import JsonEndpoint, Rejected
from pakt_attestor.evidence import unavailable
from pakt_proto.ethereum import CHAIN_LABEL, MAX_CALLDATA_BYTES, ORDER_ID, ORDER_LIFETIME_MS, USDT
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import keccak
from pakt_proto.v1.ethereum_pb2 import GatewayOrderTerms, GatewayPlan

_BTC = "0x" + "00" * 20
_MAX_REASON = 300
_PAGE_TITLE = re.compile("<title>([^<]*)</title>", re.IGNORECASE)
_Address = Annotated[str, Field(pattern="^0x[0-9a-fA-F]{40}$")]
R = TypeVar("R", bound="_Reply")


class _Reply(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel, defer_build=True)


class _Error(_Reply):
    code: str = ""
    error: str


class _Amount(_Reply):
    amount: str = Field(pattern="^[0-9]{1,19}$")
    address: _Address
    chain: str


class _Fees(_Reply):
    affiliate_fee: _Amount


class _Quote(_Reply):
    src_chain: str
    token_address: _Address
    input_amount: _Amount
    output_amount: _Amount
    fee_breakdown: _Fees
    sender: _Address
    refund_address: _Address
    recipient: str
    slippage: int
    affiliates: list[Any] = Field(max_length=16)
    tx_to: _Address


class _Transaction(_Reply):
    type: Literal["evm"]
    to: _Address
    # Gateway has returned odd-length hex, and padding it would shift the selector.
    data: str = Field(pattern="^0x([0-9a-fA-F]{2})+$", max_length=2 + 2 * MAX_CALLDATA_BYTES)
    value: Literal["0"]
    chain: Literal["ethereum"]


class _Order(_Reply):
    order_id: str = Field(alias="order_id", pattern=ORDER_ID.pattern)
    tx: _Transaction


class Declined(Fault):
    """Gateway said no, so it created nothing."""


class Quoted(NamedTuple):
    # As Gateway sent it, which is how it takes it back.
    document: Any
    quote: _Quote
    asked_ms: int


def get_quote(gateway: JsonEndpoint, wallet: bytes, terms: GatewayOrderTerms, now_ms: int) -> Quoted:
    """It reserves nothing, and may be asked again."""
    asked = {
        "srcChain": CHAIN_LABEL,
        "dstChain": "bitcoin",
        "srcToken": "0x" + USDT.hex(),
        "dstToken": _BTC,
        "amount": str(terms.amount),
        "recipient": terms.recipient,
        "sender": "0x" + wallet.hex(),
        "refundAddress": "0x" + wallet.hex(),
        "slippage": str(terms.slippage_bps),
    }
    with _passing_on_reasons():
        document = gateway.get("/v4/get-quote", asked)
    quote = _offramp(_Quote, document, "quote")
    _require_as_asked(quote, asked)
    return Quoted(document, quote, now_ms)


def create_order(gateway: JsonEndpoint, quoted: Quoted) -> tuple[GatewayPlan, bytes]:
    """The plan and its calldata. Sender, refund address and affiliates are stated for the enclave to judge."""
    quote = quoted.quote
    with _passing_on_reasons():
        order = _offramp(_Order, gateway.post("/v4/create-order", quoted.document), "order")
    if order.tx.to.lower() != quote.tx_to.lower():
        raise unavailable("Gateway's order goes to another contract than its quote named")
    calldata = _bytes(order.tx.data)
    plan = GatewayPlan(
        order_id=order.order_id,
        to=_bytes(order.tx.to),
        calldata_hash=keccak(calldata),
        sender=_bytes(quote.sender),
        refund_address=_bytes(quote.refund_address),
        recipient=quote.recipient,
        token=_bytes(quote.token_address),
        amount=int(quote.input_amount.amount),
        output_sats=int(quote.output_amount.amount),
        slippage_bps=quote.slippage,
        affiliates=[json.dumps(each)[:200] for each in quote.affiliates],
        affiliate_fee=int(quote.fee_breakdown.affiliate_fee.amount),
        time_ms=quoted.asked_ms,
        deadline_ms=quoted.asked_ms + ORDER_LIFETIME_MS,
    )
    return plan, calldata


@contextmanager
def _passing_on_reasons() -> Iterator[None]:
    try:
        yield
    except Rejected as rejection:
        status = rejection.status
        reason = f"HTTP {status}, {_reason(rejection.body)}"
        if status in (400, 404, 422):
            raise Declined(Code.INVALID_REQUEST, f"Gateway declined the order: {reason}") from None
        if status == 403:
            # Neither waiting nor other terms will help.
            message = f"Gateway refuses the attestor, as it does in some countries, or this wallet: {reason}"
            raise Declined(Code.EXECUTION_NOT_INTEGRATED, message) from None
        kind = Declined if status == 429 else Fault
        raise kind(Code.EVIDENCE_UNAVAILABLE, f"Gateway answered {reason}") from None


def _reason(body: bytes) -> str:
    """The API's code and message. What stands in front of the API answers with text or a web page."""
    try:
        error = _Error.model_validate_json(body)
        text = ": ".join(filter(None, (error.code, error.error)))
    except ValidationError:
        text = body.decode(errors="replace")
        if title := _PAGE_TITLE.search(text):
            text = title[1]
    return " ".join(text.split())[:_MAX_REASON] or "with no reason"


def _require_as_asked(quote: _Quote, asked: dict[str, str]) -> None:
    for field, given in (
        ("srcChain", quote.src_chain),
        ("srcChain", quote.input_amount.chain),
        ("srcToken", quote.token_address.lower()),
        ("srcToken", quote.input_amount.address.lower()),
        ("amount", quote.input_amount.amount),
        ("dstChain", quote.output_amount.chain),
        ("dstToken", quote.output_amount.address),
        ("recipient", quote.recipient),
        ("slippage", str(quote.slippage)),
    ):
        if given != asked[field]:
            raise unavailable(f"Gateway quoted {field} {given[:100]}, not the {asked[field]} that was asked")


def _offramp(model: type[R], reply: Any, what: str) -> R:
    try:
        return model.model_validate(reply.get("offramp") if isinstance(reply, dict) else None)
    except ValidationError as errors:
        error = errors.errors()[0]
        path = ".".join(["offramp", *map(str, error["loc"])])
        raise unavailable(f"Gateway's {what} is not usable: {path}: {error['msg']}") from None


def _bytes(text: str) -> bytes:
    return bytes.fromhex(text[2:])
