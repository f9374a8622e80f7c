"""What an account has used up. It outlives activations, and receipts record it as MessagePack arrays."""

from msgspec import DecodeError, Struct, field, msgpack
from msgspec.structs import replace

from pakt_enclave.model.windows import Window
from pakt_enclave.perps.ledger import Ledger
from pakt_enclave.wallet.ledger import WalletLedger
from pakt_proto.faults import invalid


class Usage(Struct, array_like=True, frozen=True, gc=False):
    """A new field goes last and has a default, so that stored usage still reads."""

    actions: Window = field(default_factory=Window)
    exits: Window = field(default_factory=Window)
    # By chain.
    hyperliquid: dict[int, Ledger] = field(default_factory=dict)
    ethereum: WalletLedger | None = None
    cancels: Window = field(default_factory=Window)

    def after_activation(self) -> "Usage":
        """Only the loss caps start again."""
        ledgers = {
            chain: replace(each, equity=each.equity.restarted()) for chain, each in self.hyperliquid.items()
        }
        return replace(self, hyperliquid=ledgers)


encode_usage = msgpack.Encoder().encode
_decode = msgpack.Decoder(Usage).decode


def decode_usage(encoded: bytes) -> Usage:
    try:
        return _decode(encoded) if encoded else Usage()
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise invalid("not a valid usage") from None
