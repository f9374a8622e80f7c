"""The highest equity that an account has been seen with, from which the loss caps measure."""

from msgspec import Struct, field
from msgspec.structs import replace

from pakt_enclave.model.windows import DAY_MS
from pakt_proto.limits import WINDOW_GRACE_MS

# Falls within one such stretch are remembered as one, which bounds the state.
_BUCKET_MS = DAY_MS // 48


class Fall(Struct, array_like=True, gc=False):
    """Equity is taken to have stayed at `from_usd_micro` until a decision saw it lower."""

    seen_ms: int
    from_usd_micro: int


class EquityHistory(Struct, array_like=True, frozen=True, gc=False):
    # The dexes that the figures are summed over; None for all of them.
    dexes: tuple[int, ...] | None = ()
    last_usd_micro: int = 0
    # Since the activation.
    highest_usd_micro: int = 0
    # Oldest and highest first, and all above the last equity.
    falls: list[Fall] = field(default_factory=list)
    sub_account: bytes = b""

    def after_seeing(
        self, dexes: tuple[int, ...] | None, usd_micro: int, now_ms: int, sub_account: bytes = b""
    ) -> "EquityHistory":
        if dexes != self.dexes or sub_account != self.sub_account:
            # The owner's new Pakt trades other pools, of which the old figures say nothing.
            return EquityHistory(dexes, usd_micro, highest_usd_micro=usd_micro, sub_account=sub_account)
        day_ago_ms = now_ms - DAY_MS - WINDOW_GRACE_MS
        falls = [fall for fall in self.falls if fall.seen_ms > day_ago_ms and fall.from_usd_micro > usd_micro]
        if usd_micro < self.last_usd_micro:
            if falls and falls[-1].seen_ms // _BUCKET_MS == now_ms // _BUCKET_MS:
                falls[-1] = Fall(now_ms, falls[-1].from_usd_micro)
            else:
                falls.append(Fall(now_ms, self.last_usd_micro))
        return EquityHistory(dexes, usd_micro, max(self.highest_usd_micro, usd_micro), falls, sub_account)

    def restarted(self) -> "EquityHistory":
        return replace(self, highest_usd_micro=self.last_usd_micro, falls=[])

    def highest_in_day_usd_micro(self) -> int:
        return self.falls[0].from_usd_micro if self.falls else self.last_usd_micro

    def wait_ms(self, usd_micro: int, now_ms: int) -> int:
        """How long until the day's highest is no more than that; zero if waiting is not enough."""
        if self.last_usd_micro > usd_micro:
            return 0
        seen_ms = [fall.seen_ms for fall in self.falls if fall.from_usd_micro > usd_micro]
        return seen_ms[-1] + DAY_MS + WINDOW_GRACE_MS - now_ms if seen_ms else 0
