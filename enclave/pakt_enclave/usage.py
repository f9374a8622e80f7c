"""What an account has used up. It outlives activations, and receipts record it as MessagePack arrays."""

from msgspec import DecodeError, Struct, field, msgpack

from pakt_enclave.ethereum.usage import EthereumUsage
from pakt_enclave.hyperliquid.ledger import Ledger
from pakt_enclave.windows import Window
from pakt_proto.faults import invalid


class Usage(Struct, array_like=True, gc=False):
    """A new field goes last and has a default, so that stored usage still reads."""

    actions: Window = field(default_factory=Window)
    exits: Window = field(default_factory=Window)
    # By chain.
    hyperliquid: dict[int, Ledger] = field(default_factory=dict)
    ethereum: EthereumUsage | None = None

    def on_hyperliquid(self, chain: int) -> Ledger:
        return self.hyperliquid.get(chain) or self.hyperliquid.setdefault(chain, Ledger())

    def restart_peaks(self) -> None:
        """At an activation."""
        for ledger in self.hyperliquid.values():
            ledger.equity.restart()

    def on_ethereum(self) -> EthereumUsage:
        self.ethereum = self.ethereum or EthereumUsage()
        return self.ethereum


encode_usage = msgpack.Encoder().encode
_decode = msgpack.Decoder(Usage).decode


def decode_usage(encoded: bytes) -> Usage:
    try:
        return _decode(encoded) if encoded else Usage()
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise invalid("not a valid usage") from None
