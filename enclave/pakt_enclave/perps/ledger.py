"""An account's usage on one perpetuals network."""

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from pakt_enclave.model.windows import Window
from pakt_enclave.perps.account import ReadTimes
from pakt_enclave.perps.equity import EquityHistory
from pakt_enclave.perps.reservations import PendingStop, Reservations


class Ledger(Struct, array_like=True, frozen=True, gc=False):
    """A new field goes last and has a default, so that stored usage still reads."""

    reserved: Reservations = field(default_factory=Reservations)
    # Nonces of live signatures, and when each signature expires.
    nonces: list[int] = field(default_factory=list)
    nonce_expiries_ms: list[int] = field(default_factory=list)
    # Volume and equity are kept even without a cap, so that a later Pakt with one starts from the truth.
    open_volume_usd_micro: Window = field(default_factory=Window)
    # No fact may be older than the last used: the account's, each asset's setting, each dex's marks.
    account_read_at: ReadTimes = field(default_factory=ReadTimes)
    settings_ms: dict[int, int] = field(default_factory=dict)
    marks_ms: dict[int, int] = field(default_factory=dict)
    equity: EquityHistory = field(default_factory=EquityHistory)
    # The position stops last seen, so that a tighter one can be signed without reading the account.
    # None until it has been read under the Pakt in force.
    position_stops: list[PendingStop] | None = None
    # Open orders from before this may list stops that an unreserved action has removed.
    stops_unsure_until_ms: int = 0

    def after_activation(self) -> "Ledger":
        return replace(self, equity=self.equity.restarted(), position_stops=None)

    def no_later_than(self, now_ms: int) -> "Ledger":
        """Reservations and nonces stay, since their signatures really do live that long."""
        return replace(
            self,
            open_volume_usd_micro=self.open_volume_usd_micro.no_later_than(now_ms),
            account_read_at=ReadTimes(*[min(time_ms, now_ms) for time_ms in astuple(self.account_read_at)]),
            settings_ms={asset: min(time_ms, now_ms) for asset, time_ms in self.settings_ms.items()},
            marks_ms={dex: min(time_ms, now_ms) for dex, time_ms in self.marks_ms.items()},
        )
