"""The transactions that an agent can ask for."""

from collections.abc import Sequence

from pakt_enclave.model.proposed import Action


class Transaction(Action, kw_only=True):
    nonce: int
    gas_limit: int
    max_fee_wei: int
    to: bytes
    data: bytes
    token: bytes
    tokens_micro: int

    @property
    def assets(self) -> Sequence[bytes]:
        return [self.token]


class Approval(Transaction, kw_only=True):
    """Sets the allowance of the Pakt's spender."""


class GatewayOrder(Transaction, kw_only=True):
    """Spends tokens through the spender `to`, for bitcoin."""

    order_id: str
    chain: str


class NoTransaction(Transaction, kw_only=True):
    """Doing nothing, which shows each limit's headroom. It is never judged or signed."""

    nonce: int = 0
    gas_limit: int = 0
    max_fee_wei: int = 0
    to: bytes = b""
    data: bytes = b""
    token: bytes = b""
    tokens_micro: int = 0

    @property
    def count(self) -> int:
        return 0
