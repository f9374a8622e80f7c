"""What has been signed and may still happen, or has happened and may be missing from the evidence.

A fact read at or after a reservation's `settled_ms` shows all that its signature did. Each kind of
reservation names the facts that it waits for. All wait for positions.
"""

from typing import ClassVar

from msgspec import Struct, field

from pakt_enclave.perps.account import PendingOpen, VenueAccount

MAX_RESERVATIONS = 256


def is_tighter(price_e8: int, than_e8: int, *, long: bool) -> bool:
    """Whether a market that moves against the position reaches `price_e8` first. Zero is never reached."""
    if not price_e8 or not than_e8:
        return price_e8 > than_e8
    return price_e8 > than_e8 if long else price_e8 < than_e8


class PendingCancel(Struct, array_like=True, gc=False):
    """Of a trigger."""

    asset: int
    oid: int
    settled_ms: int

    waits_for_orders: ClassVar[bool] = True


class PendingLeverage(Struct, array_like=True, gc=False):
    """It also waits for the asset's setting, if the evidence holds one."""

    asset: int
    leverage: int
    settled_ms: int
    isolated: bool = False

    waits_for_orders: ClassVar[bool] = False


class PendingMargin(Struct, array_like=True, gc=False):
    asset: int
    # Into the isolated position; negative for out of it.
    usd_micro: int
    settled_ms: int

    waits_for_orders: ClassVar[bool] = False


class PendingStop(Struct, array_like=True, gc=False):
    """Position triggers, which may replace the position's earlier ones."""

    asset: int
    is_buy: bool
    # Of the whole-position stop among them; zero if there is none.
    trigger_e8: int
    settled_ms: int

    waits_for_orders: ClassVar[bool] = True

    def would_loosen(self, asset: int, is_buy: bool, trigger_e8: int) -> bool:
        """By replacing that stop."""
        return (asset, is_buy) == (self.asset, self.is_buy) and is_tighter(
            trigger_e8, self.trigger_e8, long=not is_buy
        )


def position_stops(account: VenueAccount) -> list[PendingStop]:
    """The attested stops that new position triggers could replace, in the same form."""
    return [
        PendingStop(stop.asset, stop.is_buy, stop.trigger_e8, settled_ms=0)
        for stop in account.triggers.values()
        if stop.is_stop and stop.on_position and stop.asset in account.positions
    ]


Reservation = PendingOpen | PendingCancel | PendingLeverage | PendingMargin | PendingStop


class Reservations(Struct, array_like=True, frozen=True, gc=False):
    opens: list[PendingOpen] = field(default_factory=list)
    cancels: list[PendingCancel] = field(default_factory=list)
    leverages: list[PendingLeverage] = field(default_factory=list)
    margins: list[PendingMargin] = field(default_factory=list)
    stops: list[PendingStop] = field(default_factory=list)

    def all(self) -> list[Reservation]:
        return [*self.opens, *self.cancels, *self.leverages, *self.margins, *self.stops]

    def joined(self, more: "Reservations") -> "Reservations":
        return Reservations(
            self.opens + more.opens,
            self.cancels + more.cancels,
            self.leverages + more.leverages,
            self.margins + more.margins,
            self.stops + more.stops,
        )

    def not_shown_by(self, account: VenueAccount) -> "Reservations":
        if not any(_is_shown(each, account) for each in self.all()):
            return self
        return Reservations(
            [each for each in self.opens if not _is_shown(each, account)],
            [each for each in self.cancels if not _is_shown(each, account)],
            [each for each in self.leverages if not _is_shown(each, account)],
            [each for each in self.margins if not _is_shown(each, account)],
            [each for each in self.stops if not _is_shown(each, account)],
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
