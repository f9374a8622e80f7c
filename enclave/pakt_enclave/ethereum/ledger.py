"""What a wallet has signed that may still be mined, and what it has spent.

A signature lives until its nonce is spent, and its holder picks which of those at one nonce is
mined. So each nonce is reserved at the worst of its signatures until a finalized block passes it.
"""

from collections.abc import Sequence

from pakt_enclave import windows
from pakt_enclave.ethereum.facts import Wallet
from pakt_enclave.ethereum.usage import EthereumUsage
from pakt_proto.limits import WINDOW_GRACE_MS

MAX_RESERVATIONS = 256


class Ledger:
    """The reservations, as a transaction at `nonce` would join them."""

    __slots__ = ("_index", "_nonce", "usage")

    def __init__(self, usage: EthereumUsage, wallet: Wallet, nonce: int, now_ms: int) -> None:
        self.usage, self._nonce = usage, nonce
        nonces = usage.nonces
        if nonces and min(nonces) < wallet.finalized_nonce:
            self._settle(wallet, now_ms)
        self._index = nonces.index(nonce) if nonce in nonces else None
        deadlines = usage.order_deadlines_ms
        while deadlines and deadlines[0] <= now_ms:
            del usage.order_ids[0], usage.order_nonces[0], deadlines[0]

    def _settle(self, wallet: Wallet, now_ms: int) -> None:
        """Evidence does not say when a nonce was spent, so it counts from now, unless it is a day old."""
        usage = self.usage
        is_day_old = wallet.day_old_time_ms + windows.DAY_MS + WINDOW_GRACE_MS <= now_ms
        forgotten_below = wallet.day_old_nonce if is_day_old else 0
        for index, nonce in reversed(list(enumerate(usage.nonces))):
            if nonce >= wallet.finalized_nonce:
                continue
            del usage.nonces[index]
            for reserved, window in (
                (usage.nonce_gas_usd_micro, usage.gas_usd_micro),
                (usage.nonce_tokens_out, usage.tokens_out),
            ):
                amount = reserved.pop(index)
                if amount and nonce >= forgotten_below:
                    windows.spend(window, windows.DAY_MS, now_ms, amount)

    def gas_with(self, usd_micro: int) -> int:
        return self._total(self.usage.nonce_gas_usd_micro, usd_micro)

    def tokens_with(self, amount: int) -> int:
        return self._total(self.usage.nonce_tokens_out, amount)

    def _total(self, reserved: Sequence[int], amount: int) -> int:
        shared = 0 if self._index is None else reserved[self._index]
        return sum(reserved) + max(0, amount - shared)

    def nonce_of_order(self, order_id: str) -> int | None:
        ids = self.usage.order_ids
        return self.usage.order_nonces[ids.index(order_id)] if order_id in ids else None

    def entries_with(self, is_new_order: bool) -> int:
        """The longer of the two lists that state must hold."""
        usage = self.usage
        return max(len(usage.nonces) + (self._index is None), len(usage.order_ids) + is_new_order)

    def reserve(self, gas_usd_micro: int, tokens_out: int) -> None:
        usage, index = self.usage, self._index
        gas, tokens = usage.nonce_gas_usd_micro, usage.nonce_tokens_out
        if index is None:
            usage.nonces.append(self._nonce)
            gas.append(gas_usd_micro)
            tokens.append(tokens_out)
        else:
            gas[index], tokens[index] = max(gas[index], gas_usd_micro), max(tokens[index], tokens_out)

    def bind_order(self, order_id: str, deadline_ms: int) -> None:
        usage = self.usage
        usage.order_ids.append(order_id)
        usage.order_nonces.append(self._nonce)
        usage.order_deadlines_ms.append(deadline_ms)
