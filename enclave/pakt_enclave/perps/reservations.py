"""What has been signed and may still happen, or has happened and may be missing from the evidence.

A fact read at or after a reservation's `settled_ms` shows all that its signature did. Each kind of
reservation names the facts that it waits for. All wait for positions.
"""

from typing import ClassVar

from msgspec import Struct, field

from pakt_enclave.perps.account import PendingOpen, VenueAccount

MAX_RESERVATIONS = 256


class PendingCancel(Struct, array_like=True, gc=False):
    asset: int
    oid: int
    settled_ms: int

    waits_for_orders: ClassVar[bool] = True


class PendingLeverage(Struct, array_like=True, gc=False):
    """It also waits for the asset's setting, if the evidence holds one."""

    asset: int
    leverage: int
    settled_ms: int

    waits_for_orders: ClassVar[bool] = False


Reservation = PendingOpen | PendingCancel | PendingLeverage


class Reservations(Struct, array_like=True, frozen=True, gc=False):
    opens: list[PendingOpen] = field(default_factory=list)
    cancels: list[PendingCancel] = field(default_factory=list)
    leverages: list[PendingLeverage] = field(default_factory=list)

    def all(self) -> list[Reservation]:
        return [*self.opens, *self.cancels, *self.leverages]

    def joined(self, more: "Reservations") -> "Reservations":
        return Reservations(
            self.opens + more.opens, self.cancels + more.cancels, self.leverages + more.leverages
        )

    def not_shown_by(self, account: VenueAccount) -> "Reservations":
        return Reservations(
            [each for each in self.opens if not _is_shown(each, account)],
            [each for each in self.cancels if not _is_shown(each, account)],
            [each for each in self.leverages if not _is_shown(each, account)],
        )


NOTHING_RESERVED = Reservations()


def _is_shown(reservation: Reservation, account: VenueAccount) -> bool:
    settled_ms = reservation.settled_ms
    if account.read_at.positions_ms < settled_ms:
        return False
    if reservation.waits_for_orders:
        return account.read_at.orders_ms >= settled_ms
    if isinstance(reservation, PendingLeverage) and reservation.asset in account.settings:
        return account.settings[reservation.asset].time_ms >= settled_ms
    return True
