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

    def after_activation(self, now_ms: int, last_decision_ms: int) -> "Usage":
        """The loss caps start again. If a clock ran ahead, what it dated counts from now instead."""
        usage = self._no_later_than(now_ms) if now_ms < last_decision_ms else self
        return replace(
            usage, hyperliquid={chain: each.after_activation() for chain, each in usage.hyperliquid.items()}
        )

    def _no_later_than(self, now_ms: int) -> "Usage":
        return Usage(
            actions=self.actions.no_later_than(now_ms),
            exits=self.exits.no_later_than(now_ms),
            hyperliquid={chain: each.no_later_than(now_ms) for chain, each in self.hyperliquid.items()},
            ethereum=self.ethereum.no_later_than(now_ms) if self.ethereum else None,
            cancels=self.cancels.no_later_than(now_ms),
        )


encode_usage = msgpack.Encoder().encode
_decode = msgpack.Decoder(Usage).decode


def decode_usage(encoded: bytes) -> Usage:
    try:
        return _decode(encoded) if encoded else Usage()
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise invalid("not a valid usage") from None
