"""An Ethereum intent, checked for form. The client runs the same checks before it sends one."""

from contextlib import suppress

from pakt_enclave.ethereum.encoding import approve_calldata, decode_exec
from pakt_proto.ethereum import CHAIN_LABEL, MAX_CALLDATA_BYTES, ORDER_ID
from pakt_proto.faults import invalid
from pakt_proto.v1.ethereum_pb2 import PreparedErc20Approval, PreparedGatewayOrder, TransactionTerms


class Request:
    __slots__ = (
        "amount",
        "chain",
        "data",
        "gas_limit",
        "max_fee",
        "nonce",
        "order_id",
        "priority_fee",
        "spender",
        "to",
        "token",
    )

    def __init__(self, terms: TransactionTerms, token: bytes, spender: bytes, amount: int) -> None:
        self.nonce, self.gas_limit = terms.nonce, terms.gas_limit
        self.max_fee, self.priority_fee = terms.max_fee_per_gas, terms.max_priority_fee_per_gas
        if self.priority_fee > self.max_fee:
            raise invalid("maxPriorityFeePerGas is above maxFeePerGas")
        self.token, self.spender, self.amount = token, spender, amount
        self.chain = CHAIN_LABEL
        self.to = self.data = b""
        # Empty for an approval.
        self.order_id = ""


def from_approval(approval: PreparedErc20Approval, token: bytes, spender: bytes) -> Request:
    request = Request(approval.terms, token, spender, approval.amount)
    request.to, request.data = token, approve_calldata(spender, request.amount)
    return request


def from_order(order: PreparedGatewayOrder) -> Request:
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
    token, amount = decode_exec(data)
    if not amount:
        raise invalid("tx.data is an order for no tokens")
    request = Request(order.terms, token, to, amount)
    request.to, request.data, request.chain, request.order_id = to, data, chain, order_id
    return request


def _from_hex(text: str, field: str) -> bytes:
    if len(text) % 2:
        raise invalid(f"{field} has an odd number of hex digits")
    with suppress(ValueError):
        data = bytes.fromhex(text[2:])
        # fromhex skips white space.
        if text[:2] == "0x" and 2 + 2 * len(data) == len(text):
            return data
    raise invalid(f"{field} must be 0x and hex digits")
