"""An Ethereum intent, checked for form. The client runs the same checks before it sends one."""

from contextlib import suppress
from typing import ClassVar

from pakt_enclave.venues.base import Request
from pakt_enclave.venues.ethereum import encoding
from pakt_enclave.wallet.actions import Approval, GatewayOrder, Transaction
from pakt_proto.ethereum import MAX_CALLDATA_BYTES, ORDER_ID
from pakt_proto.faults import invalid
from pakt_proto.v1.ethereum_pb2 import PreparedErc20Approval, PreparedGatewayOrder


class EthereumRequest(Request, kw_only=True):
    submission_type: ClassVar[str] = "ethereum_raw_transaction"
    action: Transaction
    # The RLP items that are signed, built from the action.
    fields: bytes

    def submission(self, signature: bytes) -> str:
        return "0x" + encoding.raw_transaction(self.fields, signature).hex()


def from_approval(approval: PreparedErc20Approval, token: bytes, spender: bytes) -> EthereumRequest:
    terms = approval.terms
    action = Approval(
        nonce=terms.nonce,
        gas_limit=terms.gas_limit,
        max_fee_wei=terms.max_fee_per_gas,
        to=token,
        data=encoding.approve_calldata(spender, approval.amount),
        token=token,
        tokens_micro=approval.amount,
    )
    return _request(action, terms.max_priority_fee_per_gas)


def from_order(order: PreparedGatewayOrder) -> EthereumRequest:
    order_id, chain = order.order_id, order.chain
    if not ORDER_ID.fullmatch(order_id):
        raise invalid("order_id must be a lower-case UUID")
    if not (0 < len(chain) <= 64 and chain.isprintable()):
        raise invalid("tx.chain must be 1 to 64 printable characters")
    if order.value != "0":
        raise invalid('tx.value must be "0": the enclave never signs a transaction that sends ether')
    to, data = _from_hex(order.to, "tx.to"), _from_hex(order.data, "tx.data")
    if len(to) != 20:
        raise invalid("tx.to must be 0x and 40 hex digits")
    if len(data) > MAX_CALLDATA_BYTES:
        raise invalid(f"tx.data is {len(data)} bytes, over the limit of {MAX_CALLDATA_BYTES}")
    token, amount = encoding.decode_exec(data)
    if not amount:
        raise invalid("tx.data is an order for no tokens")
    action = GatewayOrder(
        nonce=order.terms.nonce,
        gas_limit=order.terms.gas_limit,
        max_fee_wei=order.terms.max_fee_per_gas,
        to=to,
        data=data,
        token=token,
        tokens_micro=amount,
        order_id=order_id,
        chain=chain,
    )
    return _request(action, order.terms.max_priority_fee_per_gas)


def _request(action: Transaction, priority_fee_wei: int) -> EthereumRequest:
    if priority_fee_wei > action.max_fee_wei:
        raise invalid("maxPriorityFeePerGas is above maxFeePerGas")
    fields = encoding.transaction_fields(
        action.nonce, priority_fee_wei, action.max_fee_wei, action.gas_limit, action.to, action.data
    )
    return EthereumRequest(action=action, fields=fields, digest=encoding.signing_digest(fields))


def _from_hex(text: str, field: str) -> bytes:
    if len(text) % 2:
        raise invalid(f"{field} has an odd number of hex digits")
    with suppress(ValueError):
        data = bytes.fromhex(text[2:])
        # fromhex skips white space.
        if text[:2] == "0x" and 2 + 2 * len(data) == len(text):
            return data
    raise invalid(f"{field} must be 0x and hex digits")
