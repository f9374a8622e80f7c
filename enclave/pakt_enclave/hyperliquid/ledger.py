"""What an account has signed on one network that may still happen, and what it has spent."""

from msgspec import Struct, field

from pakt_enclave import windows
from pakt_enclave.hyperliquid.account import Account, FactTimes, PendingLeg
from pakt_enclave.hyperliquid.actions import Request
from pakt_enclave.hyperliquid.equity import EquityHistory
from pakt_enclave.windows import Window
from pakt_proto.limits import VENUE_LAG_MS, WINDOW_GRACE_MS
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidFreshness

MAX_RESERVATIONS = 256
# Past this the oldest is forgotten. That risks only a duplicate, which the venue rejects.
_MAX_NONCES = 512


class PendingCancel(Struct, array_like=True, gc=False):
    asset: int
    oid: int
    settled_ms: int


class PendingLeverage(Struct, array_like=True, gc=False):
    asset: int
    leverage: int
    settled_ms: int


class Reservations(Struct, array_like=True, gc=False):
    """A fact read at or after an entry's `settled_ms` shows all that its signature did."""

    legs: list[PendingLeg] = field(default_factory=list)
    cancels: list[PendingCancel] = field(default_factory=list)
    leverages: list[PendingLeverage] = field(default_factory=list)

    def entries(self) -> list[PendingLeg | PendingCancel | PendingLeverage]:
        return [*self.legs, *self.cancels, *self.leverages]

    def freshness_to_release(self, now_ms: int) -> HyperliquidFreshness:
        """How new the facts must be to release every entry that has expired."""
        needed = HyperliquidFreshness()
        for entry in self.entries():
            if entry.settled_ms <= now_ms:
                needed.positions_ms = max(needed.positions_ms, entry.settled_ms)
                if isinstance(entry, PendingLeverage):
                    needed.settings_ms[entry.asset] = max(needed.settings_ms[entry.asset], entry.settled_ms)
                elif isinstance(entry, PendingCancel) or entry.has_triggers:
                    needed.orders_ms = max(needed.orders_ms, entry.settled_ms)
        return needed


NOTHING_RESERVED = Reservations()


class Ledger(Struct, array_like=True, gc=False):
    reserved: Reservations = field(default_factory=Reservations)
    # Nonces of live signatures, and when each signature expires.
    nonces: list[int] = field(default_factory=list)
    nonce_expiries_ms: list[int] = field(default_factory=list)
    open_volume_usd_micro: Window = field(default_factory=Window)
    # The times of the facts last used: the account's, each asset's leverage setting, each dex's marks.
    account_ms: FactTimes = (0, 0, 0, 0)
    settings_ms: dict[int, int] = field(default_factory=dict)
    marks_ms: dict[int, int] = field(default_factory=dict)
    equity: EquityHistory = field(default_factory=EquityHistory)

    def release(self, account: Account) -> None:
        """Drops each reservation whose facts have all been read since it expired."""
        reserved, (_, _, orders_ms, positions_ms) = self.reserved, account.times_ms
        # Everything can change positions, so nothing is released before they are read.
        both_ms = min(orders_ms, positions_ms)
        reserved.legs = [
            leg for leg in reserved.legs if leg.settled_ms > (both_ms if leg.has_triggers else positions_ms)
        ]
        if reserved.cancels:
            reserved.cancels = [cancel for cancel in reserved.cancels if cancel.settled_ms > both_ms]
        for change in reserved.leverages.copy():
            setting = account.settings.get(change.asset)
            if change.settled_ms <= min(positions_ms, setting.time_ms if setting else positions_ms):
                reserved.leverages.remove(change)
                # The setting need not be read now, so long as no earlier read of it is ever used again.
                self.settings_ms[change.asset] = max(self.settings_ms.get(change.asset, 0), change.settled_ms)

    def nonce_is_live(self, nonce: int, now_ms: int) -> bool:
        return nonce in self.nonces and any(
            used == nonce and expires_ms + WINDOW_GRACE_MS >= now_ms
            for used, expires_ms in zip(self.nonces, self.nonce_expiries_ms, strict=True)
        )

    def record(self, request: Request, opening_usd_micro: int, now_ms: int) -> None:
        nonces, expiries, reserved = self.nonces, self.nonce_expiries_ms, self.reserved
        while expiries and (expiries[0] + WINDOW_GRACE_MS < now_ms or len(expiries) >= _MAX_NONCES):
            del nonces[0], expiries[0]
        nonces.append(request.nonce)
        expiries.append(request.expires_ms)

        settled_ms = request.expires_ms + VENUE_LAG_MS + 1
        builder_fee, has_triggers, stop_price = (
            request.builder_fee,
            bool(request.triggers),
            request.stop_price(),
        )
        for leg in request.opening_legs:
            reserved.legs.append(
                PendingLeg(
                    leg.asset,
                    leg.is_buy,
                    leg.size,
                    leg.price,
                    builder_fee,
                    settled_ms,
                    has_triggers,
                    stop_price,
                )
            )
        for asset, oid in request.cancels:
            reserved.cancels.append(PendingCancel(asset, oid, settled_ms))
        if request.leverage:
            reserved.leverages.append(PendingLeverage(request.assets[0], request.leverage, settled_ms))
        if opening_usd_micro:
            # Kept even without a daily cap, so that a later Pakt with one starts from the truth.
            windows.spend(self.open_volume_usd_micro, windows.DAY_MS, now_ms, opening_usd_micro)
