"""What a wallet has signed that may still be mined, and what it has spent.

A signature lives until its nonce is spent, and its holder picks which of those at one nonce is
mined. So each nonce is reserved at the worst of its signatures until a finalized block passes it.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from pakt_enclave.model.windows import DAY_MS, Window
from pakt_enclave.wallet.facts import Wallet
from pakt_proto.limits import WINDOW_GRACE_MS

MAX_RESERVATIONS = 256


class WalletLedger(Struct, array_like=True, frozen=True, gc=False):
    # Reservations, as three lists of one length: each nonce that the finalized block has not passed,
    # and the worst of each measure over all that was signed at it.
    nonces: list[int] = field(default_factory=list)
    nonce_gas_usd_micro: list[int] = field(default_factory=list)
    nonce_tokens_micro: list[int] = field(default_factory=list)
    # They move here once it has.
    gas_usd_micro: Window = field(default_factory=Window)
    tokens_micro: Window = field(default_factory=Window)
    # Signed orders, likewise. Each is kept until its plan's deadline, after which it cannot be signed.
    order_ids: list[str] = field(default_factory=list)
    order_nonces: list[int] = field(default_factory=list)
    order_deadlines_ms: list[int] = field(default_factory=list)
    # Of the wallet evidence last used.
    last_used_ms: int = 0

    def after_reading(self, wallet: Wallet, now_ms: int) -> "WalletLedger":
        """Evidence does not say when a nonce was spent, so it counts from now, unless it is a day old."""
        is_day_old = wallet.day_old_time_ms + DAY_MS + WINDOW_GRACE_MS <= now_ms
        forgotten_below = wallet.day_old_nonce if is_day_old else 0
        gas, tokens = self.gas_usd_micro, self.tokens_micro
        for index, nonce in reversed(list(enumerate(self.nonces))):
            if forgotten_below <= nonce < wallet.finalized_nonce:
                if amount := self.nonce_gas_usd_micro[index]:
                    gas = gas.after_spending(amount, DAY_MS, now_ms)
                if amount := self.nonce_tokens_micro[index]:
                    tokens = tokens.after_spending(amount, DAY_MS, now_ms)
        unsettled = [index for index, nonce in enumerate(self.nonces) if nonce >= wallet.finalized_nonce]
        live = [index for index, deadline_ms in enumerate(self.order_deadlines_ms) if deadline_ms > now_ms]
        return WalletLedger(
            nonces=[self.nonces[index] for index in unsettled],
            nonce_gas_usd_micro=[self.nonce_gas_usd_micro[index] for index in unsettled],
            nonce_tokens_micro=[self.nonce_tokens_micro[index] for index in unsettled],
            gas_usd_micro=gas,
            tokens_micro=tokens,
            order_ids=[self.order_ids[index] for index in live],
            order_nonces=[self.order_nonces[index] for index in live],
            order_deadlines_ms=[self.order_deadlines_ms[index] for index in live],
            last_used_ms=max(self.last_used_ms, wallet.time_ms),
        )

    def no_later_than(self, now_ms: int) -> "WalletLedger":
        return replace(
            self,
            gas_usd_micro=self.gas_usd_micro.no_later_than(now_ms),
            tokens_micro=self.tokens_micro.no_later_than(now_ms),
            last_used_ms=min(self.last_used_ms, now_ms),
        )

    def with_reservation(self, nonce: int, gas_usd_micro: int, tokens_micro: int) -> "WalletLedger":
        nonces, gas, tokens = [*self.nonces], [*self.nonce_gas_usd_micro], [*self.nonce_tokens_micro]
        if nonce not in nonces:
            nonces.append(nonce)
            gas.append(0)
            tokens.append(0)
        index = nonces.index(nonce)
        gas[index] = max(gas[index], gas_usd_micro)
        tokens[index] = max(tokens[index], tokens_micro)
        return replace(self, nonces=nonces, nonce_gas_usd_micro=gas, nonce_tokens_micro=tokens)

    def with_order(self, order_id: str, nonce: int, deadline_ms: int) -> "WalletLedger":
        """An order stays bound to the first nonce that it was signed at."""
        if order_id in self.order_ids:
            return self
        return replace(
            self,
            order_ids=[*self.order_ids, order_id],
            order_nonces=[*self.order_nonces, nonce],
            order_deadlines_ms=[*self.order_deadlines_ms, deadline_ms],
        )

    def nonce_of_order(self, order_id: str) -> int:
        return self.order_nonces[self.order_ids.index(order_id)]
