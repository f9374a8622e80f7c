"""A wallet's part of an account's usage."""

from msgspec import Struct, field

from pakt_enclave.windows import Window


class EthereumUsage(Struct, array_like=True, gc=False):
    # Reservations, as three lists of one length: each nonce that the finalized block has not passed,
    # and the worst of each measure over all that was signed at it.
    nonces: list[int] = field(default_factory=list)
    nonce_gas_usd_micro: list[int] = field(default_factory=list)
    nonce_tokens_out: list[int] = field(default_factory=list)
    # They move here once it has.
    gas_usd_micro: Window = field(default_factory=Window)
    tokens_out: Window = field(default_factory=Window)
    # Signed orders, likewise. Each is kept until its plan's deadline, after which it cannot be signed.
    order_ids: list[str] = field(default_factory=list)
    order_nonces: list[int] = field(default_factory=list)
    order_deadlines_ms: list[int] = field(default_factory=list)
    # Of the wallet evidence last used.
    last_used_ms: int = 0
