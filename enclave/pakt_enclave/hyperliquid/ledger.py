"""What an account has signed on one network that may still happen, and what it has spent."""

from collections.abc import Sequence

from pakt_enclave import windows
from pakt_enclave.hyperliquid.account import ORDERS, POSITIONS, Account, PendingLeg
from pakt_enclave.hyperliquid.actions import Request
from pakt_proto.limits import VENUE_LAG_MS, WINDOW_GRACE_MS
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, Window
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidFreshness, Reservation
from pakt_proto.v1.state_pb2 import Usage

MAX_RESERVATIONS = 256
# Past this the oldest is forgotten. That risks only a duplicate, which the venue rejects.
_MAX_NONCES = 512


class Reserved:
    """The live reservations, by what they could do."""

    __slots__ = ("cancelled", "count", "legs", "leverage", "until_ms")

    def __init__(self, reservations: Sequence[Reservation] = ()) -> None:
        self.legs: list[PendingLeg] = []
        self.cancelled: set[int] = set()
        self.leverage: dict[int, list[int]] = {}
        self.count = len(reservations)
        self.until_ms = 0
        for each in reservations:
            self.until_ms = max(self.until_ms, _settled_ms(each))
            if size := each.size_e8:
                self.legs.append((each.asset, each.is_buy, size, each.price_e8, each.builder_fee_tenths_bp))
            elif each.leverage:
                self.leverage.setdefault(each.asset, []).append(each.leverage)
            else:
                self.cancelled.add(each.oid)


NOTHING_RESERVED = Reserved()


def _settled_ms(reservation: Reservation) -> int:
    """A fact read from this time on shows all that the signature did."""
    return reservation.expires_ms + VENUE_LAG_MS + 1


def _changes(reservation: Reservation) -> tuple[bool, bool]:
    """Whether, besides positions, it could change open orders, and its asset's leverage setting."""
    if reservation.size_e8:
        return reservation.has_triggers, False
    return not reservation.leverage, bool(reservation.leverage)


class Ledger:
    __slots__ = ("usage",)

    def __init__(self, usage: Usage, chain: int) -> None:
        self.usage = (
            usage.hyperliquid_mainnet if chain == CHAIN_HYPERLIQUID_MAINNET else usage.hyperliquid_testnet
        )

    def open_volume(self) -> Window:
        return self.usage.open_volume_usd_micro

    def reserved_assets(self) -> set[int]:
        return {reservation.asset for reservation in self.usage.reservations}

    def release(self, account: Account) -> Reserved:
        """Drops each reservation whose facts have all been read since it expired. Returns the rest."""
        reservations = self.usage.reservations
        orders_ms, positions_ms = account.times_ms[ORDERS], account.times_ms[POSITIONS]
        live: list[Reservation] = []
        for reservation in list(reservations):
            settled_ms = _settled_ms(reservation)
            # Positions are always read last, so nothing is released before they are.
            if positions_ms >= settled_ms:
                changes_orders, changes_setting = _changes(reservation)
                setting = account.settings.get(reservation.asset)
                if (orders_ms >= settled_ms or not changes_orders) and (
                    (setting and setting.time_ms >= settled_ms) or not changes_setting
                ):
                    del reservations[len(live)]
                    continue
            live.append(reservation)
        return Reserved(live)

    def freshness_to_release(self, now_ms: int) -> HyperliquidFreshness:
        """How new the facts must be to release every reservation that has expired."""
        needed = HyperliquidFreshness()
        for reservation in self.usage.reservations:
            settled_ms = _settled_ms(reservation)
            if settled_ms <= now_ms:
                changes_orders, changes_setting = _changes(reservation)
                needed.positions_ms = max(needed.positions_ms, settled_ms)
                if changes_orders:
                    needed.orders_ms = max(needed.orders_ms, settled_ms)
                if changes_setting:
                    needed.settings_ms[reservation.asset] = max(
                        needed.settings_ms[reservation.asset], settled_ms
                    )
        return needed

    def nonce_is_live(self, nonce: int, now_ms: int) -> bool:
        nonces = list(self.usage.nonces)
        return nonce in nonces and any(
            used == nonce and expires_ms + WINDOW_GRACE_MS >= now_ms
            for used, expires_ms in zip(nonces, self.usage.nonce_expiries_ms, strict=True)
        )

    def record(self, request: Request, opening_usd_micro: int, now_ms: int) -> None:
        usage, expires_ms = self.usage, request.expires_ms
        nonces, expiries = usage.nonces, usage.nonce_expiries_ms
        while expiries and (expiries[0] + WINDOW_GRACE_MS < now_ms or len(expiries) >= _MAX_NONCES):
            del nonces[0], expiries[0]
        nonces.append(request.nonce)
        expiries.append(expires_ms)

        reserve = usage.reservations.add
        for leg in request.opening_legs:
            reserve(
                asset=leg.asset,
                expires_ms=expires_ms,
                size_e8=leg.size,
                price_e8=leg.price,
                is_buy=leg.is_buy,
                builder_fee_tenths_bp=request.builder_fee,
                has_triggers=bool(request.triggers),
            )
        for asset, oid in request.cancels:
            reserve(asset=asset, expires_ms=expires_ms, oid=oid)
        if request.leverage:
            reserve(asset=request.assets[0], expires_ms=expires_ms, leverage=request.leverage)
        if opening_usd_micro:
            # Kept even without a daily cap, so that a later Pakt with one starts from the truth.
            windows.spend(usage.open_volume_usd_micro, windows.DAY_MS, now_ms, opening_usd_micro)
