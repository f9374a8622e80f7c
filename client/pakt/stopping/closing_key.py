"""A key in this process's memory that cancels and closes at Hyperliquid, outside the enclave."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any

from coincurve import PrivateKey

from pakt.onboarding.holdings import Held, Resting
from pakt.onboarding.venue import Venue
from pakt.perps.hyperliquid import replies
from pakt.perps.records import text
from pakt_proto.clock import Clock
from pakt_proto.faults import Fault
from pakt_proto.limits import CLOCK_TOLERANCE_MS, MAX_NONCE_LEAD_MS
from pakt_venues.hyperliquid.fields import BadReply
from pakt_venues.hyperliquid.ids import price_tick_e8

# The venue keeps this many of a signer's highest nonces, and refuses any below them all.
_NONCES_KEPT = 100
_SENDERS = 8


class ClosingKey:
    """Each method returns what went wrong, in sentences. Only a new reading says what is left."""

    def __init__(self, venue: Venue, key: PrivateKey, clock: Clock) -> None:
        from eth_account import Account  # Slow to import.

        self._venue, self._signer, self._clock = venue, Account.from_key(key.secret), clock
        self._last_nonce = 0

    def skip_enclave_nonces(self, disabled_ms: int) -> None:
        """Goes on above every nonce that the enclave signed with this same key, or an earlier run burnt."""
        # The enclave signs no nonce further ahead than this of a clock that the witness accepts.
        highest = max(disabled_ms, self._clock()) + MAX_NONCE_LEAD_MS + 2 * CLOCK_TOLERANCE_MS
        self._last_nonce = max(self._last_nonce, highest)

    def burn_nonces(self) -> list[str]:
        """Ends every signature with a lower nonce, without having to know them."""
        nonces = [self._next_nonce() for _ in range(_NONCES_KEPT)]
        with ThreadPoolExecutor(_SENDERS) as senders:
            sent = senders.map(lambda nonce: self._send({"type": "noop"}, nonce, None), nonces)
            return list(dict.fromkeys(problem for problems in sent for problem in problems))

    def cancel(self, orders: Sequence[Resting]) -> list[str]:
        cancels = [{"a": each.instrument.asset, "o": each.order.oid} for each in orders]
        return self._trade({"type": "cancel", "cancels": cancels}) if cancels else []

    def close(self, held: Held, slippage: Decimal) -> list[str]:
        """One order a position, since the venue may refuse a whole batch for one market that is halted."""
        instrument, position = held
        is_buy = position.side == "short"
        worst_e8 = int((position.mark * (1 + slippage if is_buy else 1 - slippage)).scaleb(8))
        tick_e8 = price_tick_e8(worst_e8, instrument.size_decimals)
        price_e8 = max(worst_e8 - worst_e8 % tick_e8, tick_e8)
        leg = {
            "a": instrument.asset,
            "b": is_buy,
            "p": text(Decimal(price_e8).scaleb(-8)),
            "s": text(round(position.size, instrument.size_decimals)),
            "r": True,
            "t": {"limit": {"tif": "Ioc"}},
        }
        problems = self._trade({"type": "order", "orders": [leg], "grouping": "na"})
        return [f"{instrument.name}: {problem}" for problem in problems]

    def _trade(self, action: dict[str, Any]) -> list[str]:
        return self._send(action, self._next_nonce(), self._venue.sub_account)

    def _next_nonce(self) -> int:
        self._last_nonce = max(self._last_nonce + 1, self._clock())
        return self._last_nonce

    def _send(self, action: dict[str, Any], nonce: int, sub_account: bytes | None) -> list[str]:
        from hyperliquid.utils.signing import sign_l1_action

        vault = f"0x{sub_account.hex()}" if sub_account else None
        signature = sign_l1_action(self._signer, action, vault, nonce, None, self._venue.is_mainnet)
        request = {"action": action, "nonce": nonce, "signature": signature, "vaultAddress": vault}
        try:
            return replies.errors(self._venue.exchange(request))
        except Fault as fault:
            return [fault.message]
        except BadReply:
            return ["Hyperliquid's answer cannot be read"]
