"""An Ethereum intent, checked for form. The client runs the same checks before it sends one."""

from contextlib import suppress
from typing import ClassVar

from pakt_enclave.ethereum import encoding
from pakt_proto.ethereum import CHAIN_LABEL, MAX_CALLDATA_BYTES, ORDER_ID
from pakt_proto.faults import invalid
from pakt_proto.v1.ethereum_pb2 import PreparedErc20Approval, PreparedGatewayOrder, TransactionTerms


class Request:
    """One transaction. `order_id` is empty for an approval."""

    submission_type: ClassVar[str] = "ethereum_raw_transaction"

    def __init__(
        self, terms: TransactionTerms, to: bytes, data: bytes, token: bytes, spender: bytes, amount: int
    ) -> None:
        self.nonce, self.gas_limit = terms.nonce, terms.gas_limit
        self.max_fee, self.priority_fee = terms.max_fee_per_gas, terms.max_priority_fee_per_gas
        if self.priority_fee > self.max_fee:
            raise invalid("maxPriorityFeePerGas is above maxFeePerGas")
        self.to, self.data = to, data
        self.token, self.spender, self.amount = token, spender, amount
        self.chain = CHAIN_LABEL
        self.order_id = ""
        self._fields = encoding.transaction_fields(
            self.nonce, self.priority_fee, self.max_fee, self.gas_limit, to, data
        )
        self.digest = encoding.signing_digest(self._fields)

    def submission(self, signature: bytes) -> str:
        return "0x" + encoding.raw_transaction(self._fields, signature).hex()


def from_approval(approval: PreparedErc20Approval, token: bytes, spender: bytes) -> Request:
    data = encoding.approve_calldata(spender, approval.amount)
    return Request(approval.terms, token, data, token, spender, approval.amount)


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
    token, amount = encoding.decode_exec(data)
    if not amount:
        raise invalid("tx.data is an order for no tokens")
    request = Request(order.terms, to, data, token, to, amount)
    request.chain, request.order_id = chain, order_id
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
